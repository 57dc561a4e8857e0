"""What follows from each row's nearest rows. A gap is a squared distance, as in search/distance.py."""

import math
from typing import NamedTuple

import numpy as np

from ...storage.target import NO_LABEL

SCALE_ROWS = 10
"""Near duplicates and outliers go by this many nearest rows, whatever `n_nearest` is."""
# A near duplicate's gap is at most these shares of the usual gap to a tenth-nearest row, and to any row.
_OF_NEIGHBOURS, OF_ANY_ROW = 0.2, 0.02
# The share of independent rows that may pass for near duplicates at the table's usual density, and at their local one.
_FALSE_ALARMS, _LOCAL_FALSE_ALARMS = 1e-3, 1e-4
SET_WIDTH = 4
"""The gaps within a set of near copies differ by up to this factor."""
_FAR_OUT = 3  # Tukey's outer fence, in interquartile ranges.


def disagreement(labels: np.ndarray, nearest_labels: np.ndarray) -> np.ndarray:
    """kDN: the share of each row's nearest (rows, k) that have another label. NaN for a row without a label."""
    found = nearest_labels != NO_LABEL
    rivals = (found & (nearest_labels != labels[:, None])).sum(axis=1)
    return np.where(labels == NO_LABEL, np.nan, rivals / np.maximum(found.sum(axis=1), 1))


class Spacing(NamedTuple):
    """(rows,) each: the gaps to a row's first, fifth and tenth nearest, and its mean distance to those ten."""

    first: np.ndarray
    middle: np.ndarray
    last: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, gaps: np.ndarray) -> "Spacing":
        """From (rows, SCALE_ROWS) sorted gaps, which end in infinite ones where the table has fewer rows."""
        found = np.isfinite(gaps)
        count, rows = found.sum(axis=1), np.arange(len(gaps))
        mean = np.sqrt(gaps).sum(axis=1, where=found) / count
        return cls(gaps[:, 0], gaps[rows, (count - 1) // 2], gaps[rows, count - 1], mean)

    def take(self, which: np.ndarray) -> "Spacing":
        return Spacing(*(values[which] for values in self))


class Thresholds(NamedTuple):
    """What is near and what is far in one table."""

    near_gap: float
    near_share: float
    """A near duplicate's gap is also at most this share of the row's gap to its tenth nearest."""
    usual: float
    """The median of the rows' mean distances."""
    fence: float
    usual_reach: float | None = None
    """The same two for the reach, which is the distance within which a few percent of the table lie. Where they are
    None, rows are judged by their ten nearest alone."""
    reach_fence: float | None = None

    @classmethod
    def fit(
        cls, sample: Spacing, reach: np.ndarray, among_copies: np.ndarray, typical_gap: float, embedded: bool
    ) -> "Thresholds":
        """From sampled rows, and the typical gap between any two. Rows among their copies say nothing of the density.

        In d dimensions, an independent row's nearest lies within a share s of its tenth-nearest's distance with a
        chance of about 10 · s**d. So the fewer the dimensions, the nearer a near duplicate must be. Plain columns can
        be far denser in places, and are held to the row's local density too. In embeddings, such a crowd is copies.
        """
        copies_gap = SET_WIDTH * float(sample.middle[among_copies].max(initial=0))
        usual_reach, reach_fence = _median_and_fence(reach)
        if not len((apart := sample.take((sample.middle > 0) & ~among_copies)).first):
            typical = math.sqrt(typical_gap)
            return cls(copies_gap, 1.0 if embedded else _OF_NEIGHBOURS, typical, typical, usual_reach, reach_fence)
        # Doubling the rows in a sphere multiplies its squared radius by 2**(2 / d).
        exponent = float(np.median(np.log2(apart.last / apart.middle)))
        share = min(_OF_NEIGHBOURS, (_FALSE_ALARMS / SCALE_ROWS) ** exponent)
        near_gap = max(copies_gap, min(share * float(np.median(apart.last)), OF_ANY_ROW * typical_gap))
        near_share = 1.0 if embedded else min(_OF_NEIGHBOURS, (_LOCAL_FALSE_ALARMS / SCALE_ROWS) ** exponent)
        return cls(near_gap, near_share, *_median_and_fence(apart.mean), usual_reach, reach_fence)

    def copy_gap(self, spacing: Spacing) -> np.ndarray:
        """(rows,) the gap up to which another row is a near copy, as far as the ten nearest can show."""
        return np.minimum(self.near_gap, self.near_share * spacing.last)


def _median_and_fence(distances: np.ndarray) -> tuple[float, float]:
    low, median, high = np.quantile(distances, [0.25, 0.5, 0.75]).tolist()
    # On a grid most rows are equally far from their nearest, and the quartiles meet.
    return median, high + _FAR_OUT * max(high - low, median / 10)


def best_accuracy(error: float, classes: int, reached: float | None) -> tuple[list[float] | None, str | None]:
    """Cover and Hart's (1967) range for the best possible accuracy, or else the reason why there is none.

    `error` is that of taking each row's label from its nearest row, and `reached` is a model's accuracy, if known.
    """
    chance = (classes - 1) / classes
    if error >= chance:
        return None, "Copies aside, the nearest row's label does no better than a guess, so it bounds nothing."
    highest = 1 - chance * (1 - math.sqrt(1 - error / chance))
    if reached is not None and reached > highest:
        return None, "The quick model beats the estimate, so the rows are too few or the distance is a poor one."
    return [1 - error, highest], None
