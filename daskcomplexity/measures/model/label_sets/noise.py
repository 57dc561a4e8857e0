"""How often each label is missing from a set, and how often it is there wrongly.

Each label is a problem of two classes, "lacks" and "has", and gets the estimate of label noise that classes get. What
follows from it depends only on the bin of a row's log odds, so it is kept as tables.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ....learning.packing import flatten, put_packed, read_packed, unflatten
from ....learning.predictions import likeliest
from ....storage.store import Store
from .. import label_noise
from ..copies import Copies
from ..formulas import row_scores
from ..histograms import BINS, bin_of_log_odds, central_log_odds
from ..label_noise import GROUP, LabelNoise
from .companions import Companions

# The ranking allows for this rate of further mistakes on doubtful rows, which is where people's mistakes fall.
_DOUBTFUL_RATE = 0.02
_RATE_LUCK = 1.5
# A label's own rate counts for half once it stands for so many mistakes. The rest is the rate of all labels.
_TELLING_MISTAKES = 100
# That holds for a label whose false positive and false negative rates add up to this. A clearer one needs fewer.
_USUAL_ERRORS = 0.4


class SetNoise(NamedTuple):
    """An axis of length 2 is "lacks" and "has"."""

    companions: Companions
    by_label: LabelNoise
    """Each array has a further first axis, of the labels."""
    checked: np.ndarray
    """(labels,) whether the model knows enough of the label to doubt it."""
    chance: np.ndarray
    """(labels, 2, bins) float32: the chance that what was given is wrong. NaN where that cannot be known."""
    suspect: np.ndarray
    """(labels, 2, bins) bool."""
    given_by_mistake: np.ndarray
    """(labels, 2): for the ranking, how often a row is given this side although it is of the other."""

    def of(self, label: int) -> LabelNoise:
        arrays = flatten(self.by_label, GROUP)
        return unflatten(LabelNoise, {name: values[label] for name, values in arrays.items()}, GROUP)


def count_bins(log_odds: np.ndarray, members: np.ndarray, units: np.ndarray | None = None) -> np.ndarray:
    """(labels, 2, bins): histograms of the log odds among the rows that lack each label, and that have it."""
    labels = members.shape[1]
    cells = (2 * np.arange(labels) + members) * BINS + bin_of_log_odds(log_odds)
    weights = None if units is None else np.repeat(units, labels)
    return np.bincount(cells.ravel(), weights, labels * 2 * BINS).astype(np.int64).reshape(labels, 2, BINS)


def estimate_label(by_bin: np.ndarray, stored: LabelNoise | None) -> LabelNoise:
    """From one label's (2, bins) of `count_bins`. Scored rows keep the `stored` rates unless they show others."""
    lacks, has = by_bin
    counts = {
        "by_bin": np.array([[has[::-1], lacks], [lacks[::-1], has]]),
        "by_label": by_bin.sum(axis=1),
        # With two classes, a mistake has only one place to go.
        **dict.fromkeys(("cells", "by_cell"), np.empty(0, np.int64)),
    }
    return label_noise.estimate(counts) if stored is None else label_noise.for_scored_rows(counts, stored)[0]


def stacked(noises: list[LabelNoise]) -> dict[str, np.ndarray]:
    """Several labels' estimates as named arrays, each with a further first axis."""
    parts = [flatten(noise, GROUP) for noise in noises]
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


def drawn_to_usual(noise: LabelNoise, usual: LabelNoise, by_bin: np.ndarray) -> LabelNoise:
    """Each label's rates, drawn to the `usual` ones of all labels together. `by_bin` is as from `count_bins`, in rows.

    Among many labels some show a plateau by luck, above all those that the model often gets wrong, and others miss
    theirs. One that shows none is taken to be wrong no more often than is usual.
    """
    rows, predicted = by_bin.sum(axis=2), by_bin[:, :, BINS // 2 :].sum(axis=2)
    errors = 1 + np.subtract(*(predicted / np.maximum(rows, 1e-9)).T)
    telling = _TELLING_MISTAKES * np.maximum(errors / _USUAL_ERRORS, 0.2)[:, None] ** 2
    borrows = noise.set_aside & ~usual.set_aside
    rate = np.where(borrows, np.minimum(noise.top_rates, usual.rate), noise.rate)
    mistakes = rows * np.maximum(rate, usual.rate)
    rate = usual.rate + (rate - usual.rate) * mistakes / (mistakes + telling)
    return noise._replace(rate=rate, set_aside=noise.set_aside & ~borrows)


def tabulate(companions: Companions, noise: LabelNoise, checked: np.ndarray, rows: np.ndarray) -> SetNoise:
    """`rows` is (labels, 2): those of the table that the model was fitted on."""
    shares, shape = (rows + 0.5) / (rows.sum(axis=1, keepdims=True) + 1), (len(checked), 2, BINS)
    tables = np.full(shape, np.nan, np.float32), np.zeros(shape, bool)
    found = SetNoise(companions, noise, checked, *tables, _for_ranking(noise, rows, shares) * checked[:, None])
    log_odds, given = np.tile(central_log_odds(), 2), np.repeat([0, 1], BINS)
    probabilities = likeliest(expit(np.column_stack([-log_odds, log_odds])), given)
    for label in np.flatnonzero(checked).tolist():
        scores = row_scores(probabilities, given, shares[label], found.of(label), Copies.none(given))
        found.chance[label], found.suspect[label] = (
            scores["chance_wrong"].reshape(2, -1),
            scores["suspect"].reshape(2, -1),
        )
    return found


def _for_ranking(noise: LabelNoise, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The ranking is sensitive to luck in the rates, so it draws them once more to those of all labels, and to even."""
    known = rows * ~noise.set_aside
    usual = (noise.rate * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    mistakes = known * np.maximum(noise.rate, usual)
    rates = usual + (noise.rate - usual) * mistakes / (mistakes + _TELLING_MISTAKES)
    even = np.sqrt((rates + 1e-9).prod(axis=1, keepdims=True))
    return np.clip(even, rates / _RATE_LUCK, rates * _RATE_LUCK)[:, ::-1] + _DOUBTFUL_RATE * shares


def save_set_noise(store: Store, noise: SetNoise) -> None:
    # The group comes first, so that Zarr finds its arrays under it.
    store.write_attributes(GROUP, {})
    store.write_attributes(GROUP, {"index": put_packed(store, GROUP, flatten(noise, GROUP))})


@lru_cache(maxsize=2)
def load_set_noise(store: Store) -> SetNoise:
    return unflatten(SetNoise, read_packed(store, GROUP, store.attributes(GROUP)["index"]), GROUP)
