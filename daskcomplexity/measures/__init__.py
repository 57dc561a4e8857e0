"""One file or folder for each measure: what it needs, its formulas, its arrays, its summary and its warnings."""

from collections.abc import Iterable
from importlib import import_module

from ..settings import MEASURES
from .base import Measure, RowArray

DRIFT = "drift"
"""No setting names this measure: `score` adds it to the stored run's."""


def measures_named(names: Iterable[str]) -> list[Measure]:
    return [import_module(f".{name}", __name__).MEASURE for name in names]


def with_drift(names: Iterable[str], scoring: bool) -> list[str]:
    return [DRIFT, *names] if scoring else list(names)


def find_array(name: str) -> tuple[str, RowArray] | None:
    """The measure that writes a per-row array, and that array."""
    names = [*MEASURES, DRIFT]
    found = ((own, array) for own, measure in zip(names, measures_named(names)) for array in measure.arrays)
    return next((pair for pair in found if pair[1].name == name), None)
