"""Copy the source into the store's own chunks.

The rows are read once, into pieces. What each column is gets decided from all of them, so a type that changes late is
treated like one that changes early.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..engine.executor import Executor
from ..engine.run import Run
from ..errors import InputError, Notice, counted
from ..storage.origins import save_origins
from ..storage.store import Store
from ..storage.table import Table, load_levels, load_table, stored_width
from ..storage.target import Target, load_target
from ..storage.view import StoredRun
from . import keys, kinds, profiles
from .chunks import Gaps, Recipe, write_chunk
from .conversion import LABEL, TIME
from .counts import count_spellings
from .features import Feature, add_words, describe_feature, feature_notes
from .given_types import TEXT, described_type
from .label_sets.deciding import decide_sets
from .labels import Labels, decide_labels, label_values
from .levels import Levels, join_spellings
from .pieces import Pieces, inputs, write_pieces
from .quantities import find_quantity, write_label
from .readers.source import require_few_columns, require_few_rows
from .repeats import id_repeats
from .selection import Selection, require_same_length
from .sparse import prepare_sparse_columns
from .texts.finding import describe_texts, how_text_is_read
from .texts.storing import prepare_text_columns

T = TypeVar("T")
_MOST_WARNINGS, _MOST_NOTES = 5, 12


class _Input(NamedTuple):
    """The pieces, and what it takes to go over them again."""

    executor: Executor
    store: Store
    step: str
    selection: Selection
    pieces: Pieces
    label_pieces: Pieces

    @property
    def keep_spellings(self) -> bool:
        reference = self.selection.reference
        return self.selection.reading.keep_spellings or (reference is not None and load_table(reference).keep_spellings)


def ingest(executor: Executor, run: Run, selection: Selection, chunking: str) -> Gaps:
    gaps = executor.once(run.store, "ingest", lambda: _ingest(executor, run, selection, chunking), Gaps)
    if load_table(run.store).chunks[1:]:
        executor.discard(run.store, *(f"ingest.source.{chunking}.{axis}" for axis in "xy"))
    return gaps


def _ingest(executor: Executor, run: Run, selection: Selection, chunking: str) -> Gaps:
    store, step = run.store, f"ingest.source.{chunking}"
    written = [write_pieces(executor, store, f"{step}.{axis}", *pair) for axis, pair in zip("xy", inputs(selection))]
    pieces, label_pieces = written[0], written[-1]
    require_same_length(pieces.rows, label_pieces.rows)
    if not pieces.rows:
        raise InputError("The data has no rows. Give a table with at least two.")
    require_few_rows(pieces.rows)
    source, read = selection.source, _Input(executor, store, step, selection, pieces, label_pieces)

    features = _describe_features(selection, pieces)
    texts = describe_texts(executor, store, f"{step}.texts", selection, pieces, features)
    features |= texts
    carried = {f"c{k}": _given_carried(k, column, pieces) for k, column in enumerate(selection.carried)}
    notes = [how_text_is_read(feature.column) for feature in texts.values()]
    for key, sort in _find_keys(read, features).items():
        carried[key] = _found_key(len(carried), key, features.pop(key))
        notes.append(f'Column "{carried[key]["name"]}" is carried and is no feature: {sort}. --features can name it.')
    group, grouping_id = selection.group, _repeating_id(read, carried)
    if grouping_id:
        group = carried[grouping_id]["name"]
        notes.append(f'The id "{group}" repeats, so it is also the group: rows with one id never predict each other.')
    time = _describe_time(selection, pieces)
    columns = [feature.column for feature in features.values()]
    width = sum(column.get("width", 1) for column in columns)
    require_few_columns(width)
    quantity = find_quantity(executor, run, f"{step}.numbers", selection, label_pieces)
    labels = Labels(quantity.target, {}, []) if quantity else _decide_labels(read)
    class_of = quantity.band_of if quantity else lambda spelling: labels.codes.get(spelling, 0)
    levels, column_notes, warnings = _decide_levels_and_words(read, features, class_of)

    warnings = [*(feature.warning for feature in features.values() if feature.warning), *warnings]
    warnings = _at_most(warnings, _MOST_WARNINGS, lambda text: Notice("more_columns", text)) + source.warnings
    if source.sparse:
        warnings.append(_made_dense(pieces.rows, width))
    table = Table(
        rows=pieces.rows,
        chunk_rows=run.layout.chunk_rows(
            stored_width(columns, pieces.rows) + len(labels.target.labels), run.settings.scores_per_row
        ),
        features=columns,
        carried=list(carried.values()),
        left_out=selection.left_out,
        notes=[*source.notes, *notes, *labels.notes, *_at_most(column_notes, _MOST_NOTES, str)],
        warnings=[warning.text for warning in warnings],
        warning_codes=[warning.code for warning in warnings],
        group=group,
        time=False if selection.reading.time is False else selection.time,
        keep_spellings=read.keep_spellings,
        input_columns=_input_columns(read, features, carried),
    )
    renamed = [column.renamed for column in levels]
    grouping = (grouping_id, source.untyped) if grouping_id else None
    codes = None if quantity else labels.codes
    recipe = Recipe(list(features), list(carried), renamed, codes, selection.old_rounding, grouping, time)
    # Every worker waits for these requests.
    executor.side_by_side(
        *table.writes(store, [column.names for column in levels]),
        partial(_save_files, store, selection),
        partial(save_origins, store, pieces.rows_by_file),
        partial(recipe._replace(set_encoder=labels.set_encoder).save, store),
        *([] if quantity else [partial(labels.target.save, store, table.rows, table.chunk_rows)]),
    )
    prepare_text_columns(executor, run, selection, pieces, list(features))
    prepare_sparse_columns(executor, run, selection, pieces, list(features))
    spans = [(pieces.covering(table.span(chunk)), label_pieces.covering(table.span(chunk))) for chunk in table.chunks]
    jobs = [(selection.reading, chunk, *spans[chunk]) for chunk in table.chunks]
    gaps = executor.step(store, "ingest.chunks", write_chunk, jobs)
    if quantity:
        write_label(executor, run, step, quantity, label_pieces, lambda: _decide_labels(read))
    missing: Counter[str] = sum((Counter(chunk.missing) for chunk in gaps), Counter())
    return Gaps(dict(missing), sum(chunk.empty_rows for chunk in gaps))


def _save_files(store: Store, selection: Selection) -> None:
    """With these, no export ever replaces the input."""
    sources = selection.source, selection.labels, selection.probabilities
    store.write_attributes(StoredRun.SOURCE, {"files": [file for source in sources if source for file in source.files]})


def _made_dense(rows: int, columns: int) -> Notice:
    return Notice(
        "sparse_input",
        f"The input is sparse, and is made dense: {counted(rows, 'row')} of {counted(columns, 'column')} are "
        f"{8 * rows * columns / 1e6:,.1f} MB before compression. Distances then use every column. Only a table that is "
        "wide, large and mostly zeros stays sparse, and the two cannot be compared.",
    )


def _at_most(messages: Sequence[T], most: int, message: Callable[[str], T]) -> list[T]:
    if len(messages) <= most + 1:
        return list(messages)
    return [*messages[:most], message(f"{len(messages) - most:,} more columns are like these.")]


def _describe_features(selection: Selection, pieces: Pieces) -> dict[str, Feature]:
    """By their names in a piece."""
    kinds.refuse_second_header([profile.seen for profile in pieces.profiles.values()])
    stored = load_table(selection.reference).features if selection.reference else [{}] * len(selection.features)
    return {
        f"f{k}": describe_feature(selection, name, pieces.profiles[f"f{k}"], stored[k])
        for k, name in enumerate(selection.features)
    }


def _find_keys(read: _Input, features: dict[str, Feature]) -> dict[str, str]:
    """The features that are better carried, each with the reason. Those that the user has named stay."""
    selection, names = read.selection, read.selection.source.names
    if selection.reference or selection.reading.features or not selection.source.named:
        return {}
    columns = {
        key: feature.column for key, feature in features.items() if feature.column["name"] not in selection.nominal
    }
    blank_header = "x0" if names[0] == "x0" and "x1" not in names and selection.source.untyped else None
    step = f"{read.step}.keys"
    found = keys.find_keys(read.executor, read.store, step, read.pieces, columns, blank_header, selection.reading)
    others_vary = any(feature.profile.constant is None for key, feature in features.items() if key not in found)
    return found if others_vary else {}


def _repeating_id(read: _Input, carried: dict[str, dict[str, Any]]) -> str | None:
    """The id's name in a piece, if it is to be the group. Scored rows are grouped as the stored ones were."""
    executor, store, step, selection, pieces, _ = read
    key = next((key for key, column in carried.items() if column["role"] == "id"), None)
    if key is None or selection.group is not None or selection.reference:
        return None
    repeats = id_repeats(executor, store, f"{step}.ids", pieces, key, selection.reading, selection.source.untyped)
    return key if repeats else None


def _describe_time(selection: Selection, pieces: Pieces) -> dict[str, Any] | None:
    if selection.time is None:
        return None
    profile = pieces.profiles[TIME]
    column = describe_feature(selection, selection.time, profile, {}).column
    if column["kind"] not in ("number", "date") or not profile.seen:
        raise InputError(
            f'time is "{selection.time}", which is not read as dates or numbers, so it cannot order the rows. '
            "Give a column of numbers, or of dates such as 2024-02-01."
        )
    return column


def _given_carried(number: int, column: dict[str, Any], pieces: Pieces) -> dict[str, Any]:
    profile = pieces.profiles[f"c{number}"]
    array = "table/id" if column["role"] == "id" else f"table/{column['role']}_{number}"
    kind = next(iter(profile.seen)) if len(profile.seen) == 1 else "text"
    described: dict[str, Any] = {"array": array, "name": column["name"], "role": column["role"], "type": kind}
    # Any slice of a frame has an index that counts, which says nothing about the order of its rows.
    if column["role"] == "id" and profile.integers and profile.integers.counts_rows:
        described["counter"] = True
    return described


def _found_key(number: int, key: str, feature: Feature) -> dict[str, Any]:
    """`position` is its place among the features that were offered, by which new rows without names are matched."""
    integers = feature.profile.integers if feature.column["kind"] == "number" else None
    kind = "integer" if integers and profiles.LEADING_ZERO not in feature.profile.traits else "text"
    described = {"array": f"table/key_{number}", "name": feature.column["name"], "role": "key", "type": kind}
    return described | {"position": int(key[1:])} | ({"counter": True} if integers and integers.counts_rows else {})


def _input_columns(
    read: _Input, features: dict[str, Feature], carried: dict[str, dict[str, Any]]
) -> list[dict[str, Any]]:
    selection, profile_of = read.selection, read.pieces.profiles
    untyped, columns = selection.source.untyped, {}
    for key, column in carried.items():
        if column["role"] != "index":
            by_type = {"type": "int64" if column["type"] == "integer" else TEXT}
            columns[column["name"]] = (
                by_type if untyped and column["role"] in ("id", "key") else described_type(profile_of[key])
            )
    for key, feature in features.items():
        name, kind, described = feature.column["name"], feature.column["kind"], described_type(profile_of[key])
        if untyped and kind in ("nominal", "boolean"):
            described["type"] = TEXT if kind == "nominal" else "bool"
        elif "text" in feature.column or (profiles.LEADING_ZERO in feature.profile.traits and untyped):
            described["type"] = TEXT
        is_long_number = feature.column.get("precision") == "exact" and "[" not in described["type"]
        if kind not in ("nominal", "vector") and (described["type"] == TEXT or is_long_number):
            described["text"] = f"table/text_{key[1:]}"
        columns[name] = described
    if selection.label_columns:
        columns |= {name: {} for name in selection.label_columns if name not in columns}
    elif selection.label is not None and selection.label_name not in columns:
        is_typed = not (selection.labels or selection.source).untyped
        columns[selection.label_name] = described_type(read.label_pieces.profiles[LABEL]) if is_typed else {}
    return [
        {"name": name, **columns[name]}
        for name in dict.fromkeys([*selection.source.names, *columns])
        if name in columns
    ]


def _decide_labels(read: _Input) -> Labels:
    executor, store, step, selection, _, pieces = read
    stored = load_target(selection.reference) if selection.reference else None
    sets = decide_sets(executor, store, f"{step}.sets", pieces, selection, stored, read.keep_spellings)
    if sets.target is not None:
        return Labels(sets.target, {}, sets.notes, sets.encoder)
    labels = _decide_single_labels(read, stored)
    return labels._replace(notes=[*labels.notes, *sets.notes])


def _decide_single_labels(read: _Input, stored: Target | None) -> Labels:
    selection, reading = read.selection, read.selection.reading
    if selection.label is None:
        if stored is None or stored.kind == "none":
            return Labels(Target("", [], [], "none"), {}, [])
        return decide_labels(stored.name, {}, [], stored, read.keep_spellings)
    name, pieces = selection.label_name, read.label_pieces
    rows = count_spellings(read.executor, read.store, f"{read.step}.labels", pieces, {LABEL: name}, reading)[LABEL]
    untyped = (selection.labels or selection.source).untyped
    values = label_values(name, list(rows), set(pieces.profiles[LABEL].seen), untyped, reading.decimal)
    return decide_labels(name, rows, values, stored, read.keep_spellings)


def _decide_levels_and_words(
    read: _Input, features: dict[str, Feature], class_of: Callable[[str], int]
) -> tuple[list[Levels], list[str], list[Notice]]:
    """Complete the features' descriptions. Returns the nominal columns' levels, with notes and warnings."""
    executor, store, step, selection, pieces, label_pieces = read
    nominal = [key for key, feature in features.items() if feature.column["kind"] == "nominal"]
    worded = [key for key, feature in features.items() if feature.has_words]
    names = {key: features[key].column["name"] for key in nominal + worded}
    counts = count_spellings(executor, store, f"{step}.levels", pieces, names, selection.reading, worded)

    levels, warnings = {key: Levels(names[key], counts[key]) for key in nominal}, []
    if selection.reference:
        for column, stored in zip(levels.values(), load_levels(selection.reference)):
            column.match_stored(stored.tolist(), read.keep_spellings)
    elif not read.keep_spellings:
        warnings = join_spellings(
            executor, store, f"{step}.spellings", levels, pieces, label_pieces, class_of, selection.reading
        )
    notes = []
    for key, feature in features.items():
        if key in levels:
            feature.column["levels"] = len(levels[key].names)
            notes += levels[key].notes
        elif "text" not in feature.column:
            add_words(feature, counts.get(key, Counter()))
            notes += feature_notes(feature, counts.get(key, Counter()), selection.source.untyped)
    return list(levels.values()), notes, warnings
