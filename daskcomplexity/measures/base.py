"""What a measure is: what it needs, the arrays that it writes, and what it says in the summary."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import Notice
from ..settings import Settings
from ..storage.view import StoredRun

Need = Callable[[Executor, Run], Any]
"""Something that measures may share, such as a space's counts or the learner. It is made once in a run."""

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
    second_axis: tuple[str, Callable[[Settings], int]] | None = None
    """Its name and length, where each row has several values."""


@dataclass
class Findings:
    """What a measure adds to the summary. `regions` names the values of the array "region", if it wrote one."""

    summary: Summary = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)
    regions: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Measure:
    """To add one, write measures/NAME.py with a `MEASURE`, and add the name to `settings.MEASURES`."""

    compute: Callable[..., Findings]
    """compute(executor, run, *needs) fills the arrays, which are declared for it. It runs again when a run resumes,
    beside the other measures, and under `score` too."""
    needs: tuple[Need, ...] = ()
    arrays: tuple[RowArray, ...] = ()
    members: tuple[str, ...] = ()
    """Any other arrays and groups that it writes at the top of the store."""
    ranks_by: str | None = None
    """The array that `hardest` goes by, where no earlier measure has one."""
    null_when_absent: bool = False
    """Whether a run without it still lists its means, as null."""
    derive_figures: Callable[[dict[str, Any]], None] | None = None
    """Adds figures to the totals of all rows, a class or a region."""
    derive_columns: Callable[[StoredRun, dict[str, np.ndarray]], dict[str, Any]] | None = None
    """Further columns of a frame, from its own."""
    conclude: Callable[[Run, Summary], list[Notice]] | None = None
    """Is given the whole summary, to add to it and to warn."""
