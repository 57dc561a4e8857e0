"""What a finished run can tell of sets of labels.

frames       sets as columns of lists, and as text
slices       the figures of each slice
evaluation   the user's own model beside the quick one
cleaned      the sets of a cleaned table, written as the input wrote them
lines        the model's findings as plain text
"""
