"""Named tuples of arrays to and from named arrays, and many such arrays to and from a few in the store."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ..storage.old_formats import updated_learner
from ..storage.sparse import csr_of
from ..storage.store import Store

Index = dict[str, tuple[str, int, list[int]]]
"""For each array: its type, where it starts among all values of that type, and its shape."""

# Ends the name of an array that is stored as the differences between its values.
_DIFFERENCES = ":differences"
_SPARSE_PARTS = ("data", "indices", "indptr", "columns")


def flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    """Nested fields are named by their paths, such as "forest.trees.child"."""
    if value is None:
        return {}
    if isinstance(value, sparse.csr_array):
        parts = value.data, value.indices, value.indptr, np.array(value.shape[1])
        return {f"{name}.{part}": array for part, array in zip(_SPARSE_PARTS, parts)}
    if not hasattr(value, "_fields"):
        return {name: np.asarray(value)}
    return {
        path: array
        for field, member in zip(value._fields, value)
        for path, array in flatten(member, f"{name}.{field}").items()
    }


def unflatten(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    if kind in (sparse.csr_array, sparse.csr_array | None):
        if f"{name}.data" not in arrays:
            return None
        data, indices, indptr, columns = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        return csr_of(data, indices, indptr, int(columns))
    if not hasattr(kind, "_fields"):
        return arrays[name]
    return kind(*(unflatten(member, arrays, f"{name}.{field}") for field, member in kind.__annotations__.items()))


def put_packed(store: Store, group: str, arrays: Mapping[str, np.ndarray]) -> Index:
    """Write one array for each type, named after it."""
    stored = dict(_as_stored(name, array) for name, array in arrays.items())
    index: Index = {}
    for dtype in sorted({array.dtype.name for array in stored.values()}):
        of_type = {name: array for name, array in stored.items() if array.dtype.name == dtype}
        starts = np.cumsum([0] + [array.size for array in of_type.values()]).tolist()
        index |= {name: (dtype, start, list(array.shape)) for (name, array), start in zip(of_type.items(), starts)}
        store.put(f"{group}/{dtype}", np.concatenate([array.ravel() for array in of_type.values()]))
    return index


def read_packed(store: Store, group: str, index: Index) -> dict[str, np.ndarray]:
    values = {dtype: store.read(f"{group}/{dtype}") for dtype in {dtype for dtype, _, _ in index.values()}}
    arrays = {}
    for name, (dtype, start, shape) in index.items():
        array = values[dtype][start : start + int(np.prod(shape))].reshape(shape)
        arrays[name.removesuffix(_DIFFERENCES)] = array.cumsum(dtype=dtype) if name.endswith(_DIFFERENCES) else array
    return updated_learner(arrays)


def _as_stored(name: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """Rising integers, such as the children in a tree, compress far better as differences."""
    if array.ndim == 1 and array.dtype.kind == "i" and (array[1:] >= array[:-1]).all():
        return name + _DIFFERENCES, np.diff(array, prepend=array.dtype.type(0))
    return name, array
