"""One file or folder for each measure: what it needs, its formulas, its arrays, its summary and its warnings."""

from collections.abc import Iterable
from importlib import import_module

from ..settings import MEASURES
from .base import Measure, RowArray


def measures_named(names: Iterable[str]) -> list[Measure]:
    return [import_module(f".{name}", __name__).MEASURE for name in names]


def find_array(name: str) -> tuple[str, RowArray] | None:
    """The measure that writes a per-row array, and that array."""
    found = ((own, array) for own, measure in zip(MEASURES, measures_named(MEASURES)) for array in measure.arrays)
    return next((pair for pair in found if pair[1].name == name), None)
