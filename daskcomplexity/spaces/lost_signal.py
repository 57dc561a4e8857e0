"""Has the probe space lost what predicts the label? A small forest is fitted with and without it."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..engine.libraries import load_scikit_learn
from ..engine.run import Run
from ..engine.step import Task
from ..storage import ranks
from ..storage.table import load_table
from .loading import load_space
from .projection import ProjectedSpace
from .space import LinearSpace
from .survey import load_sample, sample_rate

_ROWS = 4000
_TREES = 30
_MOST_COLUMNS = 100
_MOST_CLASSES = 20
_FEWEST_ROWS = 100


class _Loss(NamedTuple):
    accuracy_all: float
    accuracy_probe: float
    importance: np.ndarray


class LostSignal(NamedTuple):
    columns: list[str]
    """The columns that matter most to the forest that sees them all."""
    accuracy_all: float
    accuracy_probe: float


def check_for_lost_signal(task: Task, run: Run, name: str) -> LostSignal | None:
    space, table, seed = load_space(task.store, name), load_table(task.store), run.settings.random_state
    assert isinstance(space, LinearSpace)
    encoding = space.encoding
    if space.numeric >= encoding.width and not isinstance(space, ProjectedSpace):
        return None
    sample = load_sample(run, sample_rate(run.store, encoding.width, _ROWS))
    sample = sample.take(np.argsort(ranks.rank(sample.row, seed)))
    encoded, coordinates = encoding.one_hot(sample.numbers, sample.nominal), space.coordinates(run, task.store, sample)
    if (loss := _compare_forests(encoded, coordinates, sample.label, seed)) is None:
        return None
    names = [column["name"] for column in (*table.numeric, *table.vectors) for _ in range(column.get("width", 1))]
    weights: Counter[str] = Counter()
    for number, weight in zip(encoding.numeric_columns, loss.importance):
        weights[names[number]] += weight
    for k, start, stop in zip(encoding.nominal_columns, encoding.starts, encoding.starts[1:]):
        slots = np.unique(encoding.slots[start:stop])
        weights[table.nominal[k]["name"]] = loss.importance[len(encoding.numeric_columns) + slots[slots >= 0]].sum()
    ranked = weights.most_common(3)
    return LostSignal([column for column, weight in ranked if weight > ranked[0][1] / 3], *loss[:2])


def _compare_forests(encoded: np.ndarray, probe: np.ndarray, labels: np.ndarray, seed: int) -> _Loss | None:
    """None unless all columns predict clearly better on held-out rows. Rows come in random order."""
    load_scikit_learn()
    from sklearn.ensemble import RandomForestClassifier

    classes, sizes = np.unique(labels, return_counts=True)
    common = np.isin(labels, classes[np.argsort(-sizes, kind="stable")[:_MOST_CLASSES]])
    encoded, probe, labels = encoded[common], probe[common], labels[common]
    if len(labels) < _FEWEST_ROWS:
        return None
    train, test = slice(len(labels) // 2), slice(len(labels) // 2, None)
    kept = _informative_columns(encoded[train], labels[train])
    # Trees work in float32, and treat values within 1e-7 as equal.
    chosen = encoded[:, kept] / np.maximum(np.abs(encoded[:, kept]).max(axis=0), 1e-300)
    forest = RandomForestClassifier(_TREES, max_depth=14, random_state=seed)
    right_probe = forest.fit(probe[train], labels[train]).predict(probe[test]) == labels[test]
    right_all = forest.fit(chosen[train], labels[train]).predict(chosen[test]) == labels[test]

    won, lost = np.sum(right_all & ~right_probe), np.sum(right_probe & ~right_all)
    beyond_luck = won - lost > 3 * np.sqrt(won + lost)
    if not (beyond_luck and won - lost > 0.02 * len(right_all) and np.sum(~right_all) < 0.75 * np.sum(~right_probe)):
        return None
    importance = np.zeros(encoded.shape[1])
    importance[kept] = forest.feature_importances_
    return _Loss(float(right_all.mean()), float(right_probe.mean()), importance)


def _informative_columns(encoded: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The columns whose class means differ most, so that a few trees can find one among thousands."""
    if encoded.shape[1] <= _MOST_COLUMNS:
        return np.arange(encoded.shape[1])
    centred = encoded - encoded.mean(axis=0)
    between = sum(centred[labels == label].sum(axis=0) ** 2 / np.sum(labels == label) for label in np.unique(labels))
    return np.argsort(-between / np.maximum((centred**2).sum(axis=0), 1e-300), kind="stable")[:_MOST_COLUMNS]
