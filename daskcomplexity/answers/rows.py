"""A finished run's rows as pandas frames, a chunk at a time, and the rows that score highest."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..engine.executor import Executor, groups
from ..errors import InputError
from ..ingest import dates
from ..measures import DRIFT, measures_named
from ..storage.table import Table, feature_frame
from ..storage.target import NO_LABEL
from ..storage.view import StoredRun
from .carried import carried_series, restored, stored_text
from .label_sets.frames import given_sets, list_column
from .names import free_name, input_names
from .ordinal import STEPS_OFF, is_ordinal, steps_off

_MOST_CANDIDATES = 2_000_000

Scores = Callable[[slice], np.ndarray]


def id_columns(table: Table) -> list[str]:
    names = input_names(table)
    return [names[column["name"]] for column in table.carried if column["role"] in ("id", "key")]


def chunk_frame(stored: StoredRun, chunk: int, which: Any = slice(None), features: bool = False) -> pd.DataFrame:
    """The chosen rows of a chunk: position, id, label and scores, and then the features if asked for."""
    table, span = stored.table, stored.table.span(chunk)

    def read(path: str) -> np.ndarray:
        return stored.read(path, span)[which]

    def carried(*roles: str) -> dict[str, pd.Index]:
        columns = (column for column in table.carried if column["role"] in roles)
        return {
            column["array"]: restored(read(column["array"]), column["type"]).rename(column["name"])
            for column in columns
        }

    rows = np.arange(span.start, span.stop)[which]
    shown_as = input_names(table)
    columns: dict[str, Any] = {"row": rows, **{shown_as[ids.name]: ids.array for ids in carried("id", "key").values()}}
    columns["label"] = given_labels(stored, span, which)
    extras = [column for column in table.carried if column["role"] == "carry"]
    inputs = {shown_as[column["name"]]: carried_series(stored, column, span).array[which] for column in extras}
    inputs |= _features(stored, read) if features else {}
    derived: dict[str, Any] = {}
    names = [*stored.settings.measures, *[DRIFT] * (DRIFT in stored.summary)]
    for name, measure in zip(names, measures_named(names, stored.target.kind)):
        scores = {
            array.name: read(array.name)
            for array in measure.arrays
            if array.column and array.name in stored.header["members"]
        }
        derived |= measure.derive_columns(stored, scores) if measure.derive_columns else {}
        scores |= {array.name: labels_of(stored, scores[array.name]) for array in measure.arrays if array.labels}
        scores |= {array.name: list_column(stored, scores[array.name]) for array in measure.arrays if array.sets}
        taken = {*columns, *inputs}
        columns |= {free_name(key, name, taken): values for key, values in scores.items()}
    if is_ordinal(stored):
        derived[free_name(STEPS_OFF, "model", {*columns, *inputs})] = steps_off(stored, span)[which]
    frame, index = pd.DataFrame(columns | derived | inputs), list(carried("index").values())
    frame.index = pd.MultiIndex.from_arrays(index) if index[1:] else index[0] if index else pd.Index(rows)
    return frame


def frame_of(executor: Executor, stored: StoredRun, rows: np.ndarray, features: bool = True) -> pd.DataFrame:
    """Any rows, in the order given."""
    stored.check_unchanged()
    chunks, within = np.divmod(rows, stored.table.chunk_rows)
    jobs = [(chunk_frame, stored, int(chunk), within[chunks == chunk], features) for chunk in np.unique(chunks)]
    frame = pd.concat(executor.run("rows", jobs or [(chunk_frame, stored, 0, rows, features)]))
    return frame.iloc[np.argsort(np.argsort(chunks, kind="stable"))]


def with_columns(frame: pd.DataFrame, position: int, source: str, **columns: Any) -> pd.DataFrame:
    """A frame with more columns of ours. Where the user has one of that name, ours is marked with its source."""
    frame = frame.copy(deep=False)
    for offset, (name, values) in enumerate(columns.items()):
        frame.insert(position + offset, free_name(name, source, frame), values)
    return frame


def require_count(name: str, count: Any, least: int = 0) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"{name} is {count!r}. Give a number of rows, from {least} up.")
    return int(count)


def hardness_score(stored: StoredRun) -> str | None:
    """The array that `hardest` goes by."""
    if stored.target.kind == "none":
        return None
    # Among bands, the hardest rows are only those that lie just over an edge.
    if stored.target.is_quantity and "model" in stored.settings.measures:
        return "residual"
    return next((measure.ranks_by for measure in measures_named(stored.settings.measures) if measure.ranks_by), None)


def hardest_rows(executor: Executor, stored: StoredRun, count: int, per_class: bool = False) -> np.ndarray:
    if (score := hardness_score(stored)) is None:
        stored.require("mrca", "score to rank its rows by")
    return highest(executor, stored, partial(_sizes, stored, str(score)), count, per_class)


def _sizes(stored: StoredRun, score: str, span: slice) -> np.ndarray:
    return np.abs(stored.read(score, span))


def highest(executor: Executor, stored: StoredRun, scores: Scores, count: int, per_class: bool = False) -> np.ndarray:
    """The rows with the highest scores, highest first: `count` in all, or of each class. Ties go to the earlier row.

    scores(span) gives a chunk's scores, with NaN for a row that must be left out.
    """
    stored.check_unchanged()
    # Fewer, longer tasks where each returns many rows, so that the client's memory follows the answer's size.
    size = max(count, 1) * (len(stored.target.classes) if per_class else 1)
    chunks = groups(len(stored.table.chunks), max(2, _MOST_CANDIDATES // size))
    parts = executor.run("highest", [(_highest_in, stored, scores, count, per_class, group) for group in chunks])
    return top(np.concatenate(parts, axis=1), count)[0].astype(np.int64)


def top(candidates: np.ndarray, count: int) -> np.ndarray:
    """The best `count` of (2, candidates) rows and scores. With a third line of classes, the best of each class."""
    candidates = candidates[:, ~np.isnan(candidates[1])]
    by_class = len(candidates) > 2
    if not by_class and 0 < count < candidates.shape[1]:
        candidates = candidates[:, candidates[1] >= np.partition(candidates[1], -count)[-count]]
    candidates = candidates[:, np.lexsort((candidates[0], -candidates[1]))]
    if not by_class:
        return candidates[:, :count]
    return candidates[:, pd.Series(candidates[2]).groupby(candidates[2]).cumcount().to_numpy() < count]


def _highest_in(stored: StoredRun, scores: Scores, count: int, per_class: bool, chunks: range) -> np.ndarray:
    best = np.empty((2 + per_class, 0))
    for span in map(stored.table.span, chunks):
        lines = [np.arange(span.start, span.stop), scores(span)]
        best = top(np.hstack([best, lines + ([_class_of(stored, span)] if per_class else [])]), count)
    return best


def given_labels(stored: StoredRun, span: slice, which: Any) -> Any:
    """Some rows' labels as a pandas array. A quantity's are its values, and sets are lists."""
    if stored.target.is_sets:
        return given_sets(stored, span, which)
    if not (target := stored.target).is_quantity:
        return labels_of(stored, stored.labels(span)[which])
    values = stored.values(span)[which]
    return pd.array(values, "int64" if target.labelled == stored.table.rows else "Int64") if target.whole else values


def _class_of(stored: StoredRun, span: slice) -> np.ndarray:
    """A row with a set of labels counts for its most doubtful one, or without a model for its rarest."""
    return stored.read("doubted", span) if stored.target.is_sets and "model" in stored.summary else stored.labels(span)


def labels_of(stored: StoredRun, codes: np.ndarray) -> Any:
    """Positions in the target's classes as a pandas array of the labels themselves."""
    classes, complete = stored.target.classes, stored.target.labelled == stored.table.rows
    kinds = {type(label) for label in classes}
    if kinds == {bool}:
        labels = pd.array(classes, "bool" if complete else "boolean")
    elif kinds == {int} and max(map(abs, classes)) < 2**63:
        labels = pd.array(classes, "int64" if complete else "Int64")
    elif float in kinds and kinds <= {int, float}:
        labels = pd.array(classes, "float64")
    else:
        labels = pd.array([str(label) for label in classes], "string")
    return labels.take(codes, allow_fill=bool((codes == NO_LABEL).any()))


def _features(stored: StoredRun, read: Callable[[str], np.ndarray]) -> dict[str, Any]:
    """Under the user's names, and in the user's types. Vector columns are left out."""
    values = feature_frame(stored.store, read("table/numeric"), read("table/nominal"))
    for feature in stored.table.numeric:
        numbers = values[feature["name"]]
        if feature["kind"] == "date":
            values[feature["name"]] = dates.from_seconds(numbers.to_numpy())
        elif feature["kind"] == "boolean":
            values[feature["name"]] = numbers.astype("boolean")
    for feature in stored.table.texts:
        values[feature["name"]] = pd.array(stored_text(read(feature["text"]["array"])).to_pylist(), "string")
    shown_as = input_names(stored.table)
    return {shown_as[feature["name"]]: values[feature["name"]].array for feature in stored.table.readable}
