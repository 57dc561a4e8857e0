"""The lasting format, which docs/store.md describes: Zarr arrays, and JSON in the attributes of groups."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.errors import ContainsArrayError
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from ..errors import InputError, RunError
from .files import Files
from .work import WorkArea

FORMAT = 1
ATTRIBUTE = "daskcomplexity"
MRCA_ARRAYS = ("mri", "mri_error", "mri_chance", "hardness", "isolated", "neighbors", "rivals")
VARIATION_ARRAYS = ("variation", "cohesiveness")
MEMBERS = ("table", "spaces", "shells", "radii", "centroids", "region", *MRCA_ARRAYS, *VARIATION_ARRAYS)


def read_header(url: str) -> dict[str, Any] | None:
    """The store's own attributes, or None where there is no store of ours."""
    try:
        header = Files(url).read_json("zarr.json")["attributes"][ATTRIBUTE]
    except (TypeError, KeyError, ValueError):
        return None
    if header["format"] > FORMAT:
        raise InputError(f"{url} has store format {header['format']}, newer than {FORMAT}. Upgrade daskcomplexity.")
    return header


def write_group(url: str, path: str, attributes: Mapping[str, Any]) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    Files(url).write_json(f"{path}/zarr.json".lstrip("/"), group)


@dataclass(frozen=True)
class Store:
    """A store as one run sees it. `run` digests the input and the settings, so it is safe to cache on."""

    url: str
    run: str

    @property
    def work(self) -> WorkArea:
        return WorkArea(self.url, self.run)

    def header(self) -> dict[str, Any]:
        header = read_header(self.url)
        if header is None or header["run"] != self.run:
            raise RunError(f"{self.url} was removed or taken over by a run with other input or settings.")
        return header

    def attributes(self, group: str) -> dict[str, Any]:
        found = Files(self.url).read_json(f"{group}/zarr.json")
        if found is None:
            raise self._damaged(group, "it is missing")
        return found["attributes"]

    def write_attributes(self, group: str, attributes: Mapping[str, Any]) -> None:
        self.header()
        write_group(self.url, group, attributes)

    def create(self, path: str, shape: Sequence[int], dtype: Any, dimensions: Sequence[str], chunk_rows: int) -> None:
        """Declare an array that is chunked by rows. Chunks that are already there stay."""
        self.header()
        kind = "T" if dtype is str else np.dtype(dtype).kind
        with suppress(ContainsArrayError):
            zarr.create_array(
                _zarr_store(self.url),
                name=path,
                shape=tuple(shape),
                chunks=tuple(max(1, size) for size in (min(chunk_rows, shape[0]), *shape[1:])),
                dtype=dtype,
                fill_value={"f": np.nan, "i": -1, "b": False, "T": ""}[kind],
                compressors=[BloscCodec(cname="lz4", clevel=3, shuffle="shuffle"), Crc32cCodec()],
                dimension_names=tuple(dimensions),
            )

    def array(self, path: str) -> zarr.Array:
        try:
            return _open_array(self, path)
        except (FileNotFoundError, json.JSONDecodeError) as error:
            raise self._damaged(path, str(error)) from None

    def read(self, path: str, rows: Any = slice(None)) -> np.ndarray:
        array = self.array(path)
        try:
            return np.asarray(array[rows])
        except (ValueError, FileNotFoundError) as error:
            self.header()
            raise self._damaged(path, str(error)) from None

    def write_chunk(self, start: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Write one whole chunk of each array. A run that has lost the store leaves nothing of its own in it."""
        self.header()
        targets = {path: self.array(path) for path, values in arrays.items() if values.size}
        for path, target in targets.items():
            target[start : start + len(arrays[path])] = arrays[path]
        try:
            self.header()
        except RunError:
            for path, target in targets.items():
                position = (start // target.chunks[0],) + (0,) * (target.ndim - 1)
                Files(self.url).remove(f"{path}/{target.metadata.encode_chunk_key(position)}")
            raise

    def put(self, path: str, values: np.ndarray, *dimensions: str) -> None:
        """Write a small array whole."""
        name = path.rpartition("/")[2]
        dimensions = dimensions or tuple(f"{name}_{axis}" for axis in range(values.ndim))
        self.create(path, values.shape, str if values.dtype.kind in "OT" else values.dtype, dimensions, len(values))
        self.write_chunk(0, {path: values})

    def _damaged(self, path: str, detail: str) -> RunError:
        return RunError(
            f'"{path}" in {self.url} is damaged ({detail}). Restore it from a copy, or run again with --overwrite.'
        )


class _EveryChunk(WrapperStore[Any]):
    """Zarr reads a missing chunk as fill values. We write every chunk, so a missing one is a fault."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None and "/c/" in key:
            raise FileNotFoundError(f"chunk {key} is missing")
        return value


def _zarr_store(url: str) -> Any:
    if "://" in url:
        return FsspecStore.from_url(url, storage_options={"use_listings_cache": False})
    return LocalStore(url)


@lru_cache(maxsize=256)
def _open_array(store: Store, path: str) -> zarr.Array:
    array = zarr.open_array(_EveryChunk(_zarr_store(store.url)), path=path, mode="r+", zarr_format=3)
    return array.with_config({"write_empty_chunks": True})
