"""Whether the order of a label's many whole numbers matters: do near values go with like rows?

Each column gets a nested analysis of variance. Rows lie within values, and values within ranges of neighbouring ones.
With a quantity, the ranges differ, and the values within a range hardly do. With codes, it is the other way round.
"""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import fdtrc

from ..engine.executor import Executor, groups
from ..engine.step import Task
from ..storage.layout import slabs
from ..storage.store import Store
from ..storage.table import load_table
from .label_numbers import LabelSample

Order = Literal["matters", "is arbitrary", "unknown"]

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 20_000, 1_000, 4_000_000
_MOST_RANGES, _FEWEST_VALUES_IN_RANGE = 8, 5
_LEVELS_TRIED = 32
_DAY_WEEK_YEAR = (86_400, 604_800, 31_556_952)
_FALSE_ALARMS = 1e-3
# Codes that were given out in alphabetical order, or by family, show a little order too.
_WEAK_ORDER = 0.25


def order_of_values(executor: Executor, store: Store, step: str, sample: LabelSample) -> Order:
    """The table's features must be in the store."""
    table = load_table(store)
    size = int(np.clip(_MOST_CELLS // table.width, _FEWEST_ROWS, _MOST_ROWS))
    by_row = np.argsort(sample.row[:size])
    rows, labels = sample.row[by_row], sample.value[by_row]
    parts = [rows[np.isin(rows // table.chunk_rows, chunks)] for chunks in groups(len(table.chunks), 32)]
    drawn = executor.submit(store, f"{step}.rows", _draw, [(part,) for part in parts if len(part)])
    [(order, identity)] = executor.step(store, step, _test, [(f"{step}.rows", drawn.size, labels)], after=[drawn])
    if order and order >= identity:
        return "matters"
    return "is arbitrary" if order < _WEAK_ORDER * identity else "unknown"


def _draw(task: Task, rows: np.ndarray) -> None:
    table = load_table(task.store)
    blocks: dict[str, list[np.ndarray]] = {
        name: [] for name in ("numeric", "nominal", "vectors") if getattr(table, name)
    }
    for chunk in np.unique(rows // table.chunk_rows).tolist():
        span, within = table.span(chunk), rows[rows // table.chunk_rows == chunk]
        for name, parts in blocks.items():
            parts.append(task.store.read(f"table/{name}", span)[within - span.start])
    task.store.work.write_arrays(task.name, {name: np.concatenate(parts) for name, parts in blocks.items()})


def _test(task: Task, step: str, tasks: int, labels: np.ndarray) -> tuple[float, float]:
    written = list(task.store.work.read_step(step, tasks))
    blocks = {name: np.concatenate([arrays[name] for arrays in written]) for name in written[0]}
    nominal = blocks.pop("nominal", np.empty((len(labels), 0), np.int32))
    if dates := [k for k, column in enumerate(load_table(task.store).numeric) if column["kind"] == "date"]:
        blocks["cycles"] = np.hstack([blocks["numeric"][:, dates] % seconds for seconds in _DAY_WEEK_YEAR])
    return strengths(np.hstack([np.empty((len(labels), 0)), *blocks.values()]), nominal, labels)


def strengths(numbers: np.ndarray, nominal: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """How much the columns differ between ranges of labels, and between the labels within a range.

    Each is a sum over the columns of the squared share of variance, where that share is beyond luck.
    """
    kept = _evened(labels)
    value = np.unique(labels[kept], return_inverse=True)[1]
    tests = [_nested_anova(_ranked(numbers[kept, part]), value) for part in slabs(numbers.shape[1], len(kept))]
    tests += [_nested_anova(_indicators(codes[kept]), value) for codes in nominal.T]
    shares, chances = np.concatenate(tests, axis=2)
    order, identity = (shares**2 * (chances < _FALSE_ALARMS / shares.shape[1])).sum(axis=1).tolist()
    return order, identity


def _evened(labels: np.ndarray) -> np.ndarray:
    """Positions of rows, with few of any common value. One large class would otherwise pass for a range."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    return order[np.arange(len(order)) - np.repeat(starts, sizes) < 2 * np.ceil(sizes.mean())]


def _ranked(numbers: np.ndarray) -> np.ndarray:
    """Each column's ranks, and their distances from the middle. Missing values rank lowest."""
    ranks = np.empty(numbers.shape)
    for column, values in zip(ranks.T, np.nan_to_num(numbers, nan=-np.inf).T):
        _, inverse, sizes = np.unique(values, return_inverse=True, return_counts=True)
        column[:] = (np.cumsum(sizes) - sizes / 2)[inverse] / len(values) - 0.5
    return np.hstack([ranks, np.abs(ranks)])


def _indicators(codes: np.ndarray) -> np.ndarray:
    levels, sizes = np.unique(codes, return_counts=True)
    return (codes[:, None] == levels[np.argsort(-sizes, kind="stable")[:_LEVELS_TRIED]]).astype(float)


def _nested_anova(columns: np.ndarray, value: np.ndarray) -> np.ndarray:
    """(2, 2, columns): shares of variance and their p-values, for the ranges and for the values within them."""
    rows, values = len(value), int(value.max()) + 1
    ranges = int(np.clip(values // _FEWEST_VALUES_IN_RANGE, 2, _MOST_RANGES))
    centred = columns - columns.mean(axis=0)

    def between(part: np.ndarray) -> np.ndarray:
        members = sparse.csr_array((np.bincount(part)[part] ** -0.5, (part, np.arange(rows))))
        return ((members @ centred) ** 2).sum(axis=0)

    total, by_value, by_range = (centred**2).sum(axis=0) + 1e-9, between(value), between(value * ranges // values)
    freedom = np.maximum([ranges - 1, values - ranges, rows - values], 1)[:, None]
    variances = np.maximum([by_range, by_value - by_range, total - by_value], 1e-9) / freedom
    shares = np.maximum(variances[:2] - variances[1:], 0) * freedom[:2] / total
    chances = fdtrc(freedom[:2], freedom[1:], variances[:2] / variances[1:])
    # Where few values repeat, nothing shows how much the rows of one value differ.
    chances[1] = np.where(rows - values < values / 20, 1, chances[1])
    return np.array([shares, chances])
