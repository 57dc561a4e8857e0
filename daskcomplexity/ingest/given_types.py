"""The type that each column had in the input, so that a cleaned table can have it again."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import values
from .profiles import Profile

TEXT = "string"
_TYPE, _CATEGORIES, _GAPS = "type ", "categories ", "gaps"
# Numbers whose spelling says nothing that their value does not, as a leading zero or a twentieth digit would.
_PLAIN_NUMBERS = {"int64": r"^(|0|-?[1-9]\d{0,17})$", "double": r"^(|-?(0|[1-9]\d{0,14})(\.\d{1,17})?)$"}
_MOST_ORDERED = 1_000


def type_traits(given: pa.Array, converted: pa.Array, untyped: bool) -> list[str]:
    """What one batch of a column shows, for its profile. `converted` is the batch as a piece keeps it."""
    gaps = [_GAPS] if given.null_count or (untyped and pc.equal(given, "").true_count) else []
    if untyped:
        return [*gaps, _TYPE + name] if (name := _type_of_text(given, converted)) else gaps
    if pa.types.is_null(given.type):
        return gaps
    if not pa.types.is_dictionary(given.type):
        return [*gaps, _TYPE + str(given.type)]
    traits = [_TYPE + str(given.type.value_type), _CATEGORIES + "null", *gaps]
    if given.type.ordered and len(given.dictionary) <= _MOST_ORDERED:
        traits[1] = _CATEGORIES + json.dumps(values.printable(given.dictionary).cast(pa.string()).to_pylist())
    return traits


def _type_of_text(given: pa.Array, converted: pa.Array) -> str | None:
    if converted.null_count == len(converted):
        return None
    if not pa.types.is_floating(converted.type):
        return next((name for name, form in _PLAIN_NUMBERS.items() if _all_match(converted, form)), TEXT)
    numbers = np.nan_to_num(converted.to_numpy(zero_copy_only=False), posinf=0.5, neginf=0.5)
    if (numbers != np.rint(numbers)).any() or pc.match_substring_regex(given, r"[.,]|\d[eE]").true_count:
        return "double"
    return "int64" if np.abs(numbers).max() < 2**63 else TEXT


def _all_match(text: pa.Array, pattern: str) -> bool:
    """The first cells settle it for most columns of text."""
    return not any(pc.match_substring_regex(cells, pattern).false_count for cells in (text[:32], text))


def described_type(profile: Profile) -> dict[str, Any]:
    """`type` is Arrow's name for it. A column of categories has `categories`: their order, or None without one."""
    types = {trait.removeprefix(_TYPE) for trait in profile.traits if trait.startswith(_TYPE)}
    types = {TEXT if "string" in name and "<" not in name else name for name in types}
    if len(types) > 1:
        # Files of one table may differ, as when one has a gap among its whole numbers.
        are_numbers = all(name.startswith(("int", "uint", "double", "float", "halffloat")) for name in types)
        are_whole = all(name.startswith(("int", "uint")) for name in types)
        are_times = all(name.startswith(("timestamp", "date")) for name in types)
        types = {"int64" if are_whole else "double" if are_numbers else "timestamp[us]" if are_times else TEXT}
    described: dict[str, Any] = {"type": types.pop() if types else TEXT}
    if orders := [trait.removeprefix(_CATEGORIES) for trait in profile.traits if trait.startswith(_CATEGORIES)]:
        described["categories"] = None if orders[1:] else json.loads(orders[0])
    return described | ({"gaps": True} if _GAPS in profile.traits else {})
