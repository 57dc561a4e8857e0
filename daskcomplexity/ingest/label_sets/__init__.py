"""Sets of labels, from a column of lists, from text that lists them, or from a column for each label.

forms           whether text holds sets or classes, and how they are written
flags           which of a column's two values says that a row has the label
deciding        the passes over all rows that give the target
reviews         the sets in a review file
probabilities   the user's own, with a column for each label

`ingest.set_cells` says how a set stands in a piece.
"""
