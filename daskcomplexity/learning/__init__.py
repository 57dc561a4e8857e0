"""Class probabilities for every row, from learners that saw neither its label nor that of a copy of it.

folds, planning   which rows may predict which, and the choice of that plan for a table
sample            the bounded sample that most learners see
columns, views    stored rows to numbers (with `levels` and `far_groups`), and the form of them that suits each learner
boosting, forest, linear, neighbours     the learners, which `kinds` lists
nonzeros, sparse_linear, sparse_weights   sparse columns as a learner sees them, their learner, and what it found
votes, blend      their probabilities for a row's likeliest classes, and the weights that join them
level_totals      the labels of each level, counted over all rows of a long table
sparse_all_rows   the linear model of sparse columns again, on all rows of a long table
pilot, zones      whether local models would pay on a long table, and how to cut it for them
local_models      those models, which `zone_fitting` fits once `moving` has brought each zone's rows together
evidence, curve   whether the blend beats chance, and whether more rows would help, for the `report`
encoding, fitting the steps on Dask
learner           the stored result, which predicts
label_sets/       the same for sets of labels
regression/       the same for a quantity
holdouts/         whether its score holds for later rows, new values, and without a possible leak
"""
