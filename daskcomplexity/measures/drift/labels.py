"""Do the labels still fit the rows? A small forest learns the earlier table, and says what each row looks like.

The quick model cannot serve: a baseline may have none, and a column that has changed would mislead it.
"""

from typing import Any

import numpy as np

from ...engine.libraries import load_scikit_learn
from ...learning.folds import class_rates
from ...storage.target import NO_LABEL
from .changes import Change, percent
from .classes import AlignedClasses
from .evidence import Pair, Shares, marked
from .levels import aligned_levels
from .numbers import without_rounding

_TREES, _TRAINING_ROWS, _MOST_CLASSES, _FEWEST_ROWS = 24, 4000, 100, 10
_TYPICAL = 2 / 3  # As many rows as this part of a class are taken to look like it.
_MOST_KEPT = 0.9  # A fall to more than this part of the earlier agreement does not matter.
_CLEAR = 2.0  # The log likelihood ratio of two standard errors.


def label_changes(pair: Pair, classes: AlignedClasses, columns: list[dict[str, Any]], seed: int) -> list[Change] | None:
    """None where there are too few rows or columns to tell."""
    sizes = np.bincount(classes.sampled_before[classes.sampled_before != NO_LABEL], minlength=len(classes.labels))
    largest = np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]
    largest = largest[sizes[largest] >= _FEWEST_ROWS]
    # Rows of a new class, or of a very small one, are left out.
    numbers = np.full(len(classes.labels) + 1, NO_LABEL)
    numbers[largest] = np.arange(len(largest))
    labels = numbers[classes.sampled_before], numbers[classes.sampled_after]
    if not columns or len(largest) < 2 or (labels[1] != NO_LABEL).sum() < _FEWEST_ROWS:
        return None
    probabilities = _probabilities(pair, forest_features(pair, columns), labels, len(largest), seed)
    if np.isnan(probabilities[0]).all():
        return None
    names, pair = [classes.labels[code] for code in largest], pair.split(2)
    found = [_class_fit(pair.split(len(names)), names, code, probabilities, labels) for code in range(len(names))]
    changes = sorted(filter(None, found), key=lambda change: -change.size)
    overall = _overall_fit(pair, probabilities, labels, [code for code, change in enumerate(found) if change])
    return [*changes, overall] if overall else changes


def forest_features(pair: Pair, columns: list[dict[str, Any]]) -> list[np.ndarray]:
    """(sampled rows, features) float32 for each table."""
    blocks = []
    for column in columns:
        name = column["name"]
        if column["kind"] == "vector":
            blocks.append(pair.vectors(name))
        elif column["kind"] == "nominal":
            levels = aligned_levels(pair, name)
            place = np.argsort(np.argsort(-(levels.before + levels.after), kind="stable"))
            blocks.append([place[levels.sampled_before], place[levels.sampled_after]])
        else:
            # Ranks lose nothing in float32, whatever the values' size.
            before = pair.before.numbers(name)
            values = before, without_rounding(pair.after.numbers(name), before)
            ordered = np.unique(np.concatenate(values))
            blocks.append([np.where(np.isnan(side), -1, np.searchsorted(ordered, side)) for side in values])
    return [np.nan_to_num(np.column_stack([block.astype(np.float32) for block in side])) for side in zip(*blocks)]


def _probabilities(
    pair: Pair, features: list[np.ndarray], labels: tuple[np.ndarray, ...], classes: int, seed: int
) -> list[np.ndarray]:
    """(sampled rows, classes) for each table, from a forest that saw the other half. NaN for a row left out."""
    load_scikit_learn()
    from sklearn.ensemble import RandomForestClassifier

    halves, random = pair.halves(), np.random.default_rng(seed)
    probabilities = [np.full((len(codes), classes), np.nan, np.float32) for codes in labels]
    for half in (True, False):
        rows = np.flatnonzero((halves[0] == half) & (labels[0] != NO_LABEL))
        rates = class_rates(np.bincount(labels[0][rows], minlength=classes), _TRAINING_ROWS)
        rows = rows[random.random(len(rows)) < rates[labels[0][rows]]]
        if not len(rows):
            continue
        forest = RandomForestClassifier(_TREES, min_samples_leaf=3, random_state=seed)
        forest.fit(features[0][rows], labels[0][rows])
        for values, codes, in_half, found in zip(features, labels, halves, probabilities):
            if len(held_out := np.flatnonzero((in_half != half) & (codes != NO_LABEL))):
                found[held_out] = 0
                found[np.ix_(held_out, forest.classes_)] = forest.predict_proba(values[held_out])
    return probabilities


def _class_fit(
    pair: Pair, names: list[Any], code: int, probabilities: list[np.ndarray], labels: tuple[np.ndarray, ...]
) -> Change | None:
    """Of the rows that look most like a class, do fewer have its label?"""
    scores = [values[:, code] for values in probabilities]
    judged = [~np.isnan(values) for values in scores]
    threshold = np.quantile(scores[0][judged[0]], 1 - _TYPICAL * np.mean(labels[0][judged[0]] == code))
    alike = [values >= threshold for values in scores]
    marks = [marked(codes == code, rows) for codes, rows in zip(labels, alike)]
    fit = Shares.of(*marks)
    # That also happens when the class merely becomes rarer. But then no more of the other rows come to look like it.
    others = Shares.of(*(marked(rows, known & (codes != code)) for rows, known, codes in zip(alike, judged, labels)))
    fell = fit.now <= _MOST_KEPT * fit.was and fit.log_likelihood_ratio > pair.threshold
    if not (
        fell and others.now > others.was and others.log_likelihood_ratio > _CLEAR and pair.holds_for_groups(*marks)
    ):
        return None
    instead = names[np.bincount(labels[1][marks[1] == 0]).argmax()]
    text = (
        f'The labels of class "{names[code]}" no longer fit the rows: of the rows that look most like it, '
        f"{percent(fit.now)} have its label, against {percent(fit.was)} before. The others are "
        f'{"" if len(names) == 2 else "most often "}labelled "{instead}". Check how the labels were made.'
    )
    figures = {"before": float(fit.was), "after": float(fit.now), "instead": instead}
    return Change(names[code], "labels", text, figures, fit.effect)


def _overall_fit(
    pair: Pair, probabilities: list[np.ndarray], labels: tuple[np.ndarray, ...], named: list[int]
) -> Change | None:
    """Many small classes can each lose a little. They are compared class by class, and summed (Mantel-Haenszel).

    The classes that are already `named` are left out, with the rows that look like them.
    """
    classes, marks = probabilities[0].shape[1], []
    for scores, codes in zip(probabilities, labels):
        predicted = scores.argmax(axis=1)
        is_counted = ~np.isnan(scores[:, 0]) & ~np.isin(codes, named) & ~np.isin(predicted, named)
        marks.append(marked(predicted == codes, is_counted))
    counts = [
        np.bincount(codes[rows], minlength=classes).astype(float)
        for codes, is_right in zip(labels, marks)
        for rows in (is_right == 1, ~np.isnan(is_right))
    ]
    fit = Shares(*counts)
    rows = np.maximum(fit.before_rows + fit.after_rows, 2)
    weights, common = fit.before_rows * fit.after_rows / rows, (fit.before + fit.after) / rows
    was, now, variance = weights @ fit.was, weights @ fit.now, weights @ (common * (1 - common) * rows / (rows - 1))
    if not (
        now <= _MOST_KEPT * was and (was - now) ** 2 > 2 * variance * pair.threshold and pair.holds_for_groups(*marks)
    ):
        return None
    was, now = float(was / weights.sum()), float(now / weights.sum())
    text = (
        f"The labels no longer fit the rows as they did: a quick model of the earlier rows agrees with {percent(now)} "
        f"of them, against {percent(was)} before. Check how the labels were made."
    )
    return Change(None, "labels", text, {"before": was, "after": now})
