"""LIBSVM, loaded whole by scikit-learn. The label is the first column."""

import io
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa
from scipy import sparse

from ... import limits
from ...errors import InputError
from ...settings import Reading
from .lines import open_text
from .memory import from_sparse
from .source import Part, Source, unnamed


def read(files: list[str], reading: Reading) -> Source:
    from sklearn.datasets import load_svmlight_file

    with open_text(files[0], reading.encoding) as file:
        text = "\n".join(line.rstrip() for line in file.readlines(limits.LIBSVM_BYTES))
        if file.read(1):
            raise InputError(
                f"{files[0]} is LIBSVM, which is loaded whole, and is over {limits.LIBSVM_BYTES // 10**6:,} MB. "
                "Save it as Parquet or Zarr."
            )
    try:
        # Read as zero-based, so that x7 is the file's feature 7, whichever features this file happens to use.
        features, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    except ValueError as error:
        raise InputError(f"{files[0]} is not valid LIBSVM ({error}). Mend it, or give another --format.") from None
    first = int(features[:, 0].nnz == 0)
    source = from_sparse(sparse.hstack([sparse.csr_array(labels[:, None]), features[:, first:]]))
    names = ["label", *unnamed(features.shape[1])[first:]]
    source.parts = [partial(_renamed, part, dict(zip(names, source.names))) for part in source.parts]
    source.names, source.label, source.files, source.named = names, "label", files, True
    return source


def _renamed(part: Part, own: dict[str, str], columns: Sequence[str]) -> Iterator[pa.Table]:
    return (batch.rename_columns(list(columns)) for batch in part([own[name] for name in columns]))
