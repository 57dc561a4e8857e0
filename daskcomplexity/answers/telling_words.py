"""The words that tell each class from the others, counted in a seeded sample of a text column."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..engine.executor import Executor, groups
from ..errors import amount
from ..ingest.texts.ngrams import MOST_CHARACTERS, shortened
from ..ingest.texts.phrases import distinct_leaders, phrase_matrix
from ..learning.folds import class_rates
from ..measures.drift.evidence import Shares, threshold_for
from ..storage import ranks
from ..storage.label_sets import read_sets
from ..storage.target import Target
from ..storage.texts import read_texts
from ..storage.view import StoredRun

MOST_SIDES = 100
_FEWEST_ROWS, _MOST_ROWS, _MOST_CHARACTERS = 200, 20_000, 2_000_000
_FEWEST_TEXTS, _LEAST_RATIO, _AMPLE_RATIO = 3, 1.5, 100
_PURPOSE = 42


class Word(NamedTuple):
    phrase: str
    inside: float
    """The share of the side's texts that have it."""
    outside: float


class Telling(NamedTuple):
    words: dict[str, list[Word]]
    """By side: a class, a label of a set, or a quantity's low or high end. The strongest word comes first."""
    texts: int
    """The distinct texts that were counted."""
    is_sample: bool


class _Sides(NamedTuple):
    names: list[str]
    members: Callable[[StoredRun, slice], np.ndarray]
    """(rows, sides) bool."""


def _largest(rows: list[int]) -> np.ndarray:
    return np.argsort(-np.array(rows), kind="stable")[: min(MOST_SIDES, np.count_nonzero(rows))]


def _classes(target: Target) -> _Sides:
    codes = _largest(target.class_rows)
    return _Sides([str(target.classes[k]) for k in codes], lambda stored, span: stored.labels(span)[:, None] == codes)


def _labels(target: Target) -> _Sides:
    codes = _largest(target.label_rows)
    return _Sides([str(target.labels[k]) for k in codes], lambda stored, span: read_sets(stored.store, span)[:, codes])


def _ends(target: Target) -> _Sides:
    """About the lowest and the highest third."""
    below = np.cumsum(target.shares)[:-1]
    low, high = (target.edges[np.abs(below - share).argmin()] for share in (1 / 3, 2 / 3))

    def members(stored: StoredRun, span: slice) -> np.ndarray:
        values = stored.values(span)
        return np.column_stack([values > high, values <= low])

    return _Sides([f"Above {amount(high)}", f"Up to {amount(low)}"], members)


_SIDES = {"classification": _classes, "multilabel": _labels, "regression": _ends}


def telling_words(executor: Executor, stored: StoredRun, column: dict[str, Any], count: int) -> Telling:
    """At most `count` for each side. Each is clearly commoner there than elsewhere, beyond luck over all words."""
    table, target = stored.table, stored.target
    length = np.clip(column["text"]["characters"] / table.rows, 1, MOST_CHARACTERS)
    wanted = int(np.clip(_MOST_CHARACTERS / length, _FEWEST_ROWS, _MOST_ROWS))
    # A row without a label takes the last rate.
    rates = np.append(class_rates(np.array(target.class_rows), wanted), 0).clip(max=1)
    parts = executor.run("words", [(_sample, stored, column, rates, part) for part in groups(len(table.chunks))])
    # Copies count once, or one repeated message would make all its words telling.
    sample = dict(pair for part in parts for pair in part)
    names = _SIDES[target.kind](target).names
    matrix, phrases = phrase_matrix((text for text, _ in sample), _FEWEST_TEXTS)
    members = np.frombuffer(b"".join(sides for _, sides in sample), bool).reshape(len(sample), len(names))
    weights, threshold = np.array(list(sample.values())), threshold_for(max(len(phrases) * len(names), 1))
    words = {
        name: _leading(matrix, phrases, is_member, weights, threshold, count)
        for name, is_member in zip(names, members.T)
    }
    return Telling(words, len(sample), bool((rates[:-1][np.array(target.class_rows) > 0] < 1).any()))


def _sample(
    stored: StoredRun, column: dict[str, Any], rates: np.ndarray, chunks: range
) -> list[tuple[tuple[str, bytes], float]]:
    """Each sampled text with the sides that it is on, and the number of rows that it stands for."""
    sides, sample = _SIDES[stored.target.kind](stored.target), []
    for span in map(stored.table.span, chunks):
        texts, rate = read_texts(stored.store, column, span), rates[stored.labels(span)]
        drawn = (ranks.rank(np.r_[span], stored.settings.random_state, _PURPOSE) < rate) & (texts != "")
        keys = zip(map(shortened, texts[drawn]), map(bytes, np.ascontiguousarray(sides.members(stored, span)[drawn])))
        sample += list(zip(keys, (1 / rate[drawn]).tolist()))
    return sample


def _leading(
    matrix: sparse.csc_array,
    phrases: list[str],
    is_member: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    count: int,
) -> list[Word]:
    def shares(weights: np.ndarray) -> Shares:
        others, members = weights * ~is_member, weights * is_member
        return Shares(others @ matrix, others.sum(), members @ matrix, members.sum())

    evidence, whole = shares(np.ones(len(weights))).log_likelihood_ratio, shares(weights)
    ratio = (whole.now / np.maximum(whole.was, 1e-9)).clip(1, _AMPLE_RATIO)
    # Evidence alone would favour "the" and "a", which are a little commoner in longer texts.
    scores = np.where((evidence > threshold) & (ratio >= _LEAST_RATIO), evidence * np.log(ratio), 0)
    leaders = distinct_leaders(matrix[is_member], phrases, scores, count)
    return [Word(phrases[k], float(whole.now[k]), float(whole.was[k])) for k in leaders]
