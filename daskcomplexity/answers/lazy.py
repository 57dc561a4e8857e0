"""A finished run's rows as Dask collections. They keep a temporary store alive, and refuse one that was replaced."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
import pandas as pd

from ..engine.choice import active_client
from ..engine.placement import Placement
from ..engine.requirements import Requirements, to_read_store
from ..measures.base import RowArray
from ..measures.mrca.profiles import stored_profiles
from ..storage.keys import digest
from ..storage.label_sets import as_lists, unpacked
from ..storage.temporary import TemporaryFolder
from ..storage.view import StoredRun
from . import rows
from .duplicates import chunk_duplicates

if TYPE_CHECKING:
    import dask.dataframe as dd

# Up to here, a collection takes its values along to workers that cannot read the store.
_MOST_CARRIED_VALUES = 100_000_000
_VALUES_IN_A_FRAMES_ROW = 25


def row_array(stored: StoredRun, folder: TemporaryFolder | None, array: RowArray) -> da.Array:
    if array.sets:
        return _lazy(stored, folder, array.name, (stored.table.rows,), partial(_sets, stored, array.name))
    read = partial(_labels if array.labels else StoredRun.read, stored, array.name)
    return _lazy(stored, folder, array.name, stored.store.array(array.name).shape, read)


def profiles(stored: StoredRun, folder: TemporaryFolder | None) -> da.Array:
    read = partial(stored_profiles, stored)
    return _lazy(stored, folder, "profile", stored.store.array("neighbors").shape, read)


def frame(stored: StoredRun, folder: TemporaryFolder | None) -> "dd.DataFrame":
    table = stored.table
    indexed = any(column["role"] == "index" for column in table.carried)
    divisions = None if indexed else (*range(0, table.rows, table.chunk_rows), table.rows - 1)
    meta = rows.chunk_frame(stored, 0, slice(0))
    return frame_by_chunk(stored, folder, partial(rows.chunk_frame, stored), meta, divisions)


def duplicates(stored: StoredRun, folder: TemporaryFolder | None) -> "dd.DataFrame":
    load = partial(chunk_duplicates, stored)
    return frame_by_chunk(stored, folder, load, load(0).iloc[:0])


def frame_by_chunk(
    stored: StoredRun,
    folder: TemporaryFolder | None,
    load: Callable[[int], pd.DataFrame],
    meta: pd.DataFrame,
    divisions: tuple[int, ...] | None = None,
) -> "dd.DataFrame":
    import dask.dataframe as dd

    reader, chunks = _Reader(stored, folder, load), list(stored.table.chunks)
    if _must_be_carried(stored, stored.table.rows * _VALUES_IN_A_FRAMES_ROW):
        parts = [dask.delayed(reader(chunk), traverse=False) for chunk in chunks]
        return dd.from_delayed(parts, meta=meta, divisions=divisions, verify_meta=False)
    return dd.from_map(reader, chunks, meta=meta, divisions=divisions)


def _must_be_carried(stored: StoredRun, values: int) -> bool:
    """Whether the collection would be computed on a cluster where some worker cannot read the store."""
    client = active_client()
    if client is None or client.asynchronous or values > _MOST_CARRIED_VALUES:
        return False
    placement = Placement(client, {}, Requirements((to_read_store(stored.store),)))
    placement.check(name_faults=False)
    return bool(placement.avoided)


def _lazy(stored: StoredRun, folder: Any, name: str, shape: tuple[int, ...], read: Callable[..., Any]) -> da.Array:
    meta = read(slice(0, 0))
    reader = _ArrayReader(_Reader(stored, folder, read), shape, meta.dtype)
    key = f"{name}-{digest([stored.url, stored.store.run, stored.store.visit])}"
    source = reader[:] if _must_be_carried(stored, math.prod(shape)) else reader
    return da.from_array(source, (stored.table.chunk_rows, *shape[1:]), key, fancy=False, meta=meta)


def _labels(stored: StoredRun, name: str, span: slice) -> np.ndarray:
    classes = stored.target.classes
    kinds = {type(label) for label in classes}
    plain = kinds in ({bool}, {float}, {int, float}) or (kinds == {int} and max(map(abs, classes)) < 2**63)
    return np.array(classes, None if plain else object)[stored.read(name, span)]


def _sets(stored: StoredRun, name: str, span: slice) -> np.ndarray:
    return as_lists(stored.target.labels, unpacked(stored.read(name, span), len(stored.target.labels)))


class _Reader:
    def __init__(self, stored: StoredRun, folder: TemporaryFolder | None, read: Callable[[Any], Any]) -> None:
        self.stored, self.folder, self.read = stored, folder, read

    def __call__(self, which: Any) -> np.ndarray | pd.DataFrame:
        values = self.read(which)
        self.stored.check_unchanged()
        return values


class _ArrayReader:
    def __init__(self, reader: _Reader, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.reader, self.shape, self.dtype, self.ndim = reader, shape, dtype, len(shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        first, *rest = key if isinstance(key, tuple) else (key,)
        wanted = range(self.shape[0])[first]
        if isinstance(wanted, int):
            return self.reader(slice(wanted, wanted + 1))[(0, *rest)]
        span = slice(min(wanted[0], wanted[-1]), max(wanted[0], wanted[-1]) + 1) if wanted else slice(0, 0)
        return self.reader(span)[(slice(None, None, wanted.step), *rest)]
