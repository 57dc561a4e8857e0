"""Choose among the three ways to count, and index the rows: all pairs, the ladder, or near cells and a sample.

That leaves slices of rows, each of which is counted by the task that uses its counts.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Part
from ..storage.target import load_target
from . import line
from .blocks import OrderedBlock
from .calibration import Calibration
from .cells.counting import CellSlice, PointCargo, sample_size
from .cells.pages import Block, Cargo, CellIndex, index_against_cells, index_in_cells
from .cells.tuning import CellTuning, tune_cells
from .cells.views import SpaceView, View
from .check import Tuning
from .costs import SIEVED_SHARE, cell_pairs, cell_step_seconds, ladder_step_seconds, pair_seconds
from .count import LadderSlice
from .geometry import Geometry, Search, load_geometry
from .index import Index, build_index, index_against_stored
from .ladder_check import tune_ladder

# Sorting the stored rows into cells costs more than comparing this many new rows with them all.
FEW_NEW_ROWS = 2_000
_TASKS_WANTED, _MOST_TASK_SECONDS = 64, 30
_USUAL_TASK_ROWS, _FEWEST_TASK_ROWS = 12_288, 1024


class LadderCounting(NamedTuple):
    """Exact counting is a ladder of one rung, and has no `tuning`."""

    ladder_index: Index
    slices: list[tuple[LadderSlice, Part[OrderedBlock]]]
    tuning: Tuning | None
    near_rows: int | None
    """The budget that cells would have needed, if they were tried."""


class CellCounting(NamedTuple):
    cell_index: CellIndex
    slices: list[CellSlice]
    tuning: Tuning
    near_rows: int


class _Indexers(NamedTuple):
    ladder: Callable[[Executor, Run, Search, float], Index]
    cells: Callable[[Executor, Run, View, Cargo], tuple[CellIndex, list[Block]]] | None


def count_within(
    executor: Executor, run: Run, search: Search, calibration: Calibration
) -> LadderCounting | CellCounting:
    """Each row among the other rows of its table."""
    return _start(executor, run, search, calibration, _Indexers(build_index, index_in_cells))


def count_against_stored(
    executor: Executor, run: Run, search: Search, calibration: Calibration
) -> LadderCounting | CellCounting:
    """Each new row among the stored rows."""
    few = load_target(run.store).labelled <= (FEW_NEW_ROWS if run.settings.method == "auto" else 0)
    indexers = _Indexers(index_against_stored, None if few else index_against_cells)
    return _start(executor, run, search, calibration, indexers)


def _start(
    executor: Executor, run: Run, search: Search, calibration: Calibration, indexers: _Indexers
) -> LadderCounting | CellCounting:
    name, geometry, near_rows = search.name, load_geometry(run.store, search.name), None
    references, columns = load_target(run.reference).labelled, geometry.space.columns
    sample = sample_size(run.settings.min_neighbors, columns)
    if geometry.in_cells and indexers.cells and 2 * sample < references:
        _expect(executor, run, search, cell_step_seconds(name, references, columns), cell_pairs(sample, sample))
        with executor.stage("cells", f"{name} space"):
            index, blocks = indexers.cells(executor, run, SpaceView(name, geometry.space.numeric), PointCargo(name))
        with executor.stage("check", f"{name} space"):
            tuned = tune_cells(executor, run, search, index)
        near_rows = min(tuned.tuning.effort, tuned.references)
        if (pairs := cell_pairs(near_rows, sample)) < references:
            _expect(executor, run, search, {}, pairs)
            return CellCounting(index, _slices(run, geometry, index, blocks, tuned, pairs), tuned.tuning, near_rows)
        # The pilot needs so many cells that comparing all pairs is cheaper.
        index.discard(executor, run.store, blocks)
    return LadderCounting(*_on_ladder(executor, run, search, calibration, indexers), near_rows)


def _on_ladder(
    executor: Executor, run: Run, search: Search, calibration: Calibration, indexers: _Indexers
) -> tuple[Index, list[tuple[LadderSlice, Part[OrderedBlock]]], Tuning | None]:
    name, geometry, tuning = search.name, load_geometry(run.store, search.name), None
    pairs = load_target(run.reference).labelled if geometry.rates == [1.0] else sum(calibration.pairs)
    pairs = line.PAIRS_PER_ROW if geometry.on_line else pairs
    steps = ladder_step_seconds(name, load_target(run.store).labelled, geometry.space.columns)
    _expect(executor, run, search, steps, pairs * (SIEVED_SHARE if geometry.rates[1:] else 1))
    with executor.stage("index", f"{name} space"):
        index = indexers.ladder(executor, run, search, pairs)
    if index.slices and len(geometry.rates) > 1 and geometry.checked:
        with executor.stage("check", f"{name} space"):
            tuning = tune_ladder(executor, run, search, index)
    enough = tuning.effort if tuning else run.settings.min_neighbors
    cuts = [(index.blocks.part([block]), number) for block, count in enumerate(index.slices) for number in range(count)]
    return index, [(LadderSlice(search, index.catalogue, number, enough), block) for block, number in cuts], tuning


def _expect(executor: Executor, run: Run, search: Search, steps: dict[str, float], pairs: float) -> None:
    """Tell progress of the steps to come. Until now it has expected those of the ladder."""
    rows, columns = load_target(run.store).labelled, load_geometry(run.store, search.name).space.columns
    not_taken = dict.fromkeys(ladder_step_seconds(search.name, rows, columns), 0.0)
    executor.tracker.expect(not_taken | steps | {f"count.{search.name}": rows * pairs * pair_seconds(columns)})


def _slices(
    run: Run, geometry: Geometry, index: CellIndex, blocks: list[Block], tuned: CellTuning, pairs: float
) -> list[CellSlice]:
    """The longer a slice, the more of its rows share each page that it reads."""
    task_rows = min(
        max(load_target(run.store).labelled / _TASKS_WANTED, _USUAL_TASK_ROWS),
        max(_MOST_TASK_SECONDS / (pairs * pair_seconds(geometry.space.columns)), _FEWEST_TASK_ROWS),
        run.layout.block_rows(geometry.space.columns, geometry.shells),
    )
    cuts = [(block, math.ceil(block.parcel.rows / task_rows)) for block in blocks]
    effort = tuned.tuning.effort, tuned.odds
    return [CellSlice(index.references, block, part, parts, *effort) for block, parts in cuts for part in range(parts)]
