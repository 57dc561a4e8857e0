"""LIBSVM, parsed by scikit-learn. The label is the first column, and holds sets if it has commas, as in "0,2 1:0.5".

The format does not state its width. So a file is loaded whole, unless it is long and its first lines already show that
it stays sparse. The workers then read it in parts.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ... import limits
from ...engine.libraries import load_scikit_learn
from ...errors import InputError
from ...settings import Reading
from ...storage.sparse import csr_of, stacked
from .. import sparse_vectors
from . import arrays
from .access import File
from .blocks import Cutting, SparseTable, batch_spans
from .lines import can_cut, compression, estimate_rows, head, next_line, open_bytes, open_text
from .source import Part, Source, unnamed
from .spread import Span, spread

LABEL = "label"
_STREAMED_BYTES, _BLOCK_CHARACTERS = 2**25, 2**23
_SEVERAL_LABELS = re.compile(r"^[ \t]*[^\s#:,]+,", re.MULTILINE)


def read(files: list[File], reading: Reading) -> SparseTable:
    file = files[0]
    if _unpacked_size(file, _STREAMED_BYTES) <= _STREAMED_BYTES:
        return _loaded(file, reading)
    lines = head(file, reading.encoding)
    as_sets = _holds_sets(lines, reading)
    top, rows = _parse(file, lines, as_sets)[0], estimate_rows(files, lines)
    nonzeros = top.nnz * rows // max(top.shape[0], 1)
    if not sparse_vectors.stays_sparse(rows, top.shape[1], nonzeros):
        return _loaded(file, reading)

    def parts(cutting: Cutting) -> list[Part]:
        reader = partial(_span_batches, cutting, reading.encoding, as_sets)
        return spread(Source([LABEL], []), files, reader, partial(can_cut, encoding=reading.encoding)).parts

    others = Source([LABEL], [], estimated_rows=rows, label=LABEL, files=[file.url])
    return SparseTable(
        others, top.shape[1], nonzeros, parts, lambda wanted: _loaded(file, reading).dense(wanted), open_ended=True
    )


def _loaded(file: File, reading: Reading) -> SparseTable:
    if _unpacked_size(file, limits.LIBSVM_BYTES) > limits.LIBSVM_BYTES:
        raise InputError(
            f"{file.url} is LIBSVM that does not stay sparse, which is loaded whole, and is over "
            f"{limits.LIBSVM_BYTES // 10**6:,} MB. Save it as Parquet or Zarr."
        )
    with open_text(file, reading.encoding) as text:
        as_sets = any(_holds_sets(lines, reading) for lines in _blocks(text))
    with open_text(file, reading.encoding) as text:
        blocks = [_parse(file, lines, as_sets) for lines in _blocks(text)]
    width = max((block.shape[1] for block, _ in blocks), default=1)
    features = stacked([csr_of(block.data, block.indices, block.indptr, width) for block, _ in blocks], width)
    labels = pa.concat_arrays([labels for _, labels in blocks] or [pa.array([], pa.float64())])

    def parts(cutting: Cutting) -> list[Part]:
        return [
            partial(cutting.batches, features[span], partial(_labels, labels.take(np.r_[span])))
            for span in batch_spans(features)
        ]

    others, first = Source([LABEL], [], rows=len(labels), label=LABEL, files=[file.url]), int(0 not in features.indices)
    dense = partial(_dense, others, features, labels)
    return SparseTable(
        others, width - first, int(np.count_nonzero(features.data)), parts, dense, first=first, open_ended=True
    )


def _blocks(text: IO[str]) -> Iterator[list[str]]:
    return iter(partial(text.readlines, _BLOCK_CHARACTERS), [])


def _holds_sets(lines: list[str], reading: Reading) -> bool:
    return reading.task == "multilabel" or bool(_SEVERAL_LABELS.search("\n".join(lines)))


def _parse(file: File, lines: list[str], as_sets: bool) -> tuple[sparse.csr_array, pa.Array]:
    """Read as zero-based, so that x7 is the file's feature 7, whichever features these lines happen to use."""
    load_scikit_learn()
    from sklearn.datasets import load_svmlight_file

    text = io.BytesIO("".join(f"{line.rstrip()}\n" for line in lines).encode())
    try:
        features, labels = load_svmlight_file(text, zero_based=True, multilabel=as_sets)
    except OverflowError:
        raise sparse_vectors.too_many_positions(file.url, f"over {2**31:,}") from None
    except ValueError as error:
        cure = "Mend it, or give another --format."
        if not as_sets and _SEVERAL_LABELS.search("\n".join(lines)):
            cure = "If its rows have sets of labels, give --task multilabel."
        raise InputError(f"{file.url} is not valid LIBSVM ({error}). {cure}") from None
    # A file may count from 1.
    sparse_vectors.require_few_positions(file.url, features.shape[1] - 1)
    return csr_of(features.data, features.indices, features.indptr, features.shape[1]), _label_column(labels, as_sets)


def _label_column(labels: Any, as_sets: bool) -> pa.Array:
    return pa.array(labels, pa.list_(pa.float64())) if as_sets else pa.array(labels, from_pandas=True)


def _span_batches(
    cutting: Cutting, encoding: str, as_sets: bool, span: Span, columns: Sequence[str]
) -> Iterator[pa.Table]:
    file = span.file
    start, stop = next_line(file, span.start) if span.start else 0, next_line(file, span.stop) if span.later else None
    with open_text(file, encoding, start, stop) as text:
        for lines in _blocks(text):
            features, labels = _parse(file, lines, as_sets)
            yield from cutting.batches(features, partial(_labels, labels), columns)


def _labels(labels: pa.Array, columns: Sequence[str]) -> Iterator[pa.Table]:
    yield pa.table({LABEL: labels})


def _unpacked_size(file: File, most: int) -> int:
    """Counted until it passes `most`, and without keeping anything."""
    if not compression(file):
        return file.size
    size = 0
    with open_bytes(file) as stream:
        while size <= most and (block := stream.read(2**22)):
            size += len(block)
    return size


def _dense(others: Source, features: sparse.csr_array, labels: pa.Array, wanted: list[str]) -> Source:
    """`wanted` are a stored table's columns. Those that this file never mentions are zero in it."""
    numbers = [int(name[1:]) for name in wanted if re.fullmatch(r"x[0-9]+", name)]
    stored_width = max(numbers, default=0) + 1
    names = unnamed(max(features.shape[1], stored_width))
    # If the file has no x0 and is wider than a stored table that has, it counts from 1. It gets no x0 of zeros.
    first = int(0 not in features.indices and (0 not in numbers or features.shape[1] > stored_width))
    wide = csr_of(features.data, features.indices, features.indptr, len(names))
    parts = [
        partial(_dense_batches, wide[span][:, first:], names[first:], labels.take(np.r_[span]))
        for span in batch_spans(wide, len(names))
    ]
    return replace(others, names=[LABEL, *names[first:]], parts=parts, sparse=True)


def _dense_batches(
    rows: sparse.csr_array, names: list[str], labels: pa.Array, columns: Sequence[str]
) -> Iterator[pa.Table]:
    features, position = [name for name in columns if name != LABEL], {name: k for k, name in enumerate(names)}
    values = rows[:, [position[name] for name in features]].toarray().T.copy()
    cells = {name: arrays.to_arrow(column, name) for name, column in zip(features, values)} | {LABEL: labels}
    yield pa.table({name: cells[name] for name in columns})
