"""Slices: short rules over the columns that divide the rows by `ambiguity`, which does not use a row's label.

columns   what a rule may ask of a row, and in which words
tree      the rules, fitted on half of a seeded sample and confirmed on the other half
totals    each slice's figures, from one pass over all rows
values    the same for a quantity, whose rows are divided by `spread`
"""

from .totals import Slice, Slicing, find_slices, slice_frame
from .tree import Rule, fit_rules, slice_of
from .values import ValueSlice, ValueSlicing, find_value_slices, value_slice_frame

__all__ = [
    "Rule",
    "Slice",
    "Slicing",
    "ValueSlice",
    "ValueSlicing",
    "find_slices",
    "find_value_slices",
    "fit_rules",
    "slice_frame",
    "slice_of",
    "value_slice_frame",
]
