"""A quantity's suggested values as someone would write them into the table."""

import numpy as np

from ..storage.target import Target

# A suggestion keeps the digits down to this share of its expected error.
_OF_THE_SPREAD = 0.1
_MOST_DECIMALS = 20


def rounded_suggestions(target: Target, suggested: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Whole numbers if the label's values are."""
    if target.whole:
        return np.rint(suggested) + 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        decimals = np.ceil(-np.log10(_OF_THE_SPREAD * spread)).clip(0)
    scale = 10.0 ** np.where(decimals <= _MOST_DECIMALS, decimals, 0)
    return np.where(decimals <= _MOST_DECIMALS, np.rint(suggested * scale) / scale + 0.0, suggested)
