"""A probability for each row and label, from learners that saw neither the row's set nor that of a copy of it.

The folds, the sample, the columns and their views are those of classes, with the target's strata for classes.

models        the learners, each of which gives a log likelihood ratio for every label
blend         the weights that join them, and the evidence that they beat chance
learner       the stored result, which predicts
fitting       the steps on Dask
predictions   the stored probabilities
given         the user's own probabilities in their place
holdouts      the small model of the holdouts, and how it is judged
"""
