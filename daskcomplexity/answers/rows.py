"""A result's rows as pandas frames, one chunk at a time."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..engine.executor import Executor, groups
from ..measures import mrca
from ..storage.store import Store
from ..storage.table import Table, feature_frame, load_table

SCORES = {"mrca": ("hardness", "mri", "mri_error", "region", "isolated"), "variation": ("variation", "cohesiveness")}
_OURS = {"row", "label", "region_name", *SCORES["mrca"], *SCORES["variation"]}


def own_name(name: str) -> str:
    """The name under which one of the user's columns appears beside ours."""
    return f"{name} (input)" if name in _OURS else name


def chunk_frame(store: Store, chunk: int, which: Any = slice(None), features: bool = False) -> pd.DataFrame:
    """The chosen rows of a chunk: position, id, label and scores, and then the features if asked for."""
    table = load_table(store)
    span = table.span(chunk)

    def read(path: str) -> np.ndarray:
        return store.read(path, span)[which]

    rows = np.arange(span.start, span.stop)[which]
    columns: dict[str, Any] = {"row": rows}
    index = [
        _restored(read(own["array"]), own["type"]).rename(own["name"])
        for own in table.carried
        if own["role"] == "index"
    ]
    for own in table.carried:
        if own["role"] == "id":
            columns[own_name(own["name"])] = _restored(read(own["array"]), own["type"]).array
    columns["label"] = _labels(table).take(read("table/label"), allow_fill=True)
    measures, regions = _contents(store)
    for measure in measures:
        columns |= {name: read(name) for name in SCORES[measure]}
    if "region" in columns:
        names = pd.array(mrca.region_names(regions), "string")
        columns["region_name"] = names.take(columns["region"], allow_fill=True)
    frame = pd.DataFrame(columns)
    if features:
        values = feature_frame(store, read("table/numeric"), read("table/nominal"))
        for own in table.numeric:
            if own["kind"] != "number":
                numbers = values[own["name"]]
                values[own["name"]] = (
                    pd.to_datetime(numbers, unit="s") if own["kind"] == "date" else numbers.astype("boolean")
                )
        frame = pd.concat([frame, values.rename(columns=own_name)], axis=1)
    frame.index = pd.MultiIndex.from_arrays(index) if index[1:] else index[0] if index else pd.Index(rows)
    return frame


def frame_of(executor: Executor, store: Store, rows: np.ndarray, features: bool) -> pd.DataFrame:
    """Any rows, in the order given."""
    chunks, within = np.divmod(rows, load_table(store).chunk_rows)
    jobs = [(chunk_frame, store, int(chunk), within[chunks == chunk], features) for chunk in np.unique(chunks)]
    frame = pd.concat(executor.run("rows", jobs or [(chunk_frame, store, 0, rows, features)]))
    return frame.iloc[pd.Index(frame["row"]).get_indexer(rows)]


def highest(executor: Executor, store: Store, score: str, count: int) -> np.ndarray:
    """The rows with the highest scores, highest first. Ties go to the earlier row."""
    # Fewer, longer tasks where each returns many rows, so that the client's memory follows `count`.
    chunks = groups(len(load_table(store).chunks), max(2, 2_000_000 // max(count, 1)))
    parts = executor.run("hardest", [(_highest_in, store, score, count, group) for group in chunks])
    return top(np.concatenate(parts, axis=1), count)[0].astype(np.int64)


def top(candidates: np.ndarray, count: int) -> np.ndarray:
    """The best of (rows, scores), which are in row order among equal scores."""
    candidates = candidates[:, ~np.isnan(candidates[1])]
    if 0 < count < candidates.shape[1]:
        candidates = candidates[:, candidates[1] >= np.partition(candidates[1], -count)[-count]]
    return candidates[:, np.argsort(-candidates[1], kind="stable")[:count]]


def _highest_in(store: Store, score: str, count: int, chunks: range) -> np.ndarray:
    best = np.empty((2, 0))
    for span in map(load_table(store).span, chunks):
        best = top(np.hstack([best, [np.arange(span.start, span.stop), store.read(score, span)]]), count)
    return best


@lru_cache(maxsize=4)
def _contents(store: Store) -> tuple[list[str], int]:
    header = store.header()
    return header["settings"]["measures"], len(header["summary"]["regions"])


def _labels(table: Table) -> Any:
    kinds = {type(label) for label in table.classes}
    complete = table.labelled == table.rows
    if kinds == {bool}:
        return pd.array(table.classes, "bool" if complete else "boolean")
    if kinds == {int} and max(map(abs, table.classes)) < 2**63:
        return pd.array(table.classes, "int64" if complete else "Int64")
    return pd.array([str(label) for label in table.classes], "string")


def _restored(values: np.ndarray, kind: str) -> pd.Index:
    if kind == "text":
        return pd.Index(values.astype(object), dtype="string")
    if not kind.startswith("timestamp"):
        return pd.Index(values)
    _, unit, *zone = kind.split()
    moments = pd.DatetimeIndex(values.view(f"M8[{unit}]"))
    return moments.tz_localize("UTC").tz_convert(zone[0]) if zone else moments
