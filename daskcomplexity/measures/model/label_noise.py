"""Estimate how often each class is given each other label, from the histograms of the out-of-fold probabilities.

Among the rows that look most like a class, other labels are mistakes or overlap, so their share is an upper bound on
the class's noise rate. It counts as the rate only where those rows lie on a plateau.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import gammaln

from ...engine.reduction import Arrays
from ...learning.packing import flatten, put_packed, read_packed, unflatten
from ...learning.predictions import LIKELIEST
from ...storage.store import Store
from .histograms import BINS, UNITS_PER_ROW, from_top
from .plateau import Curve, curve_of, find_plateau

GROUP = "label_noise"
_FEWEST_TOP_ROWS, _FEW_MISTAKES, _CAUTION = 20, 10, 2.0
# The plateaus of further and smaller classes are sought in their joint curve.
_MOST_TESTED_ALONE, _FEWEST_ROWS_ALONE = 32, 30
# A rate is too low for overlap to matter if it is below this, or below this part of the other classes' share.
_NEGLIGIBLE_RATE, _NEGLIGIBLE_PART = 0.005, 0.03
# The strengths of prior, in rows, among which empirical Bayes chooses. The strongest comes first, and wins a tie.
_PRIOR_ROWS = 2.0 ** np.arange(12, -2, -1)[:, None]
_LUCK, _MATERIAL_CHANGE = 3, 0.25


class Destinations(NamedTuple):
    """Which labels the mistakes of each of K classes get. Only the pairs that were seen are listed."""

    pairs: np.ndarray
    """(pairs,) true × K + given, in ascending order."""
    pair_shares: np.ndarray
    """(pairs,) the share of the true class's mistakes that is set down to the pair."""
    rest: np.ndarray
    """(K,) the share that is left, which spreads over all other labels in proportion to `usual`."""
    usual: np.ndarray
    """(K,) shares that sum to 1."""

    def between(self, true: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The share of the mistakes of class `true` that get the label `given`, which is another class."""
        keys = true.astype(np.int64) * len(self.rest) + given
        position = np.searchsorted(self.pairs, keys)
        listed = np.where(np.append(self.pairs, -1)[position] == keys, np.append(self.pair_shares, 0)[position], 0)
        return listed + self.rest[true] * self.usual[given] / (1 - self.usual[true])

    def arrivals(self, leaving: np.ndarray) -> np.ndarray:
        """(K,) how much each label gains when so much leaves each class."""
        true, given = np.divmod(self.pairs, len(self.rest))
        spreading = leaving * self.rest / (1 - self.usual)
        listed = np.bincount(given, leaving[true] * self.pair_shares, len(self.rest))
        return listed + self.usual * (spreading.sum() - spreading)


class LabelNoise(NamedTuple):
    """What the histograms say of K classes."""

    rate: np.ndarray
    """(K,) the share of each true class that is given another label. It is 0 for a class that is set aside."""
    set_aside: np.ndarray
    """(K,) whether the class's mistakes cannot be told from overlap."""
    destinations: Destinations
    share_at_most: np.ndarray
    """The share of all labels that is wrong, if all overlap that could be mistakes is."""
    true_shares: np.ndarray
    """(K,) the classes' shares without the mistakes."""
    first_top_bin: np.ndarray
    """(histograms,) the lowest bin of the rows that look most like the class."""
    top_rates: np.ndarray
    """(histograms,) the share of other labels among those rows."""
    calibration: np.ndarray
    """(2, K or 1, bins): the rows that have the label, and all rows, in the bin's block of an isotonic regression.
    With more than LIKELIEST classes, one regression serves them all."""

    @property
    def share(self) -> float:
        return float(self.true_shares @ self.rate)


def estimate(counts: Arrays) -> LabelNoise:
    """From the merged result of `histograms.count`."""
    others, agreeing = counts["by_bin"] / UNITS_PER_ROW
    label_rows = counts["by_label"] / UNITS_PER_ROW
    histogram_of = np.arange(len(label_rows)) % len(others)
    first_top_bin = _purest_rows(others, agreeing)
    top_others, top_rows = _at_top(counts, first_top_bin)
    top_rates = _shrunken_rates(top_others, top_rows)
    destinations, highest = _destinations(counts, first_top_bin), top_rates[histogram_of]
    widest_shares = _true_shares(label_rows, highest, destinations)
    spans = 1 - highest - destinations.arrivals(widest_shares * highest) / np.maximum(1 - widest_shares, 1e-9)
    on_plateau, floors = (values[histogram_of] for values in _plateaus(counts, top_rates, spans, widest_shares))

    set_aside = ~on_plateau
    if len(label_rows) == 2:
        rate = np.where(on_plateau, _between(highest, top_rows, floors), 0)
    elif set_aside.mean() > 0.5:
        rate, set_aside = np.zeros(len(label_rows)), np.ones(len(label_rows), bool)
    else:
        # A few classes that overlap are taken to be mislabelled no more often than the others.
        typical = np.average(highest[on_plateau], weights=label_rows[on_plateau] + 1)
        rate, set_aside = np.where(on_plateau, highest, np.minimum(highest, typical)), np.zeros(len(label_rows), bool)
    return LabelNoise(
        rate,
        set_aside,
        destinations,
        np.array(widest_shares @ np.maximum(highest, rate)),
        _true_shares(label_rows, rate, destinations),
        first_top_bin,
        top_rates,
        _calibration(others, agreeing),
    )


def for_scored_rows(counts: Arrays, stored: LabelNoise) -> tuple[LabelNoise, bool]:
    """The noise of new rows, and whether they contradict the model in a way that mistakes do not explain.

    The stored rates hold, unless the rows that look most like a class have clearly more or fewer other labels.
    """
    others, rows = _at_top(counts, stored.first_top_bin)
    # Each class is tried, and then all together.
    found, expected = (np.append(values, values.sum()) for values in (others, rows * stored.top_rates))
    # The expectation has an error too, which is taken to be as large as the count's.
    margin = np.maximum(_LUCK * np.sqrt(2 * expected + 1), _MATERIAL_CHANGE * expected)
    if (np.abs(found - expected) <= margin).all():
        return stored, False
    noise = estimate(counts)
    if (found <= expected + margin).all() or not (noise.set_aside & ~stored.set_aside).any():
        return noise, False
    at_most = max(float(stored.share_at_most), found[-1] / rows.sum())
    return stored._replace(set_aside=np.ones_like(stored.set_aside), share_at_most=np.array(at_most)), True


def save_label_noise(store: Store, noise: LabelNoise) -> None:
    # The group comes first, so that Zarr finds its arrays under it.
    store.write_attributes(GROUP, {})
    store.write_attributes(GROUP, {"index": put_packed(store, GROUP, flatten(noise, GROUP))})


@lru_cache(maxsize=2)
def load_label_noise(store: Store) -> LabelNoise:
    return unflatten(LabelNoise, read_packed(store, GROUP, store.attributes(GROUP)["index"]), GROUP)


def _purest_rows(others: np.ndarray, agreeing: np.ndarray) -> np.ndarray:
    """For each histogram, the bin from which the rows give the tightest bound on the rate, with luck allowed for."""
    rows = from_top(others + agreeing)
    share, some_rows = (from_top(others) + 1) / (rows + 2), np.maximum(rows, 1e-9)
    bound = share + _CAUTION * (np.sqrt(share * (1 - share) / some_rows) + 2 / some_rows)
    fewest = np.minimum(_FEWEST_TOP_ROWS, agreeing.sum(axis=1, keepdims=True) / 2)
    return np.argmin(np.where(rows >= fewest, bound, np.inf), axis=1)


def _at_top(counts: Arrays, first_top_bin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each histogram, the top rows that have another label, and all top rows."""
    others, agreeing = from_top(counts["by_bin"])[:, np.arange(len(first_top_bin)), first_top_bin] / UNITS_PER_ROW
    return others, others + agreeing


def _shrunken_rates(others: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each class's rate, drawn to the mean of three or more as far as a beta-binomial model finds them alike."""
    if len(rows) == 2:
        return (others + 0.5) / (rows + 1)
    mean = (others.sum() + 0.5) / (rows.sum() + 1)
    log_likelihood = (
        _log_rising(_PRIOR_ROWS * mean, others)
        + _log_rising(_PRIOR_ROWS * (1 - mean), rows - others)
        - _log_rising(_PRIOR_ROWS, rows)
    )
    prior_rows = _PRIOR_ROWS[log_likelihood.sum(axis=1).argmax()]
    # No count shows a rate to be 0, so each class is granted at least a third of a mistake.
    return np.maximum(others + prior_rows * mean, 1 / 3) / (rows + prior_rows + 1 / 3)


def _between(top_rates: np.ndarray, top_rows: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """The top rows can be lucky, and the fitted curve can have the wrong shape. A rate between the two errs least."""
    top_mistakes = top_rates * top_rows
    plausible = (top_mistakes + _CAUTION * (np.sqrt(top_mistakes) + 2)) / np.maximum(top_rows, 1)
    weight_of_top = 0.5 * top_mistakes / (top_mistakes + _FEW_MISTAKES)
    return weight_of_top * top_rates + (1 - weight_of_top) * np.minimum(floors, plausible)


def _log_rising(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The logarithm of the rising factorial."""
    return gammaln(start + steps) - gammaln(start)


def _destinations(counts: Arrays, first_top_bin: np.ndarray) -> Destinations:
    """The labels of the top rows, drawn to a usual spread as far as a Dirichlet-multinomial model allows."""
    label_rows, classes = counts["by_label"] / UNITS_PER_ROW, len(counts["by_label"])
    bins, cell_pairs = np.divmod(counts["cells"], classes**2)
    at_top = bins >= first_top_bin[cell_pairs // classes % len(first_top_bin)]
    pairs, position = np.unique(cell_pairs[at_top], return_inverse=True)
    pair_rows = np.bincount(position, counts["by_cell"][at_top] / UNITS_PER_ROW, len(pairs))
    true, given = np.divmod(pairs, classes)
    mistakes = np.bincount(true, pair_rows, classes)
    # Mistakes may fall evenly or by the classes' shares. The square root lies between the two.
    usual = np.sqrt(label_rows + 1) / np.sqrt(label_rows + 1).sum()
    log_likelihood = _log_rising(_PRIOR_ROWS * usual[given] / (1 - usual[true]), pair_rows).sum(axis=1)
    log_likelihood -= _log_rising(_PRIOR_ROWS, mistakes).sum(axis=1)
    prior_rows = _PRIOR_ROWS[log_likelihood.argmax()]
    return Destinations(pairs, pair_rows / (mistakes + prior_rows)[true], prior_rows / (mistakes + prior_rows), usual)


def _true_shares(label_rows: np.ndarray, rate: np.ndarray, destinations: Destinations) -> np.ndarray:
    """The classes' shares that these mistakes would turn into the labels' shares, by iterative scaling."""
    shares = label_shares = (label_rows + 1e-6) / (label_rows + 1e-6).sum()
    for _ in range(50):
        shares = shares * label_shares / np.maximum(shares * (1 - rate) + destinations.arrivals(shares * rate), 1e-12)
        shares /= shares.sum()
    return shares


def _plateaus(
    counts: Arrays, rates: np.ndarray, spans: np.ndarray, true_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each histogram, whether its rate can be set down to mistakes, and the floor of its curve."""
    others, agreeing = counts["by_bin"] / UNITS_PER_ROW
    histogram_of = np.arange(len(true_shares)) % len(rates)
    label_rows = np.bincount(histogram_of, counts["by_label"] / UNITS_PER_ROW)
    all_rows = label_rows.sum() * np.bincount(histogram_of)
    true_rows = label_rows.sum() * np.bincount(histogram_of, true_shares)

    def curve(number: int) -> Curve:
        # Rows that do not list the class among their likeliest come last.
        rows_from_top = np.r_[0, np.cumsum((others[number] + agreeing[number])[::-1]), all_rows[number]]
        others_from_top = np.r_[0, np.cumsum(others[number, ::-1]), all_rows[number] - label_rows[number]]
        return curve_of(rows_from_top, others_from_top, true_rows[number])

    negligible = np.maximum(_NEGLIGIBLE_RATE, _NEGLIGIBLE_PART * (1 - label_rows / np.maximum(all_rows, 1e-9)))
    found, floors = rates < negligible, rates.copy()
    largest_first = [number for number in np.argsort(-label_rows, kind="stable") if label_rows[number]]
    alone = [number for number in largest_first[:_MOST_TESTED_ALONE] if label_rows[number] >= _FEWEST_ROWS_ALONE]
    for tested in [*([number] for number in alone), largest_first[len(alone) :]]:
        # Only two classes make use of their floors.
        if not tested or (len(rates) > 2 and found[tested].all()):
            continue
        joint = Curve(*(np.sum(parts, axis=0) for parts in zip(*map(curve, tested))))
        rate, span = (np.average(values[tested], weights=label_rows[tested]) for values in (rates, spans))
        if (plateau := find_plateau(joint, rate, span)).found:
            found[tested], floors[tested] = True, plateau.floor
    return found, floors


def _calibration(others: np.ndarray, agreeing: np.ndarray) -> np.ndarray:
    if len(others) > LIKELIEST:
        others, agreeing = others.sum(axis=0, keepdims=True), agreeing.sum(axis=0, keepdims=True)
    by_block = np.zeros((2, *others.shape))
    for number, (hits, rows) in enumerate(zip(agreeing, others + agreeing)):
        if len(used := np.flatnonzero(rows)):
            starts = used[isotonic_regression(hits[used] / rows[used], weights=rows[used]).blocks[:-1]]
            starts[0] = 0
            sums = np.add.reduceat([hits, rows], starts, axis=1)
            by_block[:, number] = np.repeat(sums, np.diff(starts, append=BINS), axis=1)
    return by_block
