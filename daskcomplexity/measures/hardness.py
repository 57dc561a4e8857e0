"""Hardness: the share of rivals among a row's neighbours, weighted by their rank."""

import numpy as np

from .mrca import spheres

_HALF_WEIGHT_RANK = 10


def hardness(neighbors: np.ndarray, rivals: np.ndarray, class_share: np.ndarray) -> np.ndarray:
    """The weight that the neighbours leave over goes to the share of other classes."""
    left = _HALF_WEIGHT_RANK / (_HALF_WEIGHT_RANK + spheres(neighbors, "sharp"))
    taken = -np.diff(left, axis=1, prepend=1.0)
    return np.einsum("ij,ij->i", taken, rivals / np.maximum(neighbors, 1)) + left[:, -1] * (1 - class_share)
