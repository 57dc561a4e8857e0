"""The space that MRCA's paper uses: the whitened principal components of the encoded columns."""

from collections.abc import Iterator
from functools import partial
from itertools import count

import numpy as np

from .. import limits
from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, added, reduce_now
from ..engine.run import Run
from ..errors import InputError, Notice, quoted
from ..storage.layout import CHUNK_BYTES
from ..storage.table import Rows, Table, load_table, read_rows
from ..storage.target import load_target
from .components import whitening
from .encoding import MOST_LEVELS, Encoding, probe_encoding
from .space import NO_COMPONENTS, LinearSpace
from .survey import Survey, vector_coordinates


def encoding_for(run: Run, survey: Survey) -> Encoding:
    target = load_target(run.store)
    table = load_table(run.store)
    vectors = vector_coordinates(table)
    encoding = probe_encoding(survey.moments, survey.level_rows, vectors, target.labelled, run.settings.standardize)
    if encoding.width > limits.ENCODED_COLUMNS:
        raise InputError(
            f"One-hot encoding gives {encoding.width:,} columns, and the limit is {limits.ENCODED_COLUMNS:,}. "
            "Leave nominal columns out with --drop or --features."
        )
    return encoding


def pooling_notices(table: Table, survey: Survey) -> list[Notice]:
    pooled = [
        column["name"] for column, rows in zip(table.nominal, survey.level_rows) if np.count_nonzero(rows) > MOST_LEVELS
    ]
    text = (
        f"MRCA pooled the levels beyond the {MOST_LEVELS} most frequent in {quoted(pooled)}. "
        "Group the levels yourself if the rare ones matter, or leave the column out with --drop."
    )
    return [Notice("pooled_levels", text)] if pooled else []


def fit_principal(executor: Executor, run: Run, name: str, encoding: Encoding) -> LinearSpace:
    target = load_target(run.store)
    table, passes = load_table(run.store), count()
    if run.settings.n_components is None:
        return LinearSpace(name, encoding, *NO_COMPONENTS)

    def covariance_times(block: np.ndarray | None) -> np.ndarray:
        product_bytes = 8 * encoding.width * (encoding.width if block is None else block.shape[1])
        # Unmerged products are written only while they are no larger than the chunk that they come from.
        bulky = product_bytes * table.chunk_rows > CHUNK_BYTES * _part_rows(encoding)
        reduction = Reduction(partial(_products, run, encoding, block), added, bulky=bulky)
        sums = reduce_now(executor, run.store, f"spaces.products{next(passes)}", len(table.chunks), reduction)
        return sums["product"] / (target.labelled - 1)

    components = whitening(covariance_times, encoding.width, run.settings.n_components)
    return LinearSpace(name, encoding, components, np.zeros(components.shape[1]))


def parts_to_encode(run: Run, encoding: Encoding, chunk: int) -> Iterator[Rows]:
    """A chunk's labelled rows, in parts that fit a task once they are encoded. There is at least one part."""
    rows, size = read_rows(run.store, chunk).labelled(), _part_rows(encoding)
    return (rows.take(slice(start, start + size)) for start in range(0, max(len(rows.row), 1), size))


def _part_rows(encoding: Encoding) -> int:
    return max(16, CHUNK_BYTES // (16 * encoding.width))


def _products(run: Run, encoding: Encoding, block: np.ndarray | None, chunk: int) -> Iterator[Arrays]:
    for rows in parts_to_encode(run, encoding, chunk):
        encoded = encoding.one_hot(rows.numbers, rows.nominal)
        yield {"product": encoded.T @ (encoded if block is None else encoded @ block)}
