"""The probability of each quantile band, which MRCA's learned space takes for that of a class."""

import numpy as np

from ...storage.target import Target
from .scale import Scale

# No band is ruled out, since some values are wrong.
_LEAST_PART_OF_SHARE = 0.01


def in_spreads(points: np.ndarray, median: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """How many spreads each point of the compressed scale lies above the median. It is negative below."""
    return (points - median) / np.where(points < median, *spreads)


def band_probabilities(target: Target, scale: Scale, median: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """(rows, bands), by Student's t with two degrees of freedom."""
    edges = in_spreads(scale.compressed(np.array(target.edges) + scale.resolution / 2)[:, None], median, spreads)
    p = np.diff(0.5 + edges / (2 * np.sqrt(2 + edges**2)), axis=0, prepend=0, append=1).T
    return (1 - _LEAST_PART_OF_SHARE) * p + _LEAST_PART_OF_SHARE * target.shares
