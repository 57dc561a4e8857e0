"""Slices: short rules over the columns that divide the rows by `ambiguity`, which does not use a row's label.

columns   what a rule may ask of a row, and in which words
tree      the rules, fitted on half of a seeded sample and confirmed on the other half
totals    each slice's figures, from one pass over all rows
"""

from .totals import Slice, Slicing, find_slices, slice_frame
from .tree import Rule, fit_rules, slice_of

__all__ = ["Rule", "Slice", "Slicing", "find_slices", "fit_rules", "slice_frame", "slice_of"]
