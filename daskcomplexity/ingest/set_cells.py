"""How a set of labels stands in a piece, and the items that each cell holds.

A piece holds a label as text. So a list, or a row's cells in several columns, is joined into text with control
characters, and can be counted and encoded once for each distinct spelling.
"""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ..errors import InputError
from ..settings import Reading
from . import values
from .evidence import Sighting
from .profiles import Profile

LIST, LIST_OF_NUMBERS, LIST_OF_TEXT = "list", "list of numbers", "list of text"
"""The sorts of value in the profile of a label that holds lists."""
MAY_LIST = "may list"
"""The trait of a label in whose text something could stand between two labels."""
BLANK = "blank label"
"""A piece's column that flags blank text, which in text such as Action|Comedy is the empty set."""

_START, _BETWEEN = "\x1e", "\x1f"
_PRINTED = re.compile(r"(?s)\[(.*)\]|\{(.*)\}|\((.*)\)|frozenset\(\{(.*)\}\)|(?:frozen)?set\(()\)")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
_TEXT = pa.large_string()


class Form(NamedTuple):
    """How the sets are written."""

    cells: str
    """"lists", "printed" for lists as text, "delimited", or "columns"."""
    separator: str = ""
    by_position: bool = False
    """Item k says whether the row has label k, as in [0, 1, 1]. Otherwise the items are the labels."""


def as_column_of_lists(y: Any) -> Any:
    """A y that is a sparse matrix or a list of sets, as one column. Any other is left as it is."""
    if sparse.issparse(y) and y.shape[-1] > 1 and y.ndim == 2:
        rows = sparse.csr_array(y, copy=True)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        if (rows.data != 1).any():
            raise InputError("y is a sparse matrix with values other than 0 and 1. Give a 1 for each label of a row.")
        return pa.LargeListArray.from_arrays(rows.indptr.astype(np.int64), rows.indices.astype(np.int64))
    is_nested = isinstance(y, list | tuple) and y and all(isinstance(row, list | tuple) for row in y)
    # NumPy would make columns of equally long lists. That suits flags, and single labels in brackets.
    if is_nested and max(map(len, y)) > 1 and not all(item in (0, 1, None) for row in y for item in row):
        return {"label": y}
    return y


def _sort_of(lists: pa.Array) -> str:
    kind = lists.type.value_type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_null(kind):
        return LIST
    return LIST_OF_NUMBERS if pa.types.is_integer(kind) or pa.types.is_floating(kind) else LIST_OF_TEXT


def joined_lists(lists: pa.Array, reading: Reading, profile: Profile) -> pa.Array:
    """Text that is null for a missing list, and not for an empty one. It fills in `profile`."""
    if not hasattr(lists.type, "value_type") or pa.types.is_nested(lists.type.value_type):
        raise InputError(
            "The label holds a record or nested lists in each row. Give a class, or a flat list of labels."
        )
    profile.seen = {_sort_of(lists): Sighting(len(lists))}
    items = _spelled(pc.list_flatten(lists), reading, False)
    offsets = np.r_[0, np.cumsum(pc.list_value_length(lists).fill_null(0).to_numpy())]
    text = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null()), _scalar(_BETWEEN))
    return pc.binary_join_element_wise(_scalar(_START), text, _scalar(""))


def columns_as_lists(batch: pa.Table, names: Sequence[str], reading: Reading, untyped: bool) -> pa.Array:
    """Each row's cells in these columns as one list, with "" for a missing one."""
    columns = [batch[name] for name in names]
    for name, column in zip(names, columns):
        if pa.types.is_nested(column.type):
            raise InputError(f'The label column "{name}" holds lists. Give it alone as the label.')
    cells = pa.concat_arrays([_spelled(column.combine_chunks(), reading, untyped) for column in columns])
    by_row = np.arange(len(cells)).reshape(len(columns), -1).T.ravel()
    return pa.FixedSizeListArray.from_arrays(cells.take(by_row), len(columns))


def _is_text(column: pa.Array) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def blank_cells(column: pa.Array) -> pa.Array | None:
    """None where there are none."""
    if not _is_text(column):
        return None
    blank = pc.equal(pc.utf8_trim_whitespace(values.plain(column).cast(_TEXT)), "").fill_null(False)
    return blank if blank.true_count else None


def may_list(text: pa.Array) -> bool:
    if not _is_text(text):
        return False
    spellings = text.dictionary.cast(_TEXT) if pa.types.is_dictionary(text.type) else pc.unique(text.cast(_TEXT))
    spellings = pc.utf8_trim_whitespace(spellings)
    return bool(pc.match_substring_regex(spellings, r"[|;,/+\[{(\s]").true_count)


def items_of(spellings: pa.Array, form: Form) -> pa.Array:
    """A list of trimmed text for each spelling. An item that is "" stands for nothing."""
    spellings = spellings.cast(_TEXT)
    if form.cells == "printed":
        parsed = [printed_items(spelling) for spelling in spellings.to_pylist()]
        whole = [[spelling] if items is None else items for spelling, items in zip(spellings.to_pylist(), parsed)]
        return pa.array(whole, pa.list_(_TEXT))
    if form.cells == "delimited":
        lists = pc.split_pattern(spellings, form.separator or _BETWEEN)
    else:
        lists = pc.split_pattern(pc.utf8_ltrim(spellings, _START), _BETWEEN)
    return pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim_whitespace(lists.flatten()))


def printed_items(text: str) -> list[str] | None:
    """The items of a list, tuple or set as Python, NumPy, JSON or a database prints it. None for any other text."""
    if not (found := _PRINTED.fullmatch(text.strip())):
        return None
    inside = next(group for group in found.groups() if group is not None).strip()
    quoted = _QUOTED.findall(inside)
    if quoted and not re.sub(r"np\.\w+|None|null|nan|[\s,()]", "", _QUOTED.sub("", inside)):
        return [_unquoted(item).strip() for item in quoted]
    inside = _NUMPY_SCALAR.sub(r"\1", inside)
    # NumPy prints no commas. A single label of several words has none either.
    is_array = "," not in inside and re.fullmatch(r"(?:[-+.\d\s]|True|False)+", inside)
    return [item.strip().strip('"') for item in (inside.split() if is_array else inside.split(",")) if item.strip()]


def _unquoted(item: str) -> str:
    if "\\" in item:
        with suppress(ValueError, SyntaxError):
            return json.loads(item) if item.startswith('"') else ast.literal_eval(item)
    return item[1:-1]


def _spelled(column: pa.Array, reading: Reading, untyped: bool) -> pa.Array:
    text = values.as_text(values.printable(values.plain(column)), reading, untyped)
    return values.plain(text).cast(_TEXT).fill_null("")


def _scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, _TEXT)
