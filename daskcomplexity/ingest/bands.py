"""Quantile bands, which stand in for classes wherever a quantity's rivals are counted."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..errors import amount

_MOST_BANDS, _FEWEST_ROWS_IN_BAND = 5, 20


def band_edges(sample: np.ndarray, extremes: Sequence[float]) -> list[float]:
    """The largest value of each band but the last. Equal values share a band, and the other rows are divided evenly."""
    left, edges = np.sort(np.append(sample, extremes)), []
    for bands in range(int(np.clip(len(sample) // _FEWEST_ROWS_IN_BAND, 2, _MOST_BANDS)), 1, -1):
        distinct, sizes = np.unique(left, return_counts=True)
        if len(distinct) < 2:
            break
        edges.append(float(distinct[np.argmin(np.abs(np.cumsum(sizes[:-1]) - len(left) / bands))]))
        left = left[left > edges[-1]]
    return edges


def band_names(edges: Sequence[float]) -> list[str]:
    """Such as "up to 837", "837 to 1,698" and "over 1,698", with as many digits as tell the edges apart."""
    digits = next((count for count in range(3, 17) if len({amount(edge, count) for edge in edges}) == len(edges)), 17)
    shown = [amount(edge, digits) for edge in edges]
    return [f"up to {shown[0]}", *(f"{low} to {high}" for low, high in pairwise(shown)), f"over {shown[-1]}"]
