"""Which holdouts a table calls for."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ...storage.table import Table
from ..folds import FoldPlan
from ..kinds import SPARSE_KINDS
from ..local_models import LOCAL
from .entities import entity_holdouts
from .findings import Figures, Holdout, skill
from .ordering import rank_correlation
from .sample import HoldoutSample, carried_dates, carried_numbers

_MOST_DATES, _MOST_MISSING = 6, 0.5
_SAME_ORDER = 0.99


class QuickModel(NamedTuple):
    """What the holdouts need to know of the model whose score they check."""

    figures: Figures
    beats_chance: bool
    loss_left: float
    weights: dict[str, float]
    counted_levels: bool = False
    """It encoded some columns from all rows of a long table."""
    left_out: str | None = None
    """The path of an array that marks rows which no test may use."""

    @property
    def is_local(self) -> bool:
        """Whether it has local models, which learned from all rows of a long table."""
        return self.weights.get(LOCAL, 0) > 0

    @property
    def uses_nonzeros(self) -> bool:
        return sum(self.weights.get(kind, 0) for kind in SPARSE_KINDS) > sum(self.weights.values()) / 5

    @property
    def is_linear(self) -> bool:
        """Whether the linear learner has much of the blend's weight."""
        return self.weights.get("linear", 0) > sum(self.weights.values()) / 4


LeakFinder = Callable[[Table, HoldoutSample, float, Collection[str], int], list[Holdout]]
"""As `leak_holdouts`."""


def choose_holdouts(
    table: Table, sample: HoldoutSample, plan: FoldPlan, model: QuickModel, leaks: LeakFinder
) -> list[Holdout]:
    holdouts = []
    if groups_by_id(table) and plan.by_group:
        # The user named no group, and may not know what a mixed split would make of these rows.
        holdouts.append(Holdout("new", [str(table.group)], True))
    if not model.beats_chance:
        return holdouts
    holdouts += [Holdout("later", [name], True) for name in _times(table, sample)]
    if not plan.split_copies:
        holdouts += [Holdout("order", columns, True) for columns in _orders(table, sample)]
        holdouts += entity_holdouts(table, sample, 1 - model.loss_left, plan.seed)
    entities = [holdout.columns[0] for holdout in holdouts if holdout.kind == "new" and holdout.decides]
    return holdouts + leaks(table, sample, skill(model.figures), entities, plan.seed)


def groups_by_id(table: Table) -> bool:
    return any(column["role"] == "id" and column["name"] == table.group for column in table.carried)


def _times(table: Table, sample: HoldoutSample) -> list[str]:
    """The given time, or else the date columns. Of those that put the rows in one order, the first stands for all."""
    if table.time is not None:
        return [table.time] if table.time else []
    times: dict[str, np.ndarray] = {}
    for name in [*(column["name"] for column in table.numeric if column["kind"] == "date"), *carried_dates(table)]:
        values = sample.column(table, name)
        if np.isnan(values).mean() > _MOST_MISSING or len(times) == _MOST_DATES:
            continue
        if all(rank_correlation(values, earlier) < _SAME_ORDER for earlier in times.values()):
            times[name] = values
    return list(times)


def _orders(table: Table, sample: HoldoutSample) -> list[list[str]]:
    """The file's own order, and that of each counter that the file has been shuffled away from."""
    position = sample.rows.row.astype(float)
    shuffled = [
        [name]
        for name in carried_numbers(table)
        if abs(rank_correlation(sample.column(table, name), position)) < _SAME_ORDER
    ]
    return [[table.counter] if table.counter else [], *shuffled]
