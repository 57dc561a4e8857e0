"""A seeded sample of some columns' cells, drawn from the pieces, for what must be fitted before chunks are written."""

import numpy as np
import pyarrow as pa

from ..engine.executor import Executor, groups
from ..engine.run import Run
from ..engine.step import Task
from ..storage import ranks
from ..storage.store import Store
from ..storage.table import load_table
from .conversion import write_piece
from .pieces import Pieces, Spans, read_piece, read_spans

_PURPOSE = 40


def sample_cells(
    executor: Executor, run: Run, step: str, pieces: Pieces, rates: dict[str, float]
) -> dict[str, list[str]]:
    """`rates` has the share of the rows to draw for each column, by its name in a piece. Missing cells are left out.

    Returns, for each column, what `read_cells` takes. Only the cells' order is the same for any chunking of the input.
    """
    table = load_table(run.store)
    spans = [slice(table.span(part[0]).start, table.span(part[-1]).stop) for part in groups(len(table.chunks))]
    jobs = [(rates, run.settings.random_state, span.start, pieces.covering(span)) for span in spans]
    written = executor.step(run.store, step, _sample, jobs)
    return {key: [name for names in written for name in names[key]] for key in rates}


def read_cells(store: Store, names: list[str]) -> list[pa.Array]:
    """The sample in parts, which may differ in type as the pieces do."""
    return [read_piece(store, name)["cells"] for name in names]


def _sample(task: Task, rates: dict[str, float], seed: int, first_row: int, spans: Spans) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {key: [] for key in rates}
    for number, batch in enumerate(read_spans(task.store, spans)):
        rank = ranks.rank(np.arange(first_row, first_row + len(batch)), seed, _PURPOSE)
        first_row += len(batch)
        for key, rate in rates.items():
            if len(cells := batch[key].filter(rank < rate).drop_null()):
                names[key].append(f"{task.name}-{number}-{key}")
                write_piece(task, names[key][-1], {"cells": cells}, {})
    return names
