"""Does the model's score hold for later rows, other parts of the file, new values, and without a column that leaks?

Mixed folds ask whether a row can be predicted from rows of the same days and the same people. Each holdout refits a
small model with rows or columns held out in another way, and compares it with the same model on mixed folds.

sample            the bounded sample on which all of this works
choice            which holdouts a table calls for, with `entities` and `leaks` to find the columns
ordering, splits  each holdout's training and test rows
probe             the small model
figures           scores of the held-out predictions, with errors that count clusters of rows
judging           whether a holdout holds
findings          summary["holdouts"], with its sentences
counted           level counts from all earlier rows, where the quick model had them for mixed rows
preparing, running     the fits that the holdouts need, and the steps on Dask
"""
