"""Sets of labels, from a column of lists, from text that lists them, or from a column for each label.

cells      how a set stands in a piece, and the items that each cell holds
forms      whether text holds sets or classes, and how they are written
flags      which of a column's two values says that a row has the label
deciding   the passes over all rows that give the target
"""
