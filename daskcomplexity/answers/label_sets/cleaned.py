"""The sets of a cleaned table, written as the input wrote them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.label_sets import unpacked
from ...storage.target import load_given_target
from ...storage.view import StoredRun
from ..names import free_name
from .frames import arrow_lists


def set_columns(
    stored: StoredRun, span: slice, members: np.ndarray, known: np.ndarray, taken: dict[str, Any]
) -> dict[str, pa.Array]:
    """A column for each label, or one for them all. A row that is not `known` has no set."""
    target, written = stored.target, stored.target.written
    if written["cells"] == "columns":
        missing = np.broadcast_to(~known[:, None], members.shape)
        if blanks := load_given_target(stored.store).blanks:
            # A row that lacks only some of its cells keeps the others.
            missing = missing & unpacked(stored.read(blanks, span), len(written["columns"]))
        columns = {}
        for place, (name, (label, yes, no)) in enumerate(zip(written["columns"], written["flags"])):
            has = members[:, target.labels.index(label)].astype(np.int8)
            columns[free_name(name, "target", taken)] = _flags(yes, no).take(pa.array(has, mask=missing[:, place]))
        return columns
    if written["by_position"]:
        offsets = np.arange(len(members) + 1, dtype=np.int32) * members.shape[1]
        lists = pa.ListArray.from_arrays(offsets, members.ravel().astype(np.int64), mask=pa.array(~known))
    else:
        lists = arrow_lists(target, members, known)
    if written["cells"] != "lists":
        separator = written["separator"] or "|"
        text = str if written["cells"] == "printed" else lambda found: separator.join(map(str, found))
        lists = pa.array([None if found is None else text(found) for found in lists.to_pylist()], pa.string())
    return {free_name(target.name, "target", taken): lists}


def _flags(yes: list[str], no: list[str]) -> pa.Array:
    """A column's values for "lacks" and "has", in their commonest spellings and in the type that those suggest."""
    seen = [spellings[0] if spellings else None for spellings in (no, yes)]
    if all(spelling is None or spelling.casefold() in ("true", "false") for spelling in seen):
        return pa.array([False, True])
    lacks, has = "0" if seen[0] is None else seen[0], seen[1] or "1"
    if all(re.fullmatch(r"-?\d{1,9}(\.0*)?|", spelling) for spelling in (lacks, has)):
        return pa.array([int(float(spelling)) if spelling else None for spelling in (lacks, has)], pa.int64())
    return pa.array([lacks or None, has], pa.string())
