"""Class probabilities for every row, from learners that saw neither its label nor that of a copy of it.

folds, planning   which rows may predict which, and the choice of that plan for a table
sample            the bounded sample that the learners see
columns, views    stored rows to numbers, and the form of those numbers that suits each learner
boosting, forest, linear, neighbours     the learners, which `kinds` lists
votes, blend      their opinions on a row's likeliest classes, and the weights that join them
report            what the held-out rows say of the blend
fitting           the steps on Dask
learner           the stored result, which predicts
"""
