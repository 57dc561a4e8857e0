"""A text column's cells, from the pieces."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...settings import Reading
from ...storage.store import Store
from .. import values
from ..conversion import VERBATIM
from ..pieces import read_as_given, read_with_text

_PROBES, _LONGEST_PROBE = 8, 1_000


def read_cells(store: Store, piece: str, keys: Sequence[str], reading: Reading) -> list[pa.Array]:
    """Each of these columns of a piece as it was given, with "" where it is missing or blank."""
    batch = read_with_text(store, piece, keys, reading)
    verbatim = read_as_given(store, piece, batch, [key + VERBATIM for key in keys])
    columns = [values.plain(verbatim.get(key + VERBATIM, batch[key])).cast(pa.large_string()) for key in keys]
    return [pc.if_else(pc.utf8_is_space(cells), "", cells).fill_null("") for cells in columns]


def first_texts(store: Store, pieces: Sequence[str], key: str, reading: Reading) -> np.ndarray:
    """A few of a column's texts, on which to try an encoder."""
    texts: list[str] = []
    for piece in pieces:
        (cells,) = read_cells(store, piece, [key], reading)
        texts += cells.filter(pc.not_equal(cells, ""))[: _PROBES - len(texts)].to_pylist()
        if len(texts) == _PROBES:
            break
    return np.array([text[:_LONGEST_PROBE] for text in texts or ["text"]], object)
