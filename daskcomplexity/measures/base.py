"""What a measure is: what it needs, the arrays that it writes, and what it says in the summary."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from ..engine.executor import Executor
from ..engine.product import Product
from ..engine.run import Run
from ..errors import Notice
from ..settings import Settings
from ..storage.view import StoredRun

F = TypeVar("F")

Summary = dict[str, Any]


class Total(Enum):
    """How the summary gives a score, over all labelled rows and for each class and region."""

    MEAN = auto()
    ROOT_MEAN_SQUARE = auto()
    COUNT = auto()


class RowArray(NamedTuple):
    """An array with a value for each row, in the input's order. It is a field of the result, under the same name."""

    name: str
    dtype: Any
    total: Total | None = None
    column: bool = True
    """Whether frames and exports have it."""
    labels: bool = False
    """Whether it holds positions in the table's classes, which are shown as the labels themselves."""
    sets: bool = False
    """Whether it holds a set of the target's labels for each row, as bits, which are shown as a list."""
    second_axis: tuple[str, Callable[[Settings], int]] | None = None
    """Its name and length, where each row has several values."""


@dataclass
class Findings(Generic[F]):
    """What a measure found. `regions` names the values of the array "region", if it wrote one."""

    summary: F
    """Its part of the summary: a TypedDict of JSON's types."""
    notices: list[Notice] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)
    beside: Summary = field(default_factory=dict)
    """Entries for the top of the summary, beside its own part."""


Conclusion = Callable[[Run, Summary], list[Notice]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Measure(Product, Generic[F]):
    """To add one, write measures/NAME.py with a `MEASURE`, and name it in `settings.MEASURES` and `PRESENTATIONS`."""

    compute: Callable[[Executor, Run], Findings[F]]
    """Fills the arrays, which are declared for it. It runs beside the other measures, and again when a run resumes."""
    score: Callable[[Executor, Run], Findings[F]]
    """The same for new rows, which are measured against those in `run.reference`."""
    arrays: tuple[RowArray, ...] = ()
    needs_label: bool = True
    """Whether it is refused for a table that has no label."""
    at_top: bool = False
    """Whether its findings stand at the top of the summary, as the two papers' do, and not under its name. A run
    without it then lists its means as null."""
    stages: tuple[str, ...] = ()
    """The stages that `status` lists for it before they have begun."""
    ranks_by: str | None = None
    """The array that `hardest` goes by, where no earlier measure has one."""
    derive_figures: Callable[[dict[str, Any]], None] | None = None
    """Adds figures to the totals of all rows, a class or a region."""
    derive_columns: Callable[[StoredRun, dict[str, np.ndarray]], dict[str, Any]] | None = None
    """Further columns of a frame, from its own."""
    conclude: Conclusion | None = None
    """Is given the whole summary, to add to it and to warn."""
    conclude_score: Conclusion | None = None
    """The same for new rows."""
    judge: Callable[[Summary, Collection[str], bool], tuple[str, str] | None] | None = None
    """Gives the verdict's word and sentence in place of `verdict.judge`, from the summary, the warnings' codes, and
    whether the rows were scored."""
    variants: Mapping[str, "Measure[Any]"] = field(default_factory=dict)
    """What stands in for it where the target is of another kind than classes, under the same name."""

    def for_target(self, kind: str) -> "Measure[Any]":
        return self.variants.get(kind, self)

    @property
    def paths(self) -> tuple[str, ...]:
        """Those of its variants too, since a run claims its paths before it has read the label."""
        others = (path for variant in self.variants.values() for path in variant.paths)
        return tuple(dict.fromkeys((*(array.name for array in self.arrays), *self.members, *others)))
