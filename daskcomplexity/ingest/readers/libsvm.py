"""LIBSVM, loaded whole by scikit-learn. The label is the first column."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ... import limits
from ...errors import InputError
from ...settings import Reading
from .access import File
from .lines import compression, open_bytes, open_text
from .memory import from_sparse
from .source import Part, Source, unnamed


def read(files: list[File], reading: Reading) -> Source:
    file = files[0]
    if _unpacked_size(file) > limits.LIBSVM_BYTES:
        raise InputError(
            f"{file.url} is LIBSVM, which is loaded whole, and is over {limits.LIBSVM_BYTES // 10**6:,} MB. "
            "Save it as Parquet or Zarr."
        )
    from sklearn.datasets import load_svmlight_file

    with open_text(file, reading.encoding) as lines:
        text = io.BytesIO()
        text.writelines(f"{line.rstrip()}\n".encode() for line in lines)
        text.seek(0)
    try:
        # Read as zero-based, so that x7 is the file's feature 7, whichever features this file happens to use.
        features, labels = load_svmlight_file(text, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{file.url} is not valid LIBSVM ({error}). Mend it, or give another --format.") from None
    return _source(file, features, labels, [])


def _unpacked_size(file: File) -> int:
    """Counted up to the limit, and without keeping anything."""
    if not compression(file):
        return file.size
    size = 0
    with open_bytes(file) as stream:
        while size <= limits.LIBSVM_BYTES and (block := stream.read(2**22)):
            size += len(block)
    return size


def _source(file: File, features: Any, labels: np.ndarray, wanted: list[str]) -> Source:
    """`wanted` are a stored table's columns. Those that this file never mentions are zero in it."""
    numbers = [int(name[1:]) for name in wanted if re.fullmatch(r"x[0-9]+", name)]
    stored_width = max(numbers, default=0) + 1
    names = unnamed(max(features.shape[1], stored_width))
    # If the file has no x0 and is wider than a stored table that has, it counts from 1. It gets no x0 of zeros.
    first = int(0 not in features.indices and (0 not in numbers or features.shape[1] > stored_width))
    wide = sparse.csr_array((features.data, features.indices, features.indptr), (len(labels), len(names)))
    source = from_sparse(sparse.hstack([sparse.csr_array(labels[:, None]), wide[:, first:]]))
    names = ["label", *names[first:]]
    source.parts = [partial(_renamed, part, names[1:2] == ["x0"]) for part in source.parts]
    source.names, source.label, source.files, source.named = names, "label", [file.url], True
    source.widened = None if wanted else partial(_source, file, features, labels)
    return source


def _renamed(part: Part, from_zero: bool, columns: Sequence[str]) -> Iterator[pa.Table]:
    positions = ["x0" if name == "label" else f"x{int(name[1:]) + from_zero}" for name in columns]
    return (batch.rename_columns(list(columns)) for batch in part(positions))
