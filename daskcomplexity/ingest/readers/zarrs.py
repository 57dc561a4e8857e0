"""Zarr arrays and groups, and xarray's datasets, which are read in the same way once xarray has decoded them."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from ...storage.files import filesystem
from . import xarrays
from .access import File, server_faults
from .arrays import column_names, to_table
from .source import Source, batch_rows, row_spans
from .zarr_types import is_zarr_array

_BATCHES_PER_PART = 4


def read(files: list[File], reading: Reading) -> Source:
    import zarr

    url = files[0].url
    fs, path = filesystem(url)
    with server_faults(url):
        try:
            source = from_zarr(zarr.open(_literal(url), mode="r"), url)
        except (FileNotFoundError, zarr.errors.BaseZarrError) as error:
            raise InputError(f"{url} is not a Zarr array or group ({error}). Check the path or --format.") from None
        source.files = [url + file[len(path) :] for file in sorted(fs.find(path))]
    return source


def _literal(url: str) -> str | Path:
    """Zarr would take a local path with "::" in it for a chain of URLs, unless it is a Path."""
    return url if "://" in url else Path(url)


def from_zarr(node: Any, url: str = "") -> Source:
    if is_zarr_array(node):
        return _from_arrays({"": _decoded(node, url)}, url)
    arrays = dict(sorted(node.arrays()))
    described = [xarrays.has_dimension_names(array) for array in arrays.values() if array.ndim]
    if described and all(described):
        return from_xarray(xarrays.open_dataset(node, url or "The Zarr group"), url)
    return _from_arrays(arrays, url)


def from_xarray(dataset: Any, url: str = "") -> Source:
    """The rows' coordinates are the index, so they reach the outputs, and are features only when named."""
    variables, coordinates, notes = xarrays.table_variables(dataset)
    source = _from_arrays(variables, url)
    source.index, source.notes = {name: name for name in coordinates}, notes
    return source


def _decoded(array: Any, url: str) -> Any:
    """The array as xarray reads it, if it is one variable of an xarray store. xarray opens only whole groups."""
    import zarr

    if xarrays.has_dimension_names(array) and (url or array.path):
        folder, name = posixpath.split(url or array.path)
        with suppress(FileNotFoundError, zarr.errors.BaseZarrError):
            group = (
                zarr.open_group(_literal(folder), mode="r")
                if url
                else zarr.open_group(array.store, path=folder, mode="r")
            )
            return xarrays.open_dataset(group, url or "The Zarr array").variables[name]
    return array


def _from_arrays(arrays: dict[str, Any], url: str) -> Source:
    """A 1-D array is a column under its name, and a 2-D array X gives X0, X1, … A lone array has the name ""."""
    lengths = {key: array.shape[0] if array.shape else None for key, array in arrays.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"A Zarr group needs arrays with one length, a row each. Its arrays have {lengths}.")
    # For each column: its array, and its name within that array.
    places: dict[str, tuple[str, str]] = {}
    for key, array in arrays.items():
        if key and array.ndim > 2:
            raise InputError(f'"{key}" has {array.ndim} dimensions (shape {array.shape}). Flatten it to two.')
        for inner_name in column_names(array.shape, array.dtype):
            if not key or array.dtype.names:
                name = inner_name
            else:
                name = key if array.ndim == 1 else key + inner_name.removeprefix("x")
            if name in places:
                raise InputError(f'"{places[name][0]}" and "{key}" both give a column named "{name}". Rename one.')
            places[name] = key, inner_name
    rows, chunk_rows = next(iter(arrays.values())).shape[0], max(map(_chunk_rows, arrays.values()))
    # A part takes whole stored chunks where they fit, so that none is decoded twice.
    most_rows = _BATCHES_PER_PART * batch_rows(len(places))
    spans = row_spans(rows, most_rows // chunk_rows * chunk_rows or most_rows)
    parts = [partial(_batches, url, _for_span(arrays, span), places) for span in spans]
    return Source(list(places), parts, rows=rows, named="" not in arrays)


def _chunk_rows(array: Any) -> int:
    if is_zarr_array(array):
        return array.chunks[0]
    return array.encoding.get("preferred_chunks", {}).get(array.dims[0], 1)


def _for_span(arrays: dict[str, Any], span: slice) -> dict[str, tuple[Any, slice]]:
    """Each array, with the rows to take from it. xarray slices lazily, so its task carries only the span's rows."""
    return {key: (array, span) if is_zarr_array(array) else (array[span], slice(None)) for key, array in arrays.items()}


def _loaded(rows: Any) -> np.ndarray:
    """xarray may hold a Dask array. This runs in a task, which must not wait for other tasks."""
    return np.asarray(rows.compute(scheduler="synchronous") if dask.is_dask_collection(rows) else rows)


def _batches(
    url: str, arrays: dict[str, tuple[Any, slice]], places: dict[str, tuple[str, str]], columns: Sequence[str]
) -> Iterator[pa.Table]:
    names_by_array: dict[str, list[str]] = {}
    for name in columns:
        names_by_array.setdefault(places[name][0], []).append(name)
    with server_faults(url):
        loaded = {key: _loaded(array[rows]) for key, (array, rows) in arrays.items() if key in names_by_array}
    size = batch_rows(len(places))
    for start in range(0, len(next(iter(loaded.values()))), size):
        batch: dict[str, pa.ChunkedArray] = {}
        for key, names in names_by_array.items():
            table = to_table(loaded[key][start : start + size], [places[name][1] for name in names])
            batch.update(zip(names, table.columns))
        yield pa.table(batch)
