"""A user's model against the baseline and our learner, by slice, and by region as in MRCA section 3.3."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..engine.executor import Executor
from ..errors import InputError, quoted
from ..learning.predictions import read_probabilities
from ..learning.product import PREDICTIONS
from ..storage.target import NO_LABEL
from ..storage.view import StoredRun
from . import ranking
from .holdouts import Doubts, allowing_for_doubts
from .label_sets.evaluation import evaluate_sets
from .predictions import Batch, over_predictions
from .rows import top
from .slices import Rule, Slicing, find_slices, slice_of
from .standing import against_others, standing
from .value_evaluation import evaluate_values

METRICS = ("accuracy", "f_score", "matthews")
_EASY_HARDNESS = 0.2
_LISTED_ERRORS = 100


class _Tally(NamedTuple):
    """One task's counts of labelled rows."""

    by_class: sparse.csr_array
    """(3 · (regions + 1), classes): rows that have the class, are predicted as it, and both. Our learner is last."""
    unknown_classes: Counter
    """The predictions of classes that the table lacks, by (region, class)."""
    outcomes: np.ndarray
    """(regions + slices, 2, 2, 2): rows by whether the model, the baseline and our learner are right."""
    easy_errors: int
    easiest: np.ndarray
    """(2, rows): the row numbers of easy errors, and their negative hardness."""
    surest: np.ndarray
    """(2, rows): the row numbers of errors that our learner does not make, and its confidence."""
    curves: tuple[ranking.Curves, ranking.Curves | None] | None
    """Those of the model and of our learner, where the model gave probabilities."""


def evaluate(executor: Executor, stored: StoredRun, y_pred: Any, slicing: Any = None) -> dict[str, Any]:
    """docs/reference/evaluate.md describes the keys. `slicing` saves finding the slices again."""
    if "model" not in stored.settings.measures:
        stored.require(*(("model", "model to compare with") if stored.target.is_sets else ("mrca", "regions")))
    if not stored.target.labelled:
        raise InputError("No row has a label, so predictions cannot be judged. Score the rows with their labels.")
    by_kind: dict[str, Callable[..., dict[str, Any]]] = {
        "classification": _evaluate_classes,
        "regression": evaluate_values,
        "multilabel": evaluate_sets,
    }
    return by_kind[stored.target.kind](executor, stored, y_pred, slicing)


def _evaluate_classes(executor: Executor, stored: StoredRun, y_pred: Any, slicing: Slicing | None) -> dict[str, Any]:
    target, regions, has_learner = stored.target, stored.summary["regions"], "model" in stored.settings.measures
    slices = (slicing or find_slices(executor, stored)).slices if has_learner else []
    tallies = over_predictions(executor, stored, y_pred, partial(_tally, stored, [part.conditions for part in slices]))
    stored.check_unchanged()
    by_class, places = _by_class(tallies, len(target.classes)), max(len(regions), 1)
    theirs, ours = by_class[:, :places].sum(axis=1), by_class[:, places]
    if not theirs[1, : len(target.classes)].any():
        raise InputError(f"No prediction is one of the labels {quoted(target.classes)}. Give classes, not their codes.")

    outcomes = np.sum([tally.outcomes for tally in tallies], axis=0)
    whole, compared = outcomes[:places].sum(axis=0), partial(against_others, has_learner=has_learner)
    rated = [
        {key: region[key] for key in ("region", "name", "mri")} | compared(outcomes[k]) | _metrics(*by_class[:, k])
        for k, region in enumerate(regions)
    ]
    easiest, surest = (_rows(tallies, name) for name in ("easiest", "surest"))
    largest = target.classes[int(np.argmax(target.class_rows))]
    verdict, overall = standing(whole, theirs, ours if has_learner else None, largest), compared(whole)
    doubts = Doubts.of(stored.summary, stored.scored)
    verdict = allowing_for_doubts(verdict, doubts, overall["accuracy"], overall["learner_accuracy"], overall["rows"])
    ranked: dict[str, Any] = dict.fromkeys(("model", "learner", "lead"))
    if curves := [tally.curves for tally in tallies if tally.curves is not None]:
        ranked, by_ranking = ranking.judge(*reduce(ranking.added, curves), stored)
        verdict = by_ranking or verdict
    if stored.settings.probabilities is not None and "quick model" in verdict.sentence:
        meaning = "Here the quick model is the one whose probabilities the run was given."
        verdict = verdict._replace(sentence=f"{verdict.sentence} {meaning}")
    return {
        "verdict": verdict._asdict(),
        "overall": overall | _metrics(*theirs) | _balanced(theirs) | (ranked["model"] or {}),
        "lead": ranked["lead"],
        "baseline": {
            "label": largest,
            "accuracy": max(target.class_rows) / target.labelled,
            "balanced_accuracy": 1 / int(np.count_nonzero(target.class_rows)),
        },
        "learner": _metrics(*ours) | _balanced(ours) | (ranked["learner"] or {}) if has_learner else None,
        "slices": [
            {"rule": part.rule, "ambiguity": part.ambiguity} | compared(counts)
            for part, counts in zip(slices, outcomes[places:])
        ],
        "avoidable_errors": {"count": int(whole[0, :, 1].sum()), "rows": surest} if has_learner else None,
        "regions": rated,
        "correlation": _correlations(rated),
        "easy_errors": {"count": sum(tally.easy_errors for tally in tallies), "rows": easiest},
    }


def _tally(stored: StoredRun, rules: Sequence[Rule], batches: Iterator[Batch]) -> _Tally:
    target, places = stored.target, max(len(stored.summary["regions"]), 1)
    classes, largest = len(target.classes), np.argmax(target.class_rows)
    by_class, unknown_classes = np.zeros((3, places + 1, classes), np.int64), Counter[tuple[int, Any]]()
    outcomes = np.zeros((places + max(len(rules), 1)) * 8, np.int64)
    easy_errors, easiest, surest = 0, np.empty((2, 0)), np.empty((2, 0))
    curves = None
    read = lru_cache(maxsize=1)(partial(_stored_scores, stored, rules))
    for batch in batches:
        keep = np.flatnonzero(read(batch.chunk)[1][batch.within] != NO_LABEL)
        row, label, region, hardness, suggested, confidence, within = (
            values[batch.within][keep] for values in read(batch.chunk)
        )
        predicted = batch.codes[keep]
        if (predicted == NO_LABEL).any():
            raise InputError(f"Row {row[predicted.argmin()]:,} has a label but no prediction. Predict every row.")
        if batch.p is not None:
            curves = ranking.added(curves, ranking.curves_of(stored, batch))
        for place, guessed in ((region, predicted), (np.full(len(row), places), suggested)):
            known = (guessed >= 0) & (guessed < classes)
            for tally, which, codes in zip(by_class, (slice(None), known, label == guessed), (label, guessed, label)):
                tally += np.bincount((place * classes + codes)[which], minlength=tally.size).reshape(tally.shape)
        cells, counts = np.unique(
            np.stack([region, predicted - classes])[:, predicted >= classes], return_counts=True, axis=1
        )
        unknown_classes.update(
            {(k, batch.unknown[code]): count for (k, code), count in zip(cells.T.tolist(), counts.tolist())}
        )
        wrong = predicted != label
        outcome = ~wrong * 4 + (label == largest) * 2 + (label == suggested)
        for place in (region, places + within):
            outcomes += np.bincount(place * 8 + outcome, minlength=len(outcomes))
        easy, avoidable = wrong & (region == 0) & (hardness < _EASY_HARDNESS), wrong & (label == suggested)
        easy_errors += int(easy.sum())
        easiest = top(np.hstack([easiest, [row[easy], -hardness[easy]]]), _LISTED_ERRORS)
        surest = top(np.hstack([surest, [row[avoidable], confidence[avoidable]]]), _LISTED_ERRORS)
    packed = sparse.csr_array(by_class.reshape(-1, classes))
    return _Tally(packed, unknown_classes, outcomes.reshape(-1, 2, 2, 2), easy_errors, easiest, surest, curves)


def _stored_scores(stored: StoredRun, rules: Sequence[Rule], chunk: int) -> list[np.ndarray]:
    """A chunk's row numbers, labels, regions, hardness, suggestions, confidence and slices, or stand-ins for them."""
    span = stored.table.span(chunk)
    rows = np.arange(span.start, span.stop)

    def read(measure: str, name: str, otherwise: float) -> np.ndarray:
        return stored.read(name, span) if measure in stored.settings.measures else np.full(len(rows), otherwise)

    predicted = [read("model", "suggested", NO_LABEL), read("model", "confidence", np.nan)]
    if "model" in stored.settings.measures and PREDICTIONS.name in stored.header["members"]:
        # A suspect's suggestion may rest on its copies' labels, which the learner's own prediction does not.
        probabilities = read_probabilities(stored.store, chunk)
        predicted = [probabilities.classes[:, 0], probabilities.p[:, 0]]
    return [
        rows,
        stored.labels(span),
        *(read("mrca", "region", 0), read("mrca", "hardness", np.nan)),
        *predicted,
        slice_of(rules, stored.rows(chunk)) if rules else np.zeros(len(rows), np.int64),
    ]


def _by_class(tallies: list[_Tally], classes: int) -> np.ndarray:
    """(3, regions + 1, classes), with a further class for each that only the predictions have."""
    known = sum(tally.by_class for tally in tallies[1:]) + tallies[0].by_class
    unknown_classes = sum((tally.unknown_classes for tally in tallies), Counter[tuple[int, Any]]())
    codes = {label: classes + k for k, label in enumerate(sorted({label for _, label in unknown_classes}, key=repr))}
    by_class = np.pad(known.toarray().reshape(3, -1, classes).astype(float), [(0, 0), (0, 0), (0, len(codes))])
    for (region, label), count in unknown_classes.items():
        by_class[1, region, codes[label]] += count
    return by_class


def _rows(tallies: list[_Tally], name: str) -> list[int]:
    return top(np.hstack([getattr(tally, name) for tally in tallies]), _LISTED_ERRORS)[0].astype(int).tolist()


def _balanced(by_class: np.ndarray) -> dict[str, float]:
    actual, _, right = by_class[:, by_class[0] > 0]
    return {"balanced_accuracy": float(np.mean(right / actual))}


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
