"""The lasting format, which docs/reference/store.md describes: Zarr arrays, and JSON in the attributes of groups."""

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..errors import InputError, RunError
from . import old_formats
from .chunks import ArrayFormat
from .files import Files, MovingFiles
from .work import WorkArea

FORMAT = 3
ATTRIBUTE = "daskcomplexity"
REPLACEMENTS = "replacement"


class DamagedStore(RunError):
    def __init__(self, url: str, path: str, detail: str) -> None:
        super().__init__(url, path, detail)
        self.url, self.path, self.detail = url, path, detail

    def __str__(self) -> str:
        return (
            f'"{self.path}" in {self.url} is damaged ({self.detail}). Restore it from a copy, or run again with '
            "--overwrite."
        )


def replacement_url(url: str, run: str) -> str:
    """Where a run is written while another is still in the output."""
    return f"{url}/{REPLACEMENTS}/{run}"


def read_header(url: str) -> dict[str, Any] | None:
    """The store's own attributes, or None where there is no store of ours."""
    try:
        header = Files(url).read_json("zarr.json")["attributes"][ATTRIBUTE]
    except (TypeError, KeyError, ValueError):
        return None
    if header["format"] > FORMAT:
        raise InputError(f"{url} has store format {header['format']}, newer than {FORMAT}. Upgrade daskcomplexity.")
    return header if header["format"] == FORMAT else old_formats.updated_header(header)


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, allow_nan=False).encode()


def write_group(url: str, path: str, attributes: Mapping[str, Any]) -> None:
    Files(url).write(f"{path}/zarr.json".lstrip("/"), group_metadata(attributes))


def write_header(url: str, header: Mapping[str, Any]) -> None:
    write_group(url, "", {ATTRIBUTE: header})


@dataclass(frozen=True)
class Store:
    """A store as one run sees it.

    `run` names the run that owns the store. `visit` is new each time that a store is opened, so what a worker has
    cached for a Store can never be served after the store was replaced.
    """

    url: str
    run: str
    visit: str = ""
    moving: bool = False
    """Whether the run had replaced another, and was still being copied to the top, when the store was opened."""

    @classmethod
    def visiting(cls, url: str, header: Mapping[str, Any]) -> "Store":
        return cls(url, header["run"], uuid.uuid4().hex, moving="moving" in header)

    @property
    def work(self) -> WorkArea:
        return WorkArea(self.url, self.run)

    @cached_property
    def files(self) -> Files:
        return MovingFiles(replacement_url(self.url, self.run), self.url) if self.moving else Files(self.url)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "files"}

    def header(self) -> dict[str, Any]:
        """The root attribute. It also serves as the check that the store still holds all of this run."""
        header = read_header(self.url)
        if header is None:
            raise RunError(
                f"{self.url} was removed, or this host cannot see it. For a store on the client's disk, compute with "
                'scheduler="threads".'
            )
        if self.run not in (header["run"], *header.get("extends", ())):
            raise RunError(f"{self.url} was taken over by a run with other input or settings.")
        return header

    def attributes(self, group: str) -> dict[str, Any]:
        found = self.files.read_json(f"{group}/zarr.json")
        if found is None:
            raise self._damaged(group, "it is missing")
        return found["attributes"]

    def write_attributes(self, group: str, attributes: Mapping[str, Any]) -> None:
        self.header()
        write_group(self.url, group, attributes)

    def create(self, path: str, shape: Sequence[int], dtype: Any, dimensions: Sequence[str], chunk_rows: int) -> None:
        """Declare an array that is chunked by rows. Chunks that are already there stay."""
        self.create_all({path: (ArrayFormat.of(shape, dtype, chunk_rows), dimensions)})

    def create_all(self, arrays: Mapping[str, tuple[ArrayFormat, Sequence[str]]]) -> None:
        """Declare several arrays, each with the names of its dimensions."""
        self.header()
        self.files.write_all({f"{path}/zarr.json": _array_metadata(*array) for path, array in arrays.items()})

    def array(self, path: str) -> ArrayFormat:
        return self._formats([path])[path]

    def _formats(self, paths: Sequence[str]) -> dict[str, ArrayFormat]:
        known = _known_formats(self)
        new = [path for path in paths if path not in known]
        for path, metadata in zip(new, self.files.read_all([f"{path}/zarr.json" for path in new])):
            if metadata is None:
                raise self._damaged(path, "it is missing")
            try:
                known[path] = ArrayFormat.from_metadata(json.loads(metadata))
            except (KeyError, json.JSONDecodeError) as error:
                raise self._damaged(path, str(error)) from None
        return {path: known[path] for path in paths}

    def read(self, path: str, rows: slice = slice(None)) -> np.ndarray:
        """A run of an array's rows."""
        return self.read_all([path], rows)[path]

    def read_all(self, paths: Sequence[str], rows: slice = slice(None)) -> dict[str, np.ndarray]:
        """The same rows of several arrays, with the requests side by side."""
        formats, values = self._formats(paths), {}
        chunks = {path: array.chunks_of(rows) for path, array in formats.items()}
        keys = [f"{path}/{array.key(chunk)}" for path, array in formats.items() for chunk in chunks[path]]
        stored = iter(self.files.read_all(keys))
        for path, array in formats.items():
            parts = [self._decoded(path, array, next(stored)) for _ in chunks[path]]
            values[path] = array.rows_from(parts, rows)
        return values

    def _decoded(self, path: str, array: ArrayFormat, chunk: bytes | None) -> np.ndarray:
        """We write every chunk, so a missing one is a fault."""
        if chunk is None:
            raise self._damaged(path, "a chunk is missing")
        try:
            return array.decode(chunk)
        except ValueError as error:
            raise self._damaged(path, str(error)) from None

    def _damaged(self, path: str, detail: str) -> DamagedStore:
        """Unless the whole store is gone or was taken over, which `header` raises."""
        self.header()
        return DamagedStore(self.url, path, detail)

    def write_chunk(self, start: int, arrays: Mapping[str, np.ndarray]) -> None:
        """Write the whole chunk of each array that begins at row `start`."""
        formats = self._formats([path for path, values in arrays.items() if values.size])
        self._write(
            {
                f"{path}/{array.key(start // array.chunk_rows)}": array.encode(arrays[path])
                for path, array in formats.items()
            }
        )

    def put(self, path: str, values: np.ndarray, *dimensions: str) -> None:
        """Write a small array whole."""
        self._write(_whole_array(path, values, dimensions))

    def put_group(self, group: str, attributes: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Write a group with its small arrays, and any groups above it that have no attributes."""
        objects = {f"{group}/zarr.json": group_metadata(attributes)}
        if "/" in group:
            objects[f"{group.partition('/')[0]}/zarr.json"] = group_metadata({})
        for name, values in arrays.items():
            objects |= _whole_array(f"{group}/{name}", values, ())
        self._write(objects)

    def _write(self, objects: Mapping[str, bytes]) -> None:
        """A run that has lost the store leaves nothing of its own in it."""
        self.header()
        self.files.write_all(objects)
        try:
            self.header()
        except RunError:
            for key in objects:
                self.files.remove(key)
            raise


def _array_metadata(array: ArrayFormat, dimensions: Sequence[str]) -> bytes:
    return json.dumps(array.metadata(dimensions)).encode()


def _whole_array(path: str, values: np.ndarray, dimensions: Sequence[str]) -> dict[str, bytes]:
    array = ArrayFormat.of(values.shape, str if values.dtype.kind in "OT" else values.dtype, len(values))
    dimensions = dimensions or [f"{path.rpartition('/')[2]}_{axis}" for axis in range(values.ndim)]
    objects = {f"{path}/zarr.json": _array_metadata(array, dimensions)}
    return objects | ({f"{path}/{array.key(0)}": array.encode(values)} if values.size else {})


@lru_cache(maxsize=16)
def _known_formats(store: Store) -> dict[str, ArrayFormat]:
    return {}
