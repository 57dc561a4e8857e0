"""From a part's batches to pieces in the working area, with a profile of each column."""

import io
import json
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.step import Task
from ..errors import InputError
from ..settings import Reading
from . import exact, groups, profiles, set_cells, sparse_vectors, values, vectors
from .evidence import Sighting, sighting
from .given_types import type_traits
from .profiles import Integers, Profile
from .readers.mixed import mixed_columns
from .readers.source import Part
from .readers.spread import FilePart

LABEL, GROUP, TIME = "label", "group", "time"
AS_GIVEN = "-given"
"""Numbers are parsed once. A column that may be needed as it was given waits in a second piece, with this suffix.

That is text which may prove nominal, and numbers with more digits than float64 holds. The first piece's metadata lists
these columns.
"""
VERBATIM = " verbatim"
"""After a column's name in that second piece: its text, where tidying them as levels has changed some."""


class Wanted(NamedTuple):
    """The columns to take from one source. In a piece they are named f0, f1, …, c0, c1, …, label, group and time."""

    features: list[str]
    nominal: set[str]
    carried: list[str]
    label: str | None
    untyped: bool
    reading: Reading
    group: str | None = None
    old_rounding: bool = False
    """The rows are scored against a store of an old format, and must be rounded as its rows were."""
    time: str | None = None
    label_columns: Sequence[str] = ()
    """Columns that together are the label, which then names no column itself."""

    @property
    def columns(self) -> list[str]:
        labels: Sequence[str | None] = self.label_columns or (self.label,)
        names = dict.fromkeys([*self.features, *self.carried, *labels, self.group, self.time])
        return [name for name in names if name is not None]


class WrittenPart(NamedTuple):
    piece_rows: list[int]
    profiles: dict[str, Profile]
    rows_by_file: dict[str, int]


def write_part(task: Task, wanted: Wanted, part: Part) -> WrittenPart:
    jobs = [(f"f{k}", _feature, name) for k, name in enumerate(wanted.features)]
    jobs += [(f"c{k}", _carried, name) for k, name in enumerate(wanted.carried)]
    jobs += [] if wanted.label is None else [(LABEL, _label, wanted.label)]
    jobs += [] if wanted.group is None else [(GROUP, _group, wanted.group)]
    jobs += [] if wanted.time is None else [(TIME, _feature, wanted.time)]
    sizes: list[int] = []
    totals = {key: Profile() for key, _, _ in jobs}
    rows_by_file: Counter[str] = Counter()
    for batch in part(wanted.columns, rows_by_file) if isinstance(part, FilePart) else part(wanted.columns):
        if not len(batch):
            continue
        arrays, piece, as_given = dict(zip(batch.column_names, batch.columns)), {}, {}
        mixed = mixed_columns(batch.schema)
        for key, convert, name in jobs:
            if key == LABEL and wanted.label_columns:
                column = set_cells.columns_as_lists(batch, wanted.label_columns, wanted.reading, wanted.untyped)
            else:
                column = arrays[name].chunk(0) if arrays[name].num_chunks == 1 else arrays[name].combine_chunks()
            if key == LABEL and (blank := set_cells.blank_cells(column)) is not None:
                piece[set_cells.BLANK] = blank
            profile = Profile(len(batch), traits=[profiles.MIXED] if name in mixed else [], most_distinct=len(batch))
            piece[key] = convert(column, name, wanted, profile)
            if key not in (GROUP, TIME) and not (key == LABEL and wanted.label_columns):
                profile.traits += type_traits(column, piece[key], wanted.untyped)
            totals[key].add(profile)
            if pa.types.is_floating(piece[key].type) and (wanted.untyped or profiles.DROPS_DIGITS in profile.traits):
                as_given[key] = column
            elif wanted.untyped and key[0] == "f" and (verbatim := _verbatim(column, piece[key])) is not None:
                as_given[key + VERBATIM] = verbatim
        write_piece(task, f"{task.name}-{len(sizes)}", piece, {AS_GIVEN: json.dumps(list(as_given))})
        if as_given:
            write_piece(task, f"{task.name}-{len(sizes)}{AS_GIVEN}", as_given, {})
        sizes.append(len(batch))
    pa.default_memory_pool().release_unused()
    return WrittenPart(sizes, totals, rows_by_file)


def _verbatim(given: pa.Array, tidied: pa.Array) -> pa.Array | None:
    """Cells of a text file with their own quotation marks, accents and wide digits. None if they lost none of those."""
    if not pa.types.is_large_string(tidied.type):
        return None
    trimmed = pc.utf8_trim_whitespace(given.cast(pa.large_string()))
    return pc.if_else(tidied.is_null(), None, trimmed) if pc.not_equal(trimmed, tidied).true_count else None


def write_piece(task: Task, name: str, columns: dict[str, pa.Array], metadata: dict[str, str]) -> None:
    # Unlike Arrow's own buffer, this one gives its bytes away without a copy.
    record, sink = pa.record_batch(columns, metadata=metadata), io.BytesIO()
    with pa.ipc.new_stream(sink, record.schema) as writer:
        writer.write_batch(record)
    task.store.work.write(name, [sink.getvalue()])


def _feature(column: pa.Array, name: str, wanted: Wanted, profile: Profile) -> pa.Array:
    """The column as it is kept in a piece. Like the functions for other roles below, it fills in `profile`."""
    kind = values.kind_of(column, name)
    if kind == "empty":
        converted = pa.nulls(len(column))
    elif kind == "vector":
        if name in wanted.nominal:
            raise InputError(f'Column "{name}" holds lists, which cannot be categories or text. Give one value a row.')
        if sparse_vectors.holds_sparse(column.type):
            return _sparse_feature(column, wanted, profile)
        lists = vectors.as_lists(column)
        profile.seen = {"typed vector": Sighting(len(column)), **vectors.evidence(column, lists)}
        return lists
    elif name in wanted.nominal or kind == "category":
        converted = values.as_text(column, wanted.reading, wanted.untyped)
        profile.seen = {"category": Sighting(len(column))}
    elif kind == "text":
        converted = _text_feature(column, wanted, profile)
    else:
        converted = _typed_feature(column, kind, wanted, profile)
    _note_variety(converted, profile)
    return converted


def _sparse_feature(column: pa.Array, wanted: Wanted, profile: Profile) -> pa.Array:
    if wanted.reading.na_values:
        sizes = sparse_vectors.sizes_of(column)
        matrix = sparse_vectors.to_matrix(column, sizes.max(initial=1))
        matrix.data = values.without_markers(matrix.data, wanted.reading)
        column = sparse_vectors.from_matrix(matrix, sizes, column.is_null())
    numbers = sparse_vectors.values_of(column).flatten()
    profile.seen = {"typed vector": Sighting(len(column)), **vectors.sparse_evidence(column)}
    profile.traits += [profiles.SPARSE, profiles.FLOAT32 if pa.types.is_float32(numbers.type) else profiles.FLOAT64]
    profile.nonzeros = len(numbers)
    return column


def _typed_feature(column: pa.Array, kind: str, wanted: Wanted, profile: Profile) -> pa.Array:
    numbers = values.without_markers(values.typed_numbers(column, wanted.old_rounding), wanted.reading)
    present = len(numbers) - int(np.isnan(numbers).sum())
    if not present:
        return pa.nulls(len(column))
    profile.seen = {f"typed {kind}": Sighting(present)}
    if (infinite := np.isinf(numbers)).any():
        profile.seen["infinite"] = sighting(infinite, numbers)
    if pa.types.is_float32(column.type):
        profile.traits.append(profiles.FLOAT32)
    _note_digits(column, numbers, profile)
    if kind == "number" and not pa.types.is_temporal(column.type):
        _note_integers(column, numbers, profile)
    return pa.array(numbers)


def _text_feature(column: pa.Array, wanted: Wanted, profile: Profile) -> pa.Array:
    reading = wanted.reading
    numbers = values.only_numbers(column, reading) if wanted.untyped else None
    if numbers is not None:
        numbers = values.without_markers(numbers, reading)
        present = ~np.isnan(numbers)
        if not present.any():
            return values.as_text(column, reading, True)
        profile.seen, cells = {"number": sighting(present, column)}, column
    else:
        text = values.as_text(column, reading, wanted.untyped)
        cells = values.cells(text)
        profile.seen, numbers = values.evidence(cells, reading)
        numbers = values.without_markers(numbers, reading)
        if not wanted.untyped or set(profile.seen) != {"number"}:
            _note_text(cells, numbers, wanted, profile)
            return text
    _note_digits(cells, numbers, profile)
    _note_integers(cells, numbers, profile)
    if profile.integers and _has_leading_zero(cells):
        profile.traits.append(profiles.LEADING_ZERO)
    return pa.array(numbers)


def _note_text(cells: pa.Array, numbers: np.ndarray, wanted: Wanted, profile: Profile) -> None:
    """How the numbers and dates among a column's text are written."""
    if set(profile.seen) - {"word", "other"} and pc.match_substring_regex(cells, r":\d\d\.\d{6}0*[1-9]").true_count:
        profile.traits.append(profiles.DROPS_DIGITS)
    if "number" not in profile.seen:
        return
    _note_digits(cells, numbers, profile)
    if wanted.untyped:
        return
    finite = np.isfinite(numbers)
    written = cells.filter(finite)
    holds = {
        profiles.FRACTION: pc.match_substring_regex(written, "[.,]|[eE][-+]").true_count,
        profiles.LEADING_ZERO: _has_leading_zero(written),
        profiles.OVER_FIFTY: (np.abs(numbers[finite]) > 50).any(),
    }
    profile.traits += [trait for trait, found in holds.items() if found]
    profile.traits += [f"{profiles.LENGTH}{length}" for length in pc.unique(pc.binary_length(written)).to_pylist()]


def _has_leading_zero(text: pa.Array) -> bool:
    return bool(pc.match_substring_regex(text.filter(pc.starts_with(text, "0")), r"^0\d").true_count)


def _note_digits(given: pa.Array, numbers: np.ndarray, profile: Profile) -> None:
    if exact.dropped_digits(given, numbers).any():
        profile.traits.append(profiles.DROPS_DIGITS)


def _note_integers(given: pa.Array, numbers: np.ndarray, profile: Profile) -> None:
    if (whole := exact.integers(given, numbers)) is not None:
        profile.integers = Integers.of(whole)


def _note_variety(converted: pa.Array, profile: Profile) -> None:
    if pa.types.is_floating(converted.type):
        numbers = converted.to_numpy()
        profile.gaps = int(np.isnan(numbers).sum())
        is_constant = numbers[0] == numbers[-1] and (numbers == numbers[0]).all()
    else:
        distinct = pa.array([None], pa.string()) if pa.types.is_null(converted.type) else pc.unique(converted)
        profile.most_distinct, profile.gaps, is_constant = len(distinct), converted.null_count, len(distinct) == 1
        if values.has_phrases(values.plain(distinct)):
            profile.traits.append(profiles.PHRASES)
    profile.constant = str(converted[0].as_py())[:100] if is_constant else None


def _label(column: pa.Array, name: str, wanted: Wanted, profile: Profile) -> pa.Array:
    if pa.types.is_nested(column.type):
        return set_cells.joined_lists(column, wanted.reading, profile)
    if pa.types.is_duration(column.type):
        # Its ticks would mean something else in a table with another unit.
        column = pa.array(values.typed_numbers(column), from_pandas=True)
    if set_cells.may_list(column):
        profile.traits.append(set_cells.MAY_LIST)
    kind = values.kind_of(column.dictionary if pa.types.is_dictionary(column.type) else column, name)
    if pa.types.is_dictionary(column.type) and pa.types.is_floating(column.type.value_type):
        kind = "number" if (values.typed_numbers(column.dictionary) % 1 == 0).all() else "text"
    profile.seen = {} if kind == "empty" else {kind: Sighting(len(column))}
    text = values.as_text(column, wanted.reading, wanted.untyped)
    spelled = text.dictionary if pa.types.is_dictionary(text.type) else pc.unique(text)
    if kind in ("number", "text") and pc.match_substring_regex(spelled, r"^\PL*[\d.,]([eE][-+]?)?\d").true_count:
        profile.traits.append(profiles.SEVERAL_DIGITS)
    return text


def _group(column: pa.Array, name: str, wanted: Wanted, profile: Profile) -> pa.Array:
    return groups.hashes(column, wanted.reading, wanted.untyped)


def _carried(column: pa.Array, name: str, wanted: Wanted, profile: Profile) -> pa.Array:
    """An id keeps its type where every value survives the round trip, and is text otherwise: 007 stays 007."""
    column, kind = values.plain(column), "text"
    if wanted.untyped:
        column = pc.utf8_trim_whitespace(column)
    if pa.types.is_timestamp(column.type):
        kind = f"timestamp {column.type.unit} {column.type.tz or ''}".strip()
    elif pa.types.is_floating(column.type):
        kind = "float"
        _note_integers(column, values.typed_numbers(column), profile)
    elif (wanted.untyped or pa.types.is_integer(column.type)) and not column.null_count:
        try:
            whole = column.cast(pa.int64())
            profile.integers = Integers.of(whole.to_numpy())
            kind = "integer" if whole.cast(column.type).equals(column) else "text"
        except pa.ArrowInvalid:
            kind = "text"
    profile.seen = {kind: Sighting(len(column))}
    return values.printable(column)
