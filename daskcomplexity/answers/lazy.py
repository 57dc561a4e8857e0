"""A finished run's rows as Dask collections. They keep a temporary store alive, and refuse one that was replaced."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import pandas as pd

from ..measures.base import RowArray
from ..measures.mrca.profiles import stored_profiles
from ..storage.lifecycle import digest
from ..storage.temporary import TemporaryFolder
from ..storage.view import StoredRun
from . import rows
from .duplicates import chunk_duplicates

if TYPE_CHECKING:
    import dask.dataframe as dd


def row_array(stored: StoredRun, folder: TemporaryFolder | None, array: RowArray) -> da.Array:
    read = partial(_labels if array.labels else StoredRun.read, stored, array.name)
    return _lazy(stored, folder, array.name, stored.store.array(array.name).shape, read)


def profiles(stored: StoredRun, folder: TemporaryFolder | None) -> da.Array:
    read = partial(stored_profiles, stored)
    return _lazy(stored, folder, "profile", stored.store.array("neighbors").shape, read)


def frame(stored: StoredRun, folder: TemporaryFolder | None) -> "dd.DataFrame":
    import dask.dataframe as dd

    table = stored.table
    indexed = any(column["role"] == "index" for column in table.carried)
    divisions = None if indexed else (*range(0, table.rows, table.chunk_rows), table.rows - 1)
    load = _Reader(stored, folder, partial(rows.chunk_frame, stored))
    return dd.from_map(load, list(table.chunks), meta=rows.chunk_frame(stored, 0, slice(0)), divisions=divisions)


def duplicates(stored: StoredRun, folder: TemporaryFolder | None) -> "dd.DataFrame":
    import dask.dataframe as dd

    load = partial(chunk_duplicates, stored)
    return dd.from_map(_Reader(stored, folder, load), list(stored.table.chunks), meta=load(0).iloc[:0])


def _lazy(stored: StoredRun, folder: Any, name: str, shape: tuple[int, ...], read: Callable[..., Any]) -> da.Array:
    meta = read(slice(0, 0))
    reader = _ArrayReader(_Reader(stored, folder, read), shape, meta.dtype)
    key = f"{name}-{digest([stored.url, stored.store.run, stored.store.visit])}"
    return da.from_array(reader, (stored.table.chunk_rows, *shape[1:]), key, fancy=False, meta=meta)


def _labels(stored: StoredRun, name: str, span: slice) -> np.ndarray:
    classes = stored.table.classes
    kinds = {type(label) for label in classes}
    plain = kinds == {bool} or (kinds == {int} and max(map(abs, classes)) < 2**63)
    return np.array(classes, None if plain else object)[stored.read(name, span)]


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
