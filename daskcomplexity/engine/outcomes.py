"""A task's outcome to JSON for its done marker, and back into the type that its function declares."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import lru_cache, partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np


def to_json(value: Any) -> Any:
    """Named tuples and dataclasses become lists of their fields, and arrays lists."""
    if is_dataclass(value):
        value = [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value


def from_json(value: Any, kind: Any) -> Any:
    """The inverse of `to_json`, for a value of that type."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if kind is np.ndarray:
        return np.array(value)
    if origin in (Union, UnionType):
        others = [part for part in parts if part is not NoneType]
        return value if others[1:] else from_json(value, others[0])
    if origin in (list, Sequence):
        return [from_json(item, parts[0]) for item in value]
    if origin is tuple:
        return tuple(map(from_json, value, parts[:1] * len(value) if Ellipsis in parts else parts))
    if origin is dict:
        return {key: from_json(item, parts[1]) for key, item in value.items()}
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        return kind(*map(from_json, value, _hints(kind).values()))
    return value


def return_type(function: Callable[..., Any]) -> Any:
    while isinstance(function, partial):
        function = function.func
    return getattr(function, "__annotations__", {}).get("return", Any)


_hints = lru_cache(maxsize=64)(get_type_hints)
