"""What a row's other labels say of each label. Songs that are angry are seldom calm, whatever their columns show.

    log odds of label k = intercept + slope × logit p[k] + Σ weight × (has[j] − p[j])     over a few companions j

This serves only to check labels. The figures on how well they are predicted come from the columns alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from ....engine.executor import Executor
from ....engine.run import Run
from ....engine.step import Task
from ....learning.folds import SAMPLE, class_rates
from ....learning.label_sets.blend import fit_logistic
from ....learning.label_sets.predictions import read_label_p
from ....learning.packing import flatten, unflatten
from ....learning.planning import chunk_ranges
from ....storage import ranks
from ....storage.label_sets import read_sets
from ....storage.store import Store
from ....storage.table import load_table
from ....storage.target import NO_LABEL, load_target, read_labels

_SAMPLE, _FIT = "measures.companions.sample", "measures.companions"
_MOST_COMPANIONS, _STANDARD_ERRORS = 8, 3
_MOST_CELLS, _MOST_ROWS, _FEWEST_ROWS = 4_000_000, 50_000, 8_000
_FEWEST_ON_A_SIDE = 10
_PRECISION_OF_INTERCEPT, _PRECISION_OF_SLOPE, _PRECISION_OF_WEIGHT = 0.1, 10, 0.5


class Companions(NamedTuple):
    labels: np.ndarray
    """(most companions, labels) int32. An unused place has weight 0."""
    weights: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    def log_odds(self, p: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(rows, labels) float64, which never depends on whether the row has that label itself."""
        log_odds, residuals = self.intercepts + self.slopes * log_odds_of(p), members - p
        for labels, weights in zip(self.labels, self.weights):
            if weights.any():
                log_odds += weights * residuals[:, labels]
        return log_odds


def log_odds_of(p: np.ndarray) -> np.ndarray:
    return logit(p.astype(np.float64).clip(1e-7, 1 - 1e-7))


def fit_companions(executor: Executor, run: Run) -> None:
    """Prepare `read_companions`."""
    jobs = [(run.settings.random_state, chunks) for chunks in chunk_ranges(run.store)]
    executor.step(run.store, _SAMPLE, _sample, jobs)
    executor.step(run.store, _FIT, _fit, [()])


def read_companions(store: Store) -> Companions:
    return unflatten(Companions, store.work.read_arrays(f"{_FIT}/0"), "companions")


def _sample(task: Task, seed: int, chunks: range) -> None:
    store, table, target, parts = task.store, load_table(task.store), load_target(task.store), []
    rates = class_rates(
        np.array(target.class_rows), np.clip(_MOST_CELLS // len(target.labels), _FEWEST_ROWS, _MOST_ROWS)
    )
    for span in map(table.span, chunks):
        strata = read_labels(store, span)
        drawn = (strata != NO_LABEL) & (ranks.rank(np.r_[span], seed, SAMPLE) < rates[strata])
        parts.append((read_label_p(store, span)[drawn], read_sets(store, span)[drawn], 1 / rates[strata[drawn]]))
    store.work.write_arrays(task.name, dict(zip(("p", "members", "stands_for"), map(np.concatenate, zip(*parts)))))


def _fit(task: Task) -> None:
    parts = list(task.store.work.read_step(_SAMPLE, len(chunk_ranges(task.store))))
    sample = (np.concatenate([arrays[name] for arrays in parts]) for name in ("p", "members", "stands_for"))
    task.store.work.write_arrays(task.name, flatten(companions_of(*sample), "companions"))


def companions_of(p: np.ndarray, members: np.ndarray, stands_for: np.ndarray) -> Companions:
    rows, labels = members.shape
    residuals, shape = members - p, (_MOST_COMPANIONS, labels)
    found = Companions(np.zeros(shape, np.int32), np.zeros(shape), np.zeros(labels), np.ones(labels))
    # The score test of each weight. Its variance is the larger of the expected and the observed, so that two rare
    # labels do not become companions by meeting once.
    variances, squares = p * (1 - p), residuals**2
    scores = np.abs(residuals.T @ residuals) / np.sqrt(np.maximum(variances.T @ squares, squares.T @ squares) + 1e-6)
    np.fill_diagonal(scores, 0)
    sizes, row_weights = members.sum(axis=0), stands_for / stands_for.mean()
    for label in np.flatnonzero(np.minimum(sizes, rows - sizes) >= _FEWEST_ON_A_SIDE):
        chosen = np.argsort(-scores[label], kind="stable")[:_MOST_COMPANIONS]
        if not len(chosen := chosen[scores[label, chosen] > max(_STANDARD_ERRORS, np.sqrt(2 * np.log(labels)))]):
            continue
        columns = np.column_stack([np.ones(rows), log_odds_of(p[:, label]), residuals[:, chosen]])
        precision = np.r_[_PRECISION_OF_INTERCEPT, _PRECISION_OF_SLOPE, np.full(len(chosen), _PRECISION_OF_WEIGHT)]
        weights = fit_logistic(columns, members[:, label], row_weights, np.r_[0, 1, np.zeros(len(chosen))], precision)
        found.intercepts[label], found.slopes[label] = weights[:2]
        found.labels[: len(chosen), label], found.weights[: len(chosen), label] = chosen, weights[2:]
    return found
