"""Store the text columns: first their strings, then what is fitted on a sample, and last each chunk's vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.executor import Executor, groups
from ...engine.run import Run
from ...engine.step import Task
from ...settings import Reading
from ...storage import ranks
from ...storage.sparse import declare_sparse, load_fitted, reduction_group, save_fitted, write_sparse
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.texts import read_texts, weights_group
from .. import reduction
from ..pieces import Pieces, Spans
from ..reduction import Reduction
from ..selection import Selection
from . import ngrams
from .cells import read_cells
from .encoding import encode_texts, read_encoded
from .weighting import Idf, fit_on_texts

_WRITE, _FIT = "ingest.texts.write", "ingest.texts.fit"
_PURPOSE = 41


def prepare_text_columns(
    executor: Executor, run: Run, selection: Selection, pieces: Pieces, keys: Sequence[str]
) -> None:
    """`keys` has the name in a piece of each of the table's features. Scored rows take what the stored run fitted."""
    store, table, seed = run.store, load_table(run.store), run.settings.random_state
    if not table.texts:
        return
    keys = [key for key, column in zip(keys, table.features) if "text" in column]
    parts = [{chunk: pieces.covering(table.span(chunk)) for chunk in part} for part in groups(len(table.chunks))]
    executor.step(store, _WRITE, _write, [(keys, selection.reading, seed, part) for part in parts])
    if selection.encoder is not None:
        return encode_texts(executor, run, selection.encoder)
    for column in table.texts:
        declare_sparse(store, column, None)
    if selection.reference is None:
        executor.step(store, _FIT, _fit, [(column, len(parts), seed) for column in table.texts])
        return
    for column, stored in zip(table.texts, load_table(selection.reference).texts):
        for group in (weights_group, reduction_group):
            save_fitted(store, group(column), load_fitted(selection.reference, group(stored)))


def _write(task: Task, keys: list[str], reading: Reading, seed: int, chunks: dict[int, Spans]) -> None:
    """Write these chunks' strings, and keep a sample of them to fit on."""
    table, last_read, cells = load_table(task.store), None, []
    sample: dict[str, list[str]] = {column["name"]: [] for column in table.texts if "sparse" in column}
    for chunk, spans in chunks.items():
        parts, span = [], table.span(chunk)
        for piece, first, count in spans:
            if piece != last_read:
                last_read, cells = piece, read_cells(task.store, piece, keys, reading)
            parts.append([column.slice(first, count) for column in cells])
        rank = ranks.rank(np.r_[span], seed, _PURPOSE)
        for column, arrays in zip(table.texts, zip(*parts)):
            texts = pa.concat_arrays(arrays).to_numpy(zero_copy_only=False)
            task.store.write_chunk(span.start, {column["text"]["array"]: texts})
            if "sparse" in column:
                drawn = texts[rank < _sample_rate(table.rows, column)]
                sample[column["name"]] += [ngrams.shortened(text) for text in drawn if text]
    task.store.work.write_json(task.name, sample)


def _sample_rate(rows: int, column: dict[str, Any]) -> float:
    return reduction.sample_rate(rows, column["sparse"]["nonzeros"])


def _fit(task: Task, column: dict[str, Any], parts: int, seed: int) -> None:
    texts = (text for part in range(parts) for text in task.store.work.read_json(f"{_WRITE}/{part}")[column["name"]])
    idf, fitted = fit_on_texts(texts, seed)
    save_fitted(task.store, weights_group(column), idf._asdict())
    save_fitted(task.store, reduction_group(column), fitted._asdict())


def write_text_chunk(store: Store, column: dict[str, Any], chunk: int) -> np.ndarray:
    """Store a chunk's n-grams, unless it was encoded. Returns its vectors, with NaN for a missing text."""
    span = load_table(store).span(chunk)
    if "sparse" not in column:
        return read_encoded(store, column, span)
    texts = read_texts(store, column, span)
    matrix = Idf(**load_fitted(store, weights_group(column))).of_texts(texts.tolist())
    write_sparse(store, column, chunk, matrix)
    reduced = Reduction(**load_fitted(store, reduction_group(column))).apply(matrix)
    reduced[texts == ""] = np.nan
    return reduced
