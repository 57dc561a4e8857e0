"""Zarr 3 arrays as we write them: chunked by rows, compressed with Blosc, and checked with CRC32C.

The chunks go through `Files`, as everything else does. Zarr's own local store needs hard links, which gcsfuse and SMB
lack, and it reads a missing chunk as fill values.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc

_TEXT = np.dtypes.StringDType()
_FILL = {"f": "NaN", "i": -1, "u": 0, "b": False, "T": ""}


class ArrayFormat(NamedTuple):
    """An array's shape and type, and the rows in each of its chunks."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunk_rows: int

    @classmethod
    def of(cls, shape: Sequence[int], dtype: Any, chunk_rows: int) -> "ArrayFormat":
        sizes = tuple(map(int, shape))
        return cls(sizes, _TEXT if dtype is str else np.dtype(dtype), max(1, min(chunk_rows, sizes[0])))

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> "ArrayFormat":
        dtype = str if metadata["data_type"] == "string" else metadata["data_type"]
        return cls.of(metadata["shape"], dtype, metadata["chunk_grid"]["configuration"]["chunk_shape"][0])

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        return self.chunk_rows, *(max(1, size) for size in self.shape[1:])

    def metadata(self, dimensions: Sequence[str]) -> dict[str, Any]:
        """The array's zarr.json."""
        text = self.dtype == _TEXT
        packing = {"cname": "lz4", "clevel": 3, "shuffle": "shuffle", "blocksize": 0}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": "string" if text else self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.chunk_shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "fill_value": _FILL[self.dtype.kind],
            "codecs": [
                {"name": "vlen-utf8", "configuration": {}}
                if text
                else {"name": "bytes", "configuration": {"endian": "little"}},
                {"name": "blosc", "configuration": {"typesize": 1 if text else self.dtype.itemsize, **packing}},
                {"name": "crc32c"},
            ],
            "attributes": {},
            "dimension_names": tuple(dimensions),
        }

    def key(self, chunk: int) -> str:
        return f"c/{chunk}" + "/0" * (len(self.shape) - 1)

    def chunks_of(self, rows: slice) -> range:
        start, stop, _ = rows.indices(self.shape[0])
        if start >= stop or 0 in self.shape:
            return range(0)
        return range(start // self.chunk_rows, -(-stop // self.chunk_rows))

    def rows_from(self, chunks: Sequence[np.ndarray], rows: slice) -> np.ndarray:
        """Those rows, given the decoded chunks that `chunks_of` names."""
        start, stop, _ = rows.indices(self.shape[0])
        if not chunks:
            return np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        first = start % self.chunk_rows
        return (np.concatenate(chunks) if chunks[1:] else chunks[0])[first : first + stop - start]

    def encode(self, values: np.ndarray) -> bytes:
        """One chunk. The last one is padded to the full size, as Zarr wants."""
        text = self.dtype == _TEXT
        whole = np.ascontiguousarray(values, object if text else self.dtype)
        if len(whole) < self.chunk_rows:
            fill = np.nan if self.dtype.kind == "f" else _FILL[self.dtype.kind]
            whole = np.concatenate([whole, np.full((self.chunk_rows - len(whole), *self.shape[1:]), fill, whole.dtype)])
        packed = blosc.compress(VLenUTF8().encode(whole) if text else whole, b"lz4", 3, blosc.SHUFFLE)
        return packed + _checksum(packed)

    def decode(self, stored: bytes) -> np.ndarray:
        packed = stored[:-4]
        if not packed or _checksum(packed) != stored[-4:]:
            raise ValueError("a chunk's checksum does not match")
        if self.dtype == _TEXT:
            return VLenUTF8().decode(blosc.decompress(packed)).astype(_TEXT).reshape(self.chunk_shape)
        values = np.empty(self.chunk_shape, self.dtype)
        blosc.decompress(packed, values)
        return values


def _checksum(packed: bytes) -> bytes:
    return google_crc32c.value(packed).to_bytes(4, "little")
