"""The bounded, seeded sample of labelled rows on which the holdouts work."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...engine.executor import Executor
from ...engine.step import Step, Task
from ...storage import ranks
from ...storage.store import Store
from ...storage.table import Rows, Table, join_rows, load_table, read_rows, stored_width
from ...storage.target import NO_LABEL, load_target
from ..folds import HOLDOUTS, FoldPlan, class_rates, fold_keys, read_groups
from ..nonzeros import join_nonzeros, read_nonzeros, take_rows
from ..packing import flatten, unflatten
from ..planning import chunk_ranges
from ..sample import MOST_ROWS, most_rows
from ..votes import listed

# Four fifths of the smallest sample are as many rows as the quick model's learners get.
FEWEST_ROWS, LARGEST_SAMPLE = MOST_ROWS * 5 // 4, 500_000
_SHARE_OF_LARGE_TABLE = 1 / 6
_MOST_COUNTERS = 2
_MISSING_DATE = np.iinfo(np.int64).min
_STEP = "holdouts.sample"


class HoldoutSample(NamedTuple):
    """In the table's order."""

    rows: Rows
    keys: np.ndarray
    """(rows,) uint64: the keys of the quick model's folds, equal for a group, or else for copies."""
    copies: np.ndarray
    """(rows,) uint64, equal for copies that must not predict each other."""
    weights: np.ndarray
    """(rows,): how many of the table's rows each stands for. Rare classes are kept whole."""
    orders: np.ndarray
    """(rows, columns) float64: the values of `order_arrays`."""
    answers: np.ndarray
    """What the rows' classes only stand in for: the bits of their sets, or a quantity's values. Else (rows, 0)."""
    nonzeros: sparse.csr_array | None = None
    """The sparse columns, where the small model is to use them."""

    def take(self, which: Any) -> "HoldoutSample":
        arrays = {name: getattr(self, name)[which] for name in self._fields[1:-1]}
        return self._replace(rows=self.rows.take(which), nonzeros=take_rows(self.nonzeros, which), **arrays)

    def column(self, table: Table, name: str) -> np.ndarray:
        """(rows,): a column's numbers, or the codes of its levels."""
        blocks = (
            (list(order_arrays(table)), self.orders),
            ([column["name"] for column in table.numeric], self.rows.numeric),
            ([column["name"] for column in table.nominal], self.rows.nominal),
        )
        return next(values[:, names.index(name)] for names, values in blocks if name in names)


def carried_dates(table: Table) -> list[str]:
    """Such as the index of a pandas time series."""
    return [column["name"] for column in table.carried if column["type"].startswith("timestamp")]


def carried_numbers(table: Table) -> list[str]:
    """Ids and keys of whole numbers, which may have been given out in turn. Any shuffled frame has such an index."""
    keys = [column for column in table.carried if column["type"] == "integer" and column["role"] != "index"]
    return [column["name"] for column in keys if column["name"] not in (table.group, table.time)][:_MOST_COUNTERS]


def order_arrays(table: Table) -> dict[str, str]:
    """The arrays outside the features that may order the rows, by column."""
    names = carried_dates(table) + carried_numbers(table)
    arrays = {column["name"]: column["array"] for column in table.carried if column["name"] in names}
    return arrays | ({table.time: "table/time"} if table.time else {})


def read_order(store: Store, array: str, chunk: int) -> np.ndarray:
    """A chunk of one of `order_arrays`, as float64 with NaN where missing."""
    values = store.read(array, load_table(store).span(chunk))
    return np.where(values == _MISSING_DATE, np.nan, values)


def draw(executor: Executor, store: Store, plan: FoldPlan, left_out: str | None) -> Step[None]:
    return executor.submit(store, _STEP, _draw, [(plan, left_out, chunks) for chunks in chunk_ranges(store)])


def load_sample(store: Store) -> HoldoutSample:
    return _joined(
        [unflatten(HoldoutSample, arrays, "sample") for arrays in store.work.read_step(_STEP, len(chunk_ranges(store)))]
    )


def _joined(parts: list[HoldoutSample]) -> HoldoutSample:
    rows, *others, nonzeros = zip(*parts)
    return HoldoutSample(join_rows(list(rows)), *map(np.concatenate, others))._replace(nonzeros=join_nonzeros(nonzeros))


def _draw(task: Task, plan: FoldPlan, left_out: str | None, chunks: range) -> None:
    store, table, target, parts = task.store, load_table(task.store), load_target(task.store), []
    wanted = int(np.clip(_SHARE_OF_LARGE_TABLE * target.labelled, FEWEST_ROWS, LARGEST_SAMPLE))
    # Several labels of a set are tested, each at the cost of a whole table of classes.
    wanted = FEWEST_ROWS if target.is_sets else wanted
    row_bytes = 4 * (stored_width(table.features, table.rows) + len(table.numeric)) + 16 * listed(len(target.classes))
    rates = class_rates(np.array(target.class_rows), most_rows(wanted, row_bytes))
    for chunk in chunks:
        rows, groups = read_rows(store, chunk), read_groups(store, chunk)
        drawn = (rows.label != NO_LABEL) & (ranks.rank(rows.row, plan.seed, HOLDOUTS) < rates[rows.label])
        drawn &= ~store.read(left_out, table.span(chunk)) if left_out else True
        rows = rows.take(drawn)
        orders = np.empty((len(rows.row), len(order_arrays(table))))
        for place, array in enumerate(order_arrays(table).values()):
            orders[:, place] = read_order(store, array, chunk)[drawn]
        keys = plan.keys(rows, None if groups is None else groups[drawn])
        copies = fold_keys(rows, None, plan.seed, plan.split_copies)
        path = target.sets or target.values
        answers = store.read(path, table.span(chunk))[drawn] if path else np.empty((len(keys), 0))
        nonzeros = take_rows(read_nonzeros(store, chunk), drawn)
        parts.append(HoldoutSample(rows, keys, copies, 1 / rates[rows.label], orders, answers, nonzeros))
    store.work.write_arrays(task.name, flatten(_joined(parts), "sample"))
