"""A model's performance in each region, and its correlation with the regions' MRI (MRCA section 3.3)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dask.delayed import Delayed

from .. import limits
from ..engine.executor import Executor
from ..errors import InputError, quoted
from ..ingest import kinds, values
from ..ingest.readers import open_source
from ..ingest.readers.source import Source
from ..settings import Reading
from ..storage.table import NO_LABEL, Table
from ..storage.view import StoredRun
from .rows import top

METRICS = ("accuracy", "f_score", "matthews")
_COLUMN_NAMES = ("prediction", "predictions", "predicted", "y_pred", "pred")
_EASY_HARDNESS = 0.2
_LISTED_ERRORS = 100


def evaluate(executor: Executor, stored: StoredRun, y_pred: Any) -> dict[str, Any]:
    stored.require("mrca", "regions")
    store, table, regions = stored.store, stored.table, stored.summary["regions"]
    # Per region and class: rows that have it, rows predicted as it, and rows where both hold.
    tallies = np.zeros((3, len(regions), len(table.classes)))
    easiest, easy_errors = np.empty((2, 0)), 0
    for chunk, predicted in enumerate(_predicted_chunks(y_pred, table)):
        span = table.span(chunk)
        label, region, hardness = (store.read(name, span) for name in ("table/label", "region", "hardness"))
        keep = label != NO_LABEL
        if (absent := keep & (predicted == NO_LABEL)).any():
            raise InputError(f"Row {span.start + absent.argmax():,} has a label but no prediction. Predict every row.")
        tallies = np.pad(tallies, [(0, 0), (0, 0), (0, max(0, predicted.max() + 1 - tallies.shape[2]))])
        for tally, rows, codes in zip(tallies, (keep, keep, keep & (label == predicted)), (label, predicted, label)):
            tally += np.bincount(region[rows] * tally.shape[1] + codes[rows], minlength=tally.size).reshape(tally.shape)
        wrong = np.flatnonzero((region == 0) & (hardness < _EASY_HARDNESS) & (label != predicted))
        easy_errors += len(wrong)
        easiest = top(np.hstack([easiest, [span.start + wrong, -hardness[wrong]]]), _LISTED_ERRORS)
    if not tallies[1, :, : len(table.classes)].any():
        raise InputError(f"No prediction is one of the labels {quoted(table.classes)}. Give classes, not their codes.")

    rated = [
        {key: own[key] for key in ("region", "name", "mri")} | _metrics(*tallies[:, k]) for k, own in enumerate(regions)
    ]
    return {
        "overall": _metrics(*tallies.sum(axis=1)),
        "regions": rated,
        "correlation": _correlations(rated),
        "easy_errors": {"count": easy_errors, "rows": easiest[0].astype(int).tolist()},
    }


def _metrics(actual: np.ndarray, predicted: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    rows, present = actual.sum(), actual + predicted > 0
    if not rows:
        return {"rows": 0, **dict.fromkeys(METRICS), "null_reasons": dict.fromkeys(METRICS, "The region has no rows.")}
    figures: dict[str, Any] = {"rows": int(rows), "accuracy": float(right.sum() / rows), "null_reasons": {}}
    figures["f_score"] = float(np.mean(2 * right[present] / (actual + predicted)[present]))
    if min(np.count_nonzero(actual), np.count_nonzero(predicted)) < 2:
        which = "rows have" if np.count_nonzero(actual) < 2 else "predictions have"
        return figures | {"matthews": None, "null_reasons": {"matthews": f"The {which} only one class here."}}
    spreads = (rows**2 - actual @ actual) * (rows**2 - predicted @ predicted)
    return figures | {"matthews": float((right.sum() * rows - actual @ predicted) / np.sqrt(spreads))}


def _correlations(regions: list[dict[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {**dict.fromkeys(METRICS), "null_reasons": {}}
    for metric in METRICS:
        pairs = np.array([(region["mri"], region[metric]) for region in regions if region[metric] is not None])
        if len(pairs) < 3:
            found["null_reasons"][metric] = "Under three regions have this figure."
        elif not np.ptp(pairs, axis=0).all():
            found["null_reasons"][metric] = "It is the same in every region."
        else:
            found[metric] = float(np.corrcoef(pairs.T)[0, 1])
    return found


def _predicted_chunks(y_pred: Any, table: Table) -> Iterator[np.ndarray]:
    """Class codes, cut as the store's chunks are. A class that the data lacks gets a code of its own."""
    codes = {label: code for code, label in enumerate(table.classes)}
    waiting, seen = np.empty(0, np.int64), 0
    for column, untyped in _prediction_batches(y_pred, table):
        encoded = pc.dictionary_encode(values.plain(values.as_text(column, Reading(na_values=()), untyped)))
        spellings, kind = encoded.dictionary.to_pylist(), values.kind_of(values.plain(column), "predictions")
        try:
            labels = (
                spellings if isinstance(table.classes[0], str) else kinds.label_values("", spellings, {kind}, untyped)
            )
        except InputError:
            raise InputError("The predictions are not whole numbers. Give classes, not probabilities.") from None
        lookup = [codes.setdefault(label, len(codes)) for label in kinds.as_stored(labels, table.classes)]
        if len(codes) > len(table.classes) + limits.CLASSES:
            raise InputError("The predictions have too many distinct values. Give classes, not probabilities.")
        waiting = np.concatenate([waiting, np.array([*lookup, NO_LABEL])[encoded.indices.fill_null(-1).to_numpy()]])
        seen += len(column)
        while seen <= table.rows and len(waiting) >= table.chunk_rows:
            yield waiting[: table.chunk_rows]
            waiting = waiting[table.chunk_rows :]
    if seen != table.rows:
        raise InputError(f"There are {seen:,} predictions for {table.rows:,} rows. Give one for each row, in order.")
    if len(waiting):
        yield waiting


def _prediction_batches(y_pred: Any, table: Table) -> Iterator[tuple[pa.Array, bool]]:
    source = open_source(y_pred, Reading(header=False))
    if source.untyped and not source.named and _starts_with_header(source, table):
        source = open_source(y_pred, Reading(header=True))
    names = [name for name in source.names if name not in source.index]
    chosen = names if len(names) == 1 else [name for name in names if name.lower() in _COLUMN_NAMES]
    if len(chosen) != 1:
        raise InputError(f'The predictions have the columns {quoted(names)}. Keep one, or name it "prediction".')
    for part in source.parts:
        for batch in (part.compute() if isinstance(part, Delayed) else part)(chosen):
            yield batch[chosen[0]].combine_chunks(), source.untyped


def _starts_with_header(source: Source, table: Table) -> bool:
    """A lone column of text cannot show it, but the row count can."""
    return (
        len(source.names) > 1 or sum(len(batch) for part in source.parts for batch in part(source.names)) > table.rows
    )
