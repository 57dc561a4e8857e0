"""F1, F1v, F2, F3, T3 and T4, from two passes over all rows: one for each class's sums and ranges, and one to count.

The classes are taken in bands, so that no task's memory grows with their number. Most tables have one band.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.reduction import Arrays, Reduction, added, reduce_now, reduced, start_reduction
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import load_target
from . import overlap
from .columns import VaryingColumns, load_columns
from .estimates import StandardEstimate, dimensions, exact, over_pairs
from .overlap import Scatter
from .sampling import class_pairs, generator

_VALUES_IN_A_BAND = 2**22
_VALUES_AT_ONCE = 2**20
_RANGES = "ho_basu.ranges"


class _Band(NamedTuple):
    """Classes that one pass sums. If they are `paired`, each has a range and a scatter. Others share a scatter."""

    step: str
    classes: np.ndarray
    paired: bool


class _Totals(NamedTuple):
    f1: float
    f2: list[float]
    components: int | None


def measure(executor: Executor, run: Run, width: int, covariances: bool) -> dict[str, StandardEstimate]:
    """Without `covariances`, F1v, T3 and T4 are left out."""
    store, target = run.store, load_target(run.store)
    class_rows, chunks = np.array(target.class_rows), len(load_table(store).chunks)
    classes = np.flatnonzero(class_rows)
    pairs = class_pairs(classes, width, generator(run.settings.random_state, 0))
    bands = _bands(classes, pairs, width, covariances)
    sums = [
        start_reduction(
            executor, store, band.step, chunks, Reduction(partial(_sums, store, band, covariances), _merged, bulky=True)
        )
        for band in bands
    ]
    (totals,) = executor.step(store, _RANGES, _totals, [(bands, pairs)], after=sums)
    found = dimensions(totals.components, width, target.labelled) if totals.components else {}
    if not len(pairs):
        return found

    mean = partial(over_pairs, classes=len(classes), rows=class_rows[np.unique(pairs)].sum())
    counting = Reduction(partial(_in_shared_ranges, store, pairs), added, bulky=True)
    inside = reduce_now(executor, store, "ho_basu.inside", chunks, counting)["inside"]
    found["F1"], found["F2"] = exact(totals.f1, target.labelled), mean(totals.f2)
    found["F3"] = mean(inside.min(axis=1) / class_rows[pairs].sum(axis=1))
    if covariances:
        parts = executor.step(store, "ho_basu.fisher", _f1v, _pairs_by_band(bands, pairs))
        found["F1v"] = mean([value for part in parts for value in part])
    return found


def _bands(classes: np.ndarray, pairs: np.ndarray, width: int, covariances: bool) -> list[_Band]:
    bands: list[_Band] = []
    # A paired class holds its sums and the two ends of its ranges, and perhaps a covariance matrix.
    for paired, values in ((True, 3 * width + (width**2 if covariances else 0)), (False, width)):
        members, size = classes[np.isin(classes, pairs) == paired], max(1, _VALUES_IN_A_BAND // values)
        for start in range(0, len(members), size):
            bands.append(_Band(f"ho_basu.sums{len(bands)}", members[start : start + size], paired))
    return bands


def _by_class(
    store: Store, columns: VaryingColumns, chunk: int, classes: np.ndarray
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields some of a chunk's rows of these classes, encoded and sorted by class.

    With them come the positions in `classes` of those that are there, and the row at which each starts.
    """
    rows, size = read_rows(store, chunk), max(_VALUES_AT_ONCE // columns.width, 256)
    wanted = np.flatnonzero(np.isin(rows.label, classes))
    order = wanted[np.argsort(rows.label[wanted], kind="stable")]
    for start in range(0, len(order), size):
        part = rows.take(order[start : start + size])
        starts = np.flatnonzero(np.diff(part.label, prepend=-1))
        yield columns.encoded(part), np.searchsorted(classes, part.label[starts]), starts


def _sums(store: Store, band: _Band, covariances: bool, chunk: int) -> Iterator[Arrays]:
    columns = load_columns(store)
    count, width = len(band.classes) if band.paired else 1, columns.width
    side = width if covariances else 0
    sums = {
        "sums": np.zeros((len(band.classes), width)),
        "low": np.full((count, width), np.inf),
        "high": np.full((count, width), -np.inf),
        "rows": np.zeros(count, np.int64),
        "mean": np.zeros((count, side)),
        "products": np.zeros((count, side, side)),
    }
    for values, present, starts in _by_class(store, columns, chunk, band.classes):
        scaled = columns.scaled(values)
        sums["sums"][present] += np.add.reduceat(scaled, starts)
        if band.paired:
            sums["low"][present] = np.minimum(sums["low"][present], np.minimum.reduceat(values, starts))
            sums["high"][present] = np.maximum(sums["high"][present], np.maximum.reduceat(values, starts))
        if covariances:
            for position, part in zip(present, np.split(scaled, starts[1:])) if band.paired else [(0, scaled)]:
                _add_scatter(sums, position, Scatter.of(part))
    yield sums


def _scatter(sums: Arrays, position: int) -> Scatter:
    return Scatter(int(sums["rows"][position]), sums["mean"][position], sums["products"][position])


def _add_scatter(sums: Arrays, position: int, scatter: Scatter) -> None:
    merged = _scatter(sums, position).merge(scatter)
    sums["rows"][position], sums["mean"][position], sums["products"][position] = merged


def _merged(first: Arrays, second: Arrays) -> Arrays:
    merged = {name: first[name].copy() for name in Scatter._fields}
    for position in np.flatnonzero(second["rows"]).tolist():
        _add_scatter(merged, position, _scatter(second, position))
    ranges = {"low": np.minimum(first["low"], second["low"]), "high": np.maximum(first["high"], second["high"])}
    return merged | ranges | {"sums": first["sums"] + second["sums"]}


def _totals(task: Task, bands: list[_Band], pairs: np.ndarray) -> _Totals:
    """Also writes the paired classes' (classes, columns) ranges, for the second pass."""
    columns, class_rows = load_columns(task.store), np.array(load_target(task.store).class_rows)
    between, scatters = np.zeros(columns.width), []
    lows, highs = [np.empty((0, columns.width))], [np.empty((0, columns.width))]
    for band in bands:
        sums = reduced(task.store, band.step)
        between += (sums["sums"] ** 2 / class_rows[band.classes, None]).sum(axis=0)
        scatters += [_scatter(sums, position) for position in np.flatnonzero(sums["rows"]).tolist()]
        if scatters:
            scatters = [reduce(Scatter.merge, scatters)]
        if band.paired:
            lows.append(sums["low"])
            highs.append(sums["high"])
    low, high, unit = np.concatenate(lows), np.concatenate(highs), columns.relative_extent
    task.store.work.write_arrays(task.name, {"low": low, "high": high})
    return _Totals(
        overlap.f1(between, columns.variance * class_rows.sum()),
        [overlap.f2(low[pair], high[pair]) for pair in np.searchsorted(np.unique(pairs), pairs)],
        overlap.components_needed(scatters[0].products * np.outer(unit, unit)) if scatters else None,
    )


def _in_shared_ranges(store: Store, pairs: np.ndarray, chunk: int) -> Iterator[Arrays]:
    """(pairs, columns) rows inside the shared range. Each is in its own class's, so only the other's is tested."""
    columns, ranges, classes = load_columns(store), store.work.read_arrays(f"{_RANGES}/0"), np.unique(pairs)
    inside, positions = np.zeros((len(pairs), columns.width), np.int64), np.searchsorted(classes, pairs)
    for values, present, starts in _by_class(store, columns, chunk, classes):
        for position, part in zip(present, np.split(values, starts[1:])):
            for pair, side in np.argwhere(positions == position):
                other = positions[pair, 1 - side]
                inside[pair] += np.count_nonzero(
                    (part >= ranges["low"][other]) & (part <= ranges["high"][other]), axis=0
                )
    yield {"inside": inside}


def _pairs_by_band(bands: list[_Band], pairs: np.ndarray) -> list[tuple[str, str, list[tuple[int, int]]]]:
    """Two bands' steps, and the pairs that they hold, as a position in each."""
    places = {label: (band.step, k) for band in bands if band.paired for k, label in enumerate(band.classes)}
    grouped = defaultdict(list)
    for first, second in pairs:
        (first_step, one), (second_step, other) = places[first], places[second]
        grouped[first_step, second_step].append((one, other))
    return [(first, second, positions) for (first, second), positions in grouped.items()]


def _f1v(task: Task, first_step: str, second_step: str, pairs: list[tuple[int, int]]) -> list[float]:
    first, extent = reduced(task.store, first_step), load_columns(task.store).extent
    second = first if second_step == first_step else reduced(task.store, second_step)
    return [overlap.f1v(_scatter(first, one), _scatter(second, other), extent) for one, other in pairs]
