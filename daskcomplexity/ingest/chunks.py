"""From pieces to the store's own chunks, once it is known what each column is."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.step import Task
from ..settings import Reading
from ..storage.missing import empty_rows, tagged_nans
from ..storage.store import Store
from ..storage.table import DROPPED_DIGITS, MISSING_LEVEL, Rows, Table, load_levels, load_table
from ..storage.target import NO_LABEL, load_given_target
from . import dates, exact, groups, values, vectors
from .conversion import GROUP, LABEL, TIME
from .features import INFINITIES
from .label_sets.deciding import SetEncoder
from .pieces import Spans, read_as_given, read_spans, read_with_text
from .sparse import write_sparse_chunk
from .texts.storing import write_text_chunk

_RECIPE = "ingest/0-recipe"


class Recipe(NamedTuple):
    """What it takes, beside the table's description, to turn pieces into chunks."""

    features: list[str]
    """The name in a piece of each of the table's features."""
    carried: list[str]
    renamed: list[dict[str, str]]
    """For each nominal column, the level of each spelling that is not a level itself."""
    label_codes: dict[str, int] | None
    """None where the label is written later."""
    old_rounding: bool
    grouping_id: tuple[str, bool] | None = None
    """Where the id is the group: its name in a piece, and whether it was read from untyped text."""
    time: dict[str, Any] | None = None
    """The given time column, described as a feature is."""
    set_encoder: Any = None
    """For sets of labels, their SetEncoder."""

    def save(self, store: Store) -> None:
        store.work.write_json(_RECIPE, self._asdict())


class Vocabulary(NamedTuple):
    spellings: pa.Array
    codes: np.ndarray
    """The code of each spelling, and last that of any other value."""

    @classmethod
    def of(cls, codes: dict[str, int], otherwise: int) -> "Vocabulary":
        return cls(pa.array(list(codes), pa.large_string()), np.array([*codes.values(), otherwise], np.int32))

    def encode(self, text: pa.Array) -> np.ndarray:
        if pa.types.is_dictionary(text.type):
            return np.append(self.encode(text.dictionary), self.codes[-1])[text.indices.fill_null(-1).to_numpy()]
        return self.codes[pc.index_in(text.cast(pa.large_string()), self.spellings).fill_null(-1).to_numpy()]


class Gaps(NamedTuple):
    missing: dict[str, int]
    """The number of missing values in each column that has any."""
    empty_rows: int


def write_chunk(task: Task, reading: Reading, chunk: int, spans: Spans, label_spans: Spans) -> Gaps:
    table, (recipe, levels, classes) = load_table(task.store), _load_recipe(task.store)
    span = table.span(chunk)
    size = span.stop - span.start
    numeric = np.empty((len(table.numeric), size))
    dropped = np.zeros((len(table.exact), size), np.int64)
    nominal = np.empty((len(table.nominal), size), np.int32)
    block = np.empty((size, sum(column["width"] for column in table.vectors)), np.float32)
    coordinates = {column["name"]: place for column, place in zip(table.vectors, table.vector_spans)}
    others: dict[str, list[np.ndarray]] = {}
    sparse_cells: dict[str, list[pa.Array]] = {column["name"]: [] for column in table.sparse if "text" not in column}
    labels, filled = [], 0
    features, carried = list(zip(recipe.features, table.features)), list(zip(recipe.carried, table.carried))
    as_text = [key for key, column in features if column["kind"] == "nominal"]
    as_text += [key for key, column in carried if column["type"] == "text" and key.startswith("f")]
    as_given = [key for key, column in features if column.get("precision") == "exact"]
    texts = {column["name"]: column["text"] for column in table.input_columns if "text" in column}
    as_given += [key for key, column in features if column["name"] in texts]
    as_given += [key for key, column in carried if column["type"] == "integer"]
    for piece, first, count in spans:
        batch = read_with_text(task.store, piece, as_text, reading).slice(first, count)
        given = {
            key: array.slice(first, count) for key, array in read_as_given(task.store, piece, batch, as_given).items()
        }
        arrays = dict(zip(batch.schema.names, batch.columns))
        rows, filled = slice(filled, filled + count), filled + count
        numbers, digits, categories = iter(numeric), iter(dropped), zip(nominal, levels)
        for key, column in features:
            if column["kind"] == "nominal":
                codes, vocabulary = next(categories)
                codes[rows] = vocabulary.encode(arrays[key])
            elif "text" in column:
                continue
            elif "sparse" in column:
                sparse_cells[column["name"]].append(arrays[key])
            elif column["kind"] == "vector":
                is_text = not pa.types.is_nested(arrays[key].type)
                vectors.fill(
                    block[rows, coordinates[column["name"]]],
                    values.printed_vectors(arrays[key]) if is_text else arrays[key],
                )
            else:
                next(numbers)[rows] = parsed = _numbers(arrays[key], column, reading, recipe.old_rounding)
                if column.get("precision") == "exact":
                    next(digits)[rows] = _dropped_digits(given.get(key, arrays[key]), column, parsed)
                if column["name"] in texts:
                    others.setdefault(texts[column["name"]], []).append(_cells(given.get(key, arrays[key]), parsed))
        for key, column in carried:
            others.setdefault(column["array"], []).append(_carried_values(arrays[key], given.get(key), column["type"]))
        if table.group is not None:
            hashed = _group_hashes(arrays, recipe, reading)
            others.setdefault("table/group", []).append(groups.completed(hashed, span.start + rows.start))
        if recipe.time is not None:
            others.setdefault("table/time", []).append(_numbers(arrays[TIME], recipe.time, reading, False))
        if spans == label_spans or recipe.label_codes is None:
            labels.append(_label_codes(batch, classes))
    labels = labels or [_label_codes(batch, classes) for batch in read_spans(task.store, label_spans)]
    for column in table.vectors:
        if "text" in column:
            block[:, coordinates[column["name"]]] = write_text_chunk(task.store, column, chunk)
        elif cells := sparse_cells.get(column["name"]):
            block[:, coordinates[column["name"]]] = write_sparse_chunk(task.store, column, chunk, cells)

    stored = Rows(np.r_[span], numeric.T, nominal.T, block, np.concatenate(labels))
    chunks = {"table/numeric": stored.numeric, "table/nominal": stored.nominal, "table/vectors": block}
    chunks[DROPPED_DIGITS] = dropped.T
    if recipe.label_codes is not None:
        chunks[load_given_target(task.store).array] = stored.label
    if recipe.set_encoder is not None:
        batches = read_spans(task.store, label_spans)
        chunks |= SetEncoder.from_json(recipe.set_encoder).arrays(batches, load_given_target(task.store))
    task.store.write_chunk(span.start, chunks | {path: np.concatenate(parts) for path, parts in others.items()})
    return Gaps(_missing_values(table, stored), int(empty_rows(table, stored).sum()))


@lru_cache(maxsize=1)
def _load_recipe(store: Store) -> tuple[Recipe, list[Vocabulary], Vocabulary]:
    recipe, vocabularies = Recipe(**store.work.read_json(_RECIPE)), []
    for levels, renamed in zip(load_levels(store), recipe.renamed):
        codes = {level: code for code, level in enumerate(levels, 1)}
        codes |= {spelling: codes[level] for spelling, level in renamed.items()}
        vocabularies.append(Vocabulary.of(codes, MISSING_LEVEL))
    return recipe, vocabularies, Vocabulary.of(recipe.label_codes or {}, NO_LABEL)


def _group_hashes(arrays: dict[str, pa.Array], recipe: Recipe, reading: Reading) -> pa.Array:
    if recipe.grouping_id is None:
        return arrays[GROUP]
    key, untyped = recipe.grouping_id
    return groups.hashes(arrays[key], reading, untyped)


def _label_codes(batch: pa.RecordBatch, classes: Vocabulary) -> np.ndarray:
    return classes.encode(batch[LABEL]) if len(classes.spellings) else np.full(len(batch), NO_LABEL, np.int32)


def _is_parsed(array: pa.Array) -> bool:
    return pa.types.is_floating(array.type) or pa.types.is_null(array.type)


def _numbers(array: pa.Array, column: dict[str, Any], reading: Reading, old_rounding: bool) -> np.ndarray:
    """A numeric column as it is stored: finite, or a NaN that is tagged with the word that stood there."""
    if _is_parsed(array):
        numbers = values.typed_numbers(array)
    else:
        array = values.cells(array)
        numbers = values.parse(array, column["kind"], reading, column.get("order"), old_rounding)
        numbers = values.without_markers(numbers, reading)
    finite = np.isfinite(numbers)
    if finite.all():
        return numbers
    codes = np.zeros(len(numbers), np.int32)
    if words := {word: code for code, word in enumerate(column.get("words", ()), 1)}:
        if not _is_parsed(array):
            codes = Vocabulary.of(words, 0).encode(array)
        for word in INFINITIES:
            codes[numbers == float(word)] = words.get(word, 0)
    return np.where(finite, numbers, tagged_nans(codes))


def _dropped_digits(given: pa.Array, column: dict[str, Any], numbers: np.ndarray) -> np.ndarray:
    if values.kind_of(given, column["name"]) in ("text", "category"):
        given = values.cells(given)
        if column["kind"] == "date":
            given = dates.parse(given, column.get("order"))
    return exact.dropped_digits(given, numbers)


def _cells(given: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """A numeric column's cells as text, or "" where the stored number says it all."""
    if _is_parsed(given):
        return np.full(len(given), "", object)
    cells = pc.utf8_trim_whitespace(values.plain(given).cast(pa.large_string()))
    is_marker = pc.and_(pc.is_in(cells, pa.array(values.MARKERS, pa.large_string())), np.isnan(numbers))
    return pc.if_else(is_marker, None, cells).fill_null("").to_numpy(zero_copy_only=False)


def _carried_values(array: pa.Array, given: pa.Array | None, kind: str) -> np.ndarray:
    if kind == "text":
        return array.cast(pa.large_string()).fill_null("").to_numpy(zero_copy_only=False)
    if kind == "float":
        return values.typed_numbers(array)
    if pa.types.is_floating(array.type):
        whole = exact.integers(array if given is None else given, array.to_numpy())
        assert whole is not None
        return whole
    return array.cast(pa.int64()).fill_null(np.iinfo(np.int64).min).to_numpy()


def _missing_values(table: Table, rows: Rows) -> dict[str, int]:
    missing = [
        *zip(table.numeric, np.isnan(rows.numeric).sum(axis=0)),
        *zip(table.nominal, (rows.nominal == MISSING_LEVEL).sum(axis=0)),
        *zip(table.vectors, (np.isnan(rows.vectors[:, span]).any(axis=1).sum() for span in table.vector_spans)),
    ]
    return {column["name"]: int(count) for column, count in missing if count}
