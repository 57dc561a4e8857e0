"""Check the ladder: count the pilot's rows against every rung in full, and replay the climb from those counts."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.shuffle import Parcel, Route, receive
from ..engine.step import Task
from ..storage.target import load_target
from . import ladder
from .check import Tuning, least_effort
from .count import entry_rungs
from .geometry import Search, load_geometry
from .index import Index
from .kernels.counting import Queries, count_directly
from .kernels.settling import scale_up, settle
from .kernels.tally import empty_counts
from .pages import Catalogue, load_references
from .shells import Counts

_ROWS_PER_TASK, _MOST_TASKS = 2**17, 64


def tune_ladder(executor: Executor, run: Run, search: Search, index: Index) -> Tuning:
    """Its effort is `min_neighbors`, or that times a power of four where the pilot needs more."""
    tasks = int(np.clip(load_target(run.reference).labelled // _ROWS_PER_TASK, 1, _MOST_TASKS))
    pilot = run, search, index.catalogue, index.route, index.pilot
    jobs = [(*pilot, number, tasks) for number in range(tasks)]
    counted = executor.submit(run.store, f"check.count.{search.name}", _count_rungs, jobs, index.pages)
    job = *pilot, index.same_table, tasks
    return executor.step(run.store, f"check.tune.{search.name}", _tune, [job], [counted])[0]


def _count_rungs(
    task: Task, run: Run, search: Search, catalogue: Catalogue, route: Route, pilot: Parcel, number: int, tasks: int
) -> None:
    """Writes (rungs, rows, 2, shells) counts among every so-manyth block of each rung."""
    geometry, references = load_geometry(run.store, search.name), load_references(catalogue)
    records = np.sort(receive(task.store, route, pilot), order="row")
    reach = np.full(len(records), geometry.shells, np.int32)
    queries = Queries.with_reach(records["point"].copy(), records["label"].copy(), reach)
    counts = [empty_counts(len(records), geometry.shells) for _ in references.rungs]
    for rung, rung_counts in zip(references.rungs, counts):
        mine = (rung.first_block + np.arange(len(rung.pages))) % tasks == number
        for leaves in references.leaves(rung, mine):
            count_directly(queries, leaves, None, *geometry.metric, rung_counts)
    task.store.work.write_arrays(task.name, {"counts": np.stack(counts)[..., : geometry.shells]})


def _tune(
    task: Task,
    run: Run,
    search: Search,
    catalogue: Catalogue,
    route: Route,
    pilot: Parcel,
    same_table: bool,
    tasks: int,
) -> Tuning:
    geometry, records = load_geometry(run.store, search.name), np.sort(receive(task.store, route, pilot), order="row")
    by_rung = sum(arrays["counts"] for arrays in task.store.work.read_step(f"check.count.{search.name}", tasks))
    sizes = np.cumsum([rung.rows for rung in load_references(catalogue).rungs])
    entry_rung, others = entry_rungs(run, geometry, records["row"], same_table), int(sizes[-1]) - int(same_table)

    def climbed(enough: int) -> Counts:
        counts = np.zeros((len(records), 2, geometry.shells), np.uint32)
        reach = np.full(len(records), geometry.shells, np.int32)
        settled_at = np.full((len(records), geometry.shells), len(sizes) - 1, np.uint8)
        for number, rung_counts in enumerate(np.asarray(by_rung)):
            counts += rung_counts * (np.arange(geometry.shells) < reach[:, None, None])
            settle(counts, entry_rung, number, enough, reach, settled_at)
        estimates = scale_up(counts, entry_rung, settled_at, sizes, others)
        return Counts(records["row"], records["label"], *estimates, others)

    def trials() -> Iterator[tuple[int, Counts]]:
        for power in count():
            enough = run.settings.min_neighbors * ladder.GROWTH**power
            yield enough, climbed(enough)

    return least_effort(run, search.tolerance, climbed(others + 1), trials())
