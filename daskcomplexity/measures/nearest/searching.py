"""The search for each row's nearest rows. Its result is a product of its own, which new labels leave as it is."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...engine.executor import Executor
from ...engine.product import Product, Resources, Workload
from ...engine.run import Run
from ...engine.step import Task
from ...search.cells.searching import Effort, NearestDelivery, search_cells, searching_bytes
from ...search.costs import search_seconds
from ...search.distance import Distance
from ...search.exact import Best, Parts, Seeker, search_exactly
from ...search.ladder import AUTO_EXACT_ROWS
from ...storage.reviews import load_reviewed, rows_that_come_or_go
from ...storage.store import Store
from ...storage.table import load_table, reference_rows
from .formulas import SCALE_ROWS

_USUAL_BUDGET = 3000
_GROUP = "search"
# Sorting the stored rows into cells costs more than comparing this many new rows with them all.
_FEW_NEW_ROWS = 2_000


class Searched(NamedTuple):
    exact: bool
    effort: Effort


class Kept(NamedTuple):
    """A chunk's nearest rows, as the product holds them."""

    chunk: int

    def best(self, store: Store) -> Best:
        span = load_table(store).span(self.chunk)
        gap, row, given = (store.read(f"{_GROUP}/{name}", span) for name in Best._fields)
        return Best(gap, row, load_reviewed(store).as_answered(row, given))


def search(executor: Executor, run: Run, same_table: bool) -> tuple[Sequence[Parts | NearestDelivery], Searched]:
    """Seek the run's rows among those of its reference."""
    rows, stored_rows = load_table(run.store).rows, reference_rows(run.reference)
    seeker = Seeker(Distance.load(run.reference), _sought(run), same_table)
    small = rows * stored_rows <= AUTO_EXACT_ROWS**2 or rows <= _FEW_NEW_ROWS
    if run.settings.method == "exact" or (small and run.settings.method == "auto"):
        with executor.stage("nearest", "search"):
            return search_exactly(executor, run, seeker), Searched(True, Effort(1.0, 0.0, rows, 1, stored_rows))
    found, effort = search_cells(executor, run, seeker)
    return found, Searched(False, effort)


def search_once(executor: Executor, run: Run) -> tuple[list[Kept], Searched]:
    """Seek a table's rows among themselves, unless an earlier run has."""
    table = load_table(run.store)

    def make() -> Searched:
        found, searched = search(executor, run, same_table=True)
        run.store.write_attributes(_GROUP, {})
        axis, empty = ("candidate", _sought(run)), Best.empty(0, 0)._asdict()
        run.store.create_all({f"{_GROUP}/{name}": table.array_of(values.dtype, axis) for name, values in empty.items()})
        executor.step(run.store, "nearest.keep", _keep, list(enumerate(found)))
        return searched

    return list(map(Kept, table.chunks)), SEARCH.made_once(run.store, make)


def _sought(run: Run) -> int:
    return max(run.settings.n_nearest, SCALE_ROWS)


def _keep(task: Task, chunk: int, found: Parts | NearestDelivery) -> None:
    """The labels are kept as they were given. Any reviews are few, so a later run applies its own as it reads them."""
    best = found.best(task.store)
    best = best._replace(label=load_reviewed(task.store).as_given(best.row, best.label))
    arrays = {f"{_GROUP}/{name}": values for name, values in best._asdict().items()}
    task.store.write_chunk(load_table(task.store).span(chunk).start, arrays)


def rows_and_distance(store: Store) -> Any:
    """Only labelled rows are searched, and the labels decide what other columns weigh beside a vector column."""
    return rows_that_come_or_go(store), Distance.load(store).weighing


def _resources(workload: Workload) -> Resources:
    rows, columns, settings = workload
    return Resources(
        task_bytes=searching_bytes(rows, columns, settings.n_nearest),
        disk_bytes_per_row=16 * columns + 16 * max(settings.n_nearest, SCALE_ROWS),
        # The search gives its own figure once its pilot has run.
        seconds={"nearest.search": search_seconds(rows, columns, min(rows, _USUAL_BUDGET))},
        # The rows that each row must be compared with grow slowly, where the table has any structure.
        exponents={"nearest.search": 1.2},
        most_rows={"nearest.overlap": 1, "cells.groups": 1},
    )


SEARCH = Product(
    name="search",
    members=(_GROUP,),
    settings=("n_nearest", "metric", "scaling", "method", "random_state"),
    uses_labels=False,
    basis=rows_and_distance,
    resources=_resources,
)
