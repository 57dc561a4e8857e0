"""For a quantity: each row's expected value and expected error, from learners that never saw its own value.

scale             the two scales on which values are learned: linear, and compressed where they are skewed
sample            the values of the sampled rows, and each fold's rows as the learners see them
trees, linear     the learners, which `kinds` lists
local             local models, which learn from all rows of a long table
blend             the weights that join the learners into a mean and a median, and whether those beat chance
spread            a second model, of how far a value usually lies from that median
fitting           the steps on Dask
regressor         the stored result, which predicts
bands             the probability of each quantile band
predictions       what it writes for each row
given             the user's own predictions, which take the learners' place
"""
