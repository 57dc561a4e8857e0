"""One file or folder for each measure: what it needs and costs, its formulas, its arrays and its findings."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ..engine.product import Product
from ..errors import InputError, quoted
from ..settings import MEASURES, Settings
from .base import Measure, RowArray

DRIFT = "drift"
"""No setting names this measure: `score` adds it to the stored run's."""


def measures_named(names: Iterable[str], kind: str = "classification") -> list[Measure[Any]]:
    """`kind` is the target's. It decides what a measure computes, and which arrays it has."""
    return [import_module(f".{name}", __name__).MEASURE.for_target(kind) for name in names]


def products_of(settings: Settings) -> list[Product]:
    """The settings' measures and all that they need, each after its needs."""

    def with_needs(product: Product) -> list[Product]:
        return [*(needed for need in product.needs(settings) for needed in with_needs(need)), product]

    return list(dict.fromkeys(part for measure in measures_named(settings.measures) for part in with_needs(measure)))


def needs_label(names: Iterable[str]) -> bool:
    return any(measure.needs_label for measure in measures_named(names))


def require_label_for(names: Iterable[str]) -> None:
    """For a stored table that has no label."""
    if refused := [measure.name for measure in measures_named(names) if measure.needs_label]:
        raise InputError(
            f"The stored table has no label, and {quoted(refused)} cannot run without one. Analyse its source again "
            "with --label (label=)."
        )


def find_array(name: str, kind: str | None = None) -> tuple[str, RowArray] | None:
    """The measure that writes a per-row array for this kind of target, or else for any, and that array."""
    measures = measures_named([*MEASURES, DRIFT], kind or "classification")
    if kind is None:
        measures += [variant for measure in measures for variant in measure.variants.values()]
    found = ((measure.name, array) for measure in measures for array in measure.arrays)
    return next((pair for pair in found if pair[1].name == name), None)
