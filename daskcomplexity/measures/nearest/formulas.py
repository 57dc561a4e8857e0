"""What follows from each row's nearest rows. A gap is a squared distance, as in search/distance.py."""

import math
from typing import NamedTuple

import numpy as np

from ...storage.table import NO_LABEL

SCALE_ROWS = 10
"""Near duplicates and outliers go by this many nearest rows, whatever `n_nearest` is."""
_SPACING = np.dtype([(name, "f8") for name in ("first", "middle", "last", "mean")])
# A near duplicate's gap is at most these shares of the usual gap to a tenth-nearest row, and to any row.
_OF_NEIGHBOURS, _OF_ALL = 0.2, 0.02
# The share of independent rows that may pass for near duplicates at the usual density, and at their own.
_CHANCE, _OWN_CHANCE = 1e-3, 1e-4
_FAR_OUT = 3  # Tukey's outer fence, in interquartile ranges.


def disagreement(labels: np.ndarray, nearest_labels: np.ndarray) -> np.ndarray:
    """kDN: the share of each row's nearest (rows, k) that have another label. NaN for a row without a label."""
    found = nearest_labels != NO_LABEL
    rivals = (found & (nearest_labels != labels[:, None])).sum(axis=1)
    return np.where(labels == NO_LABEL, np.nan, rivals / np.maximum(found.sum(axis=1), 1))


def spacing(gaps: np.ndarray) -> np.ndarray:
    """A record for each row: the gaps to its first, fifth and tenth nearest, and its mean distance to those ten."""
    gaps = gaps[:, :SCALE_ROWS]
    found = np.isfinite(gaps)
    count, rows = found.sum(axis=1), np.arange(len(gaps))
    records = np.empty(len(gaps), _SPACING)
    records["first"], records["middle"], records["last"] = (
        gaps[:, 0],
        gaps[rows, (count - 1) // 2],
        gaps[rows, count - 1],
    )
    records["mean"] = np.sqrt(gaps).sum(axis=1, where=found) / count
    return records


class Scales(NamedTuple):
    """What is near and what is far in one table."""

    near_gap: float
    near_share: float
    """A near duplicate's gap is also at most this share of the row's own gap to its tenth nearest."""
    usual: float
    """The median of the rows' mean distances."""
    fence: float

    @classmethod
    def fit(cls, sample: np.ndarray, typical_gap: float, embedded: bool) -> "Scales":
        """From a sample of `spacing`, and the typical gap between any two rows. Rows among their copies do not count.

        In d dimensions, an independent row's nearest lies within a share s of its tenth-nearest's distance with a
        chance of about 10 · s**d. So the fewer the dimensions, the nearer a near duplicate must be. Plain columns can
        be far denser in places, and are held to the row's own density too. In embeddings, such a crowd is copies.
        """
        if not len(apart := sample[sample["middle"] > 0]):
            return cls(0.0, 0.0, math.sqrt(typical_gap), math.sqrt(typical_gap))
        # Doubling the rows in a sphere multiplies its squared radius by 2**(2 / d).
        exponent = float(np.median(np.log2(apart["last"] / apart["middle"])))
        share = min(_OF_NEIGHBOURS, (_CHANCE / SCALE_ROWS) ** exponent)
        near_gap = min(share * float(np.median(apart["last"])), _OF_ALL * typical_gap)
        near_share = 1.0 if embedded else min(_OF_NEIGHBOURS, (_OWN_CHANCE / SCALE_ROWS) ** exponent)
        low, usual, high = np.quantile(apart["mean"], [0.25, 0.5, 0.75]).tolist()
        # On a grid most rows are equally far from their nearest, and the quartiles meet.
        return cls(near_gap, near_share, usual, high + _FAR_OUT * max(high - low, usual / 10))

    def near(self, spacing: np.ndarray) -> np.ndarray:
        return spacing["first"] <= np.minimum(self.near_gap, self.near_share * spacing["last"])


def best_accuracy(error: float | None, classes: int, reached: float | None) -> tuple[list[float] | None, str | None]:
    """Cover and Hart's (1967) range for the best possible accuracy, or else the reason why there is none.

    `error` is that of taking each row's label from its nearest row, and `reached` is a model's accuracy, if known.
    """
    if error is None:
        return None, "No row has a label."
    chance = (classes - 1) / classes
    if error >= chance:
        return None, "The nearest row's label does no better than a guess, so this distance bounds nothing."
    highest = 1 - chance * (1 - math.sqrt(1 - error / chance))
    if reached is not None and reached > highest:
        return None, "The quick model beats the estimate, so the rows are too few or the distance is a poor one."
    return [1 - error, highest], None
