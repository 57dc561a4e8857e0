"""Zarr arrays and groups, with the conventions by which xarray packs values into them."""

import base64
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import zarr

from ...errors import InputError
from ...settings import Reading
from ...storage.files import filesystem
from .access import File, server_faults
from .arrays import column_names, to_table
from .source import Source, batch_rows, row_spans

_BATCHES_PER_PART = 4
_VERSION_2_AXES = "_ARRAY_DIMENSIONS"
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3, "microsecond": 1e-6}


def read(files: list[File], reading: Reading) -> Source:
    url = files[0].url
    fs, path = filesystem(url)
    with server_faults(url):
        try:
            source = from_zarr(zarr.open(url, mode="r"), url)
        except (FileNotFoundError, zarr.errors.BaseZarrError) as error:
            raise InputError(f"{url} is not a Zarr array or group ({error}). Check the path or --format.") from None
        source.files = [url + file[len(path) :] for file in sorted(fs.find(path))]
    return source


def from_zarr(node: zarr.Array | zarr.Group, url: str = "") -> Source:
    """A group's 1-D arrays are columns under their own names, and a 2-D array X gives X0, X1, …"""
    members = {"": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    # xarray stores an axis's coordinates as an array of the same name. They are not features.
    axes = {axis for array in members.values() for axis in _axes(array)}
    row_axes = {axis for key, array in members.items() if key not in axes for axis in _axes(array)[:1]}
    # Release 0.1.0 let options name the rows' coordinate in version 2, so there it is the index.
    index = {key: key for key in row_axes if key in members and _VERSION_2_AXES in members[key].attrs}
    members = {key: array for key, array in members.items() if key not in axes or key in index}
    lengths = {key: array.shape[0] if array.shape else None for key, array in members.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"A Zarr group needs arrays with one length, a row each. Its arrays have {lengths}.")
    names: dict[str, tuple[str, str]] = {}
    for key, array in members.items():
        for own in column_names(array.shape, array.dtype):
            names[own if not key or array.dtype.names else key if array.ndim == 1 else key + own[1:]] = key, own
    rows, stored = next(iter(members.values())).shape[0], max(array.chunks[0] for array in members.values())
    # Whole stored chunks where they fit, so that none is decoded twice.
    most = _BATCHES_PER_PART * batch_rows(len(names))
    parts = [partial(_batches, url, members, names, span) for span in row_spans(rows, most // stored * stored or most)]
    source = Source(list(names), parts, rows=rows, named=isinstance(node, zarr.Group), index={**index})
    if index or any(_is_packed(array) for array in members.values()):
        source.misread_before = "an xarray Zarr group with fill values, scales, dates or coordinates"
    return source


def _axes(array: zarr.Array) -> list[str]:
    axes: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get(_VERSION_2_AXES)
    return list(axes or ())


def _batches(
    url: str, members: dict[str, zarr.Array], names: dict[str, tuple[str, str]], rows: slice, columns: Sequence[str]
) -> Iterator[pa.Table]:
    with server_faults(url):
        stored = {key: np.asarray(members[key][rows]) for key in {names[name][0] for name in columns}}
    size = batch_rows(len(names))
    for start in range(0, rows.stop - rows.start, size):
        batch: dict[str, pa.ChunkedArray] = {}
        for key, values in stored.items():
            wanted = [name for name in columns if names[name][0] == key]
            unpacked = _unpacked(members[key], values[start : start + size])
            batch.update(zip(wanted, to_table(unpacked, [names[name][1] for name in wanted]).columns))
        yield pa.table(batch)


def _is_packed(array: zarr.Array) -> bool:
    scaled = bool({"scale_factor", "add_offset"} & set(array.attrs))
    return array.dtype.kind in "iuf" and (scaled or bool(_markers(array)) or _epoch(array) is not None)


def _markers(array: zarr.Array) -> list[Any]:
    """The numbers, other than NaN, that stand for a missing one."""
    found: list[Any] = [array.attrs.get("_FillValue"), array.attrs.get("missing_value")]
    if isinstance(found[0], str):  # In version 3, xarray writes a float's bytes.
        found[0] = float("nan") if found[0] == "NaN" else np.frombuffer(base64.b64decode(found[0]), "<f8")[0]
    if _VERSION_2_AXES in array.attrs:
        found.append(array.metadata.fill_value)
    return [number for own in found if own is not None for number in np.ravel(own) if number == number]


def _epoch(array: zarr.Array) -> tuple[float, float] | None:
    """The seconds in a unit, and the start in seconds since 1970, for units such as "days since 2024-01-01"."""
    units = re.fullmatch(r"(\w+?)s? since (.+)", str(array.attrs.get("units")))
    if units and array.attrs.get("calendar", "standard") in ("standard", "gregorian", "proleptic_gregorian"):
        with suppress(ValueError, KeyError):
            return {**_SECONDS, "nanosecond": 1e-9}[units[1]], pd.Timestamp(units[2]).timestamp()
    return None


def _unpacked(array: zarr.Array, values: np.ndarray) -> np.ndarray:
    if not _is_packed(array):
        return values
    attributes: dict[str, Any] = dict(array.attrs)
    missing = np.isin(values, np.array(_markers(array)).astype(values.dtype))
    if {"scale_factor", "add_offset"} & set(attributes):
        values = values.astype(np.float64) * attributes.get("scale_factor", 1) + attributes.get("add_offset", 0)
    if epoch := _epoch(array):
        missing |= np.isnan(values) | (values == np.iinfo(np.int64).min)
        microseconds = np.rint(np.where(missing, 0, values) * (epoch[0] * 1e6) + epoch[1] * 1e6)
        return np.where(missing, np.datetime64("NaT"), microseconds.astype(np.int64).view("M8[us]"))
    return np.ma.masked_array(values, missing)
