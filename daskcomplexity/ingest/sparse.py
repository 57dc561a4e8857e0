"""Store a sparse column: fit its reduction on a sample of the pieces, then write each chunk's rows and coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..storage.sparse import declare_sparse, load_fitted, reduction_group, save_fitted, stacked, write_sparse
from ..storage.store import Store
from ..storage.table import load_table
from . import reduction, sparse_vectors
from .cell_samples import read_cells, sample_cells
from .odd_positions import OddPositions, find_odd_positions
from .pieces import Pieces
from .reduction import Reduction, fit_reduction
from .selection import Selection

_SAMPLE, _FIT = "ingest.sparse.sample", "ingest.sparse.fit"


def prepare_sparse_columns(
    executor: Executor, run: Run, selection: Selection, pieces: Pieces, keys: Sequence[str]
) -> None:
    """`keys` has the name in a piece of each of the table's features. Scored rows take the stored reductions."""
    store, table, block = run.store, load_table(run.store), selection.source.block
    columns = {key: column for key, column in zip(keys, table.features) if "sparse" in column}
    columns = {key: column for key, column in columns.items() if "text" not in column}
    for column in columns.values():
        declare_sparse(store, column, block.names if block and column["sparse"].get("named") else None)
        if selection.reference is not None:
            save_fitted(store, reduction_group(column), load_fitted(selection.reference, reduction_group(column)))
    if columns and selection.reference is None:
        rates = {
            key: reduction.sample_rate(table.rows, column["sparse"]["nonzeros"]) for key, column in columns.items()
        }
        sample = sample_cells(executor, run, _SAMPLE, pieces, rates)
        seed = run.settings.random_state
        executor.step(store, _FIT, _fit, [(column, sample[key], seed) for key, column in columns.items()])
        executor.discard(store, _SAMPLE)


def _fit(task: Task, column: dict[str, Any], sample: list[str], seed: int) -> None:
    matrix = _matrix(column, read_cells(task.store, sample))
    odd = find_odd_positions(matrix)
    save_fitted(task.store, reduction_group(column), fit_reduction(odd.scaled(matrix), seed)._asdict() | odd._asdict())


def write_sparse_chunk(store: Store, column: dict[str, Any], chunk: int, parts: list[pa.Array]) -> np.ndarray:
    """Store a chunk's cells, which come in parts. Returns their reduction, with NaN for a missing cell."""
    matrix = _matrix(column, parts)
    write_sparse(store, column, chunk, matrix)
    fitted = load_fitted(store, reduction_group(column))
    odd = OddPositions(*(fitted[name] for name in OddPositions._fields))
    reduced = Reduction(*(fitted[name] for name in Reduction._fields)).apply(odd.scaled(matrix))
    reduced = np.hstack([reduced, odd.coordinates(matrix)])
    reduced[np.concatenate([cells.is_null().to_numpy(zero_copy_only=False) for cells in parts])] = np.nan
    return reduced


def _matrix(column: dict[str, Any], parts: list[pa.Array]) -> sparse.csr_array:
    width = column["sparse"]["columns"]
    return stacked([sparse_vectors.to_matrix(cells, width) for cells in parts], width)
