"""Named tuples of arrays to and from named arrays, and many such arrays to and from a few in the store."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..storage.store import Store

Index = dict[str, tuple[str, int, list[int]]]
"""For each array: its type, where it starts among all values of that type, and its shape."""


def flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    """Nested fields are named by their paths, such as "forest.trees.child"."""
    if not hasattr(value, "_fields"):
        return {name: np.asarray(value)}
    return {
        path: array
        for field, own in zip(value._fields, value)
        for path, array in flatten(own, f"{name}.{field}").items()
    }


def unflatten(kind: Any, arrays: Mapping[str, np.ndarray], name: str) -> Any:
    if not hasattr(kind, "_fields"):
        return arrays[name]
    return kind(*(unflatten(own, arrays, f"{name}.{field}") for field, own in kind.__annotations__.items()))


def put_packed(store: Store, group: str, arrays: Mapping[str, np.ndarray]) -> Index:
    """Write one array for each type, named after it."""
    index: Index = {}
    for dtype in sorted({array.dtype.name for array in arrays.values()}):
        own = {name: array for name, array in arrays.items() if array.dtype.name == dtype}
        starts = np.cumsum([0] + [array.size for array in own.values()]).tolist()
        index |= {name: (dtype, start, list(array.shape)) for (name, array), start in zip(own.items(), starts)}
        store.put(f"{group}/{dtype}", np.concatenate([array.ravel() for array in own.values()]))
    return index


def read_packed(store: Store, group: str, index: Index) -> dict[str, np.ndarray]:
    values = {dtype: store.read(f"{group}/{dtype}") for dtype in {dtype for dtype, _, _ in index.values()}}
    return {
        name: values[dtype][start : start + int(np.prod(shape))].reshape(shape)
        for name, (dtype, start, shape) in index.items()
    }
