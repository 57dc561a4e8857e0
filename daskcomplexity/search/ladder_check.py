"""Check the ladder: count the pilot's rows against every rung in full, and replay the climb from those counts."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import pack, unpack
from ..engine.step import Task
from ..storage.target import load_target
from . import ladder
from .blocks import OrderedBlock, read_pilot
from .check import Tuning, least_effort, mean_plus
from .geometry import Search, load_geometry
from .index import Index
from .kernels.counting import Queries, count_directly
from .kernels.settling import scale_up, unsettled_shells
from .kernels.tally import empty_counts
from .pages import Catalogue, load_references
from .shells import Counts

_ROWS_PER_TASK, _MOST_TASKS = 2**18, 64
# The shares of `min_neighbors` that stratified rungs may do with, from the largest down.
_SHARES = np.arange(15, 7, -1) / 16
# The formula for a plain sample's error can be a little high, and the pilot is itself only a sample.
_SHARE_OF_PLAIN_VARIANCE, _STANDARD_ERRORS = 0.9, 0.5
# Where the classes barely touch, a few rows carry all the error. The pilot must hold at least so many such rows.
_FEWEST_TELLING_ROWS = 20
# In few dimensions, stratifying removes nearly all of a plain sample's variance.
_LEAST_VARIANCE_FACTOR = 0.1


def tune_ladder(executor: Executor, run: Run, search: Search, index: Index) -> Tuning:
    """Its effort is as little as matches a plain sample of `min_neighbors`, or more where the tolerance needs it."""
    tasks, name = int(np.clip(load_target(run.reference).labelled // _ROWS_PER_TASK, 1, _MOST_TASKS)), search.name
    job = run, name, index.blocks.part(range(index.blocks.size))
    pilot = executor.submit(run.store, f"check.pilot.{name}", _gather_pilot, [job])
    jobs = [(run, search, index.catalogue, number, tasks) for number in range(tasks)]
    counted = executor.submit(run.store, f"check.count.{name}", _count_rungs, jobs, [pilot, *index.pages])
    tuning = run, search, index.catalogue, index.same_table, counted.part(range(tasks))
    return executor.step(run.store, f"check.tune.{name}", _tune, [tuning])[0]


def _gather_pilot(task: Task, run: Run, name: str, blocks: list[OrderedBlock]) -> None:
    records = read_pilot(task.store, load_geometry(run.store, name), blocks)
    records = records[np.argsort(records["row"])]
    task.store.work.write_arrays(task.name, {field: records[field].copy() for field in records.dtype.names or ()})


def _count_rungs(
    task: Task, run: Run, search: Search, catalogue: Catalogue, number: int, tasks: int
) -> tuple[str, int]:
    """Writes (rungs, rows, 2, shells) counts among every so-manyth block of each rung. Returns the name and size."""
    geometry, references = load_geometry(run.store, search.name), load_references(catalogue)
    pilot = task.store.work.read_arrays(f"check.pilot.{search.name}/0")
    queries = Queries.with_reach(pilot["point"], pilot["label"], np.full(len(pilot["row"]), geometry.shells, np.int32))
    counts = np.stack([empty_counts(len(pilot["row"]), geometry.shells) for _ in references.rungs])
    for rung, rung_counts in zip(references.rungs, counts):
        mine = (rung.first_block + np.arange(len(rung.pages))) % tasks == number
        for leaves in references.leaves(rung, mine):
            count_directly(queries, leaves, None, *geometry.metric, rung_counts)
    (size,) = task.store.work.write(task.name, [pack(counts[..., : geometry.shells].ravel())])
    return task.name, size


def _tune(
    task: Task, run: Run, search: Search, catalogue: Catalogue, same_table: bool, counted: list[tuple[str, int]]
) -> Tuning:
    geometry, work = load_geometry(run.store, search.name), task.store.work
    pilot = work.read_arrays(f"check.pilot.{search.name}/0")
    sizes = np.cumsum([rung.rows for rung in load_references(catalogue).rungs])
    rows, entry_rung, others = len(pilot["row"]), pilot["rung"], int(sizes[-1]) - int(same_table)
    by_rung = np.zeros((len(sizes), rows, 2, geometry.shells), np.uint32)
    for segment in work.read_segments([(name, 0, size) for name, size in counted]):
        by_rung += unpack(segment, by_rung.dtype).reshape(by_rung.shape)

    def climbed(enough: int) -> Counts:
        counts = np.zeros((rows, 2, geometry.shells), np.uint32)
        reaches = [np.full(rows, geometry.shells, np.int32)]
        for number, rung_counts in enumerate(by_rung):
            counts += rung_counts * (np.arange(geometry.shells) < reaches[-1][:, None, None])
            reaches.append(unsettled_shells(counts, entry_rung <= number, enough, reaches[-1]))
        estimates = scale_up(counts, entry_rung, np.stack(reaches[:-1]), sizes, others)
        return Counts(pilot["row"], pilot["label"], *estimates, others)

    exact = climbed(others + 1)

    def trials() -> Iterator[tuple[int, Counts]]:
        # New rows keep to `min_neighbors`, so that a row's score does not depend on the batch that it came in.
        if same_table:
            enough = _as_good_as_plain(run, search, exact, climbed)
            yield enough, climbed(enough)
        for power in count():
            enough = run.settings.min_neighbors * ladder.GROWTH**power
            yield enough, climbed(enough)

    return least_effort(run, search.tolerance, exact, trials(), _LEAST_VARIANCE_FACTOR)


def _as_good_as_plain(run: Run, search: Search, exact: Counts, climbed: Callable[[int], Counts]) -> int:
    """The fewest sampled rows with which the pilot's errors stay below those of a plain sample of `min_neighbors`."""
    evaluate, enough = search.tolerance.evaluate, run.settings.min_neighbors
    truth, (scores, plain_errors) = evaluate(run, exact)[0], evaluate(run, climbed(enough))
    squares = (scores - truth) ** 2
    if squares.sum() ** 2 <= _FEWEST_TELLING_ROWS * (squares**2).sum():  # Kish's effective sample size.
        return enough
    allowed = _SHARE_OF_PLAIN_VARIANCE * np.mean(plain_errors**2)
    for fewer in np.ceil(_SHARES * enough).astype(int).tolist():
        if mean_plus((evaluate(run, climbed(fewer))[0] - truth) ** 2, _STANDARD_ERRORS) > allowed:
            break
        enough = fewer
    return enough
