"""Level counts from all rows for the test on later rows, where the quick model had them for mixed rows.

Without them the small model would know far less of each user or item than the quick model does, and the gap would
pass for a loss on later rows.
"""

from functools import partial

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Step
from ...storage.store import Store
from ...storage.table import Rows, load_table, read_rows
from ...storage.target import NO_LABEL
from ..folds import FOLDS, FoldPlan
from ..level_totals import count_levels, load_totals
from ..levels import CountedLevels
from ..moving import RowSupply, labelled_rows
from .sample import order_arrays, read_order

# Later rows are predicted from two, three and four fifths of the table, so mixed rows get three.
_MIXED_TRAINING_FOLDS = 3


def count_for(executor: Executor, run: Run, step: str, plan: FoldPlan, time: str | None) -> Step[None]:
    """Count by the folds of a plan, which goes by the column `time`, or else is mixed."""
    if time is None:
        return count_levels(executor, run, step, RowSupply(partial(labelled_rows, plan), plan, may_cross=False))
    # Copies share their span if the time is one of their features.
    may_cross = time in order_arrays(load_table(run.store))
    return count_levels(executor, run, step, RowSupply(partial(_with_spans, plan, time), FoldPlan(0), may_cross))


def encodings_for(store: Store, step: str, plan: FoldPlan, tested: int) -> CountedLevels:
    training = range(tested) if plan.forward else [(tested + 1 + k) % FOLDS for k in range(_MIXED_TRAINING_FOLDS)]
    return load_totals(store, step).encodings(tested, training)


def _with_spans(plan: FoldPlan, time: str, store: Store, chunk: int) -> tuple[Rows, np.ndarray]:
    """A row's key is the number of its span, which a mixed plan takes for its fold."""
    table, rows = load_table(store), read_rows(store, chunk)
    if time in order_arrays(table):
        times = read_order(store, order_arrays(table)[time], chunk)
    else:
        times = rows.numeric[:, [column["name"] for column in table.numeric].index(time)]
    keep = (rows.label != NO_LABEL) & ~np.isnan(times)
    return rows.take(keep), plan.fold_of(times[keep]).astype(np.uint64)
