"""The model's errors over all labelled rows, from sums that add up, with standard errors that count groups."""

from collections.abc import Callable

import numpy as np

from ...base import Summary
from ..batches import BATCHES, jackknife_error


def tally(centred: np.ndarray, residuals: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """(batches, 6) sums. `centred` holds the values less the baseline's guess, and NaN for a row to leave out."""
    known = ~np.isnan(centred)
    centred, residuals = centred[known], residuals[known]
    terms = None, centred, centred**2, np.abs(centred), residuals**2, np.abs(residuals)
    return np.column_stack([np.bincount(batch[known], term, BATCHES) for term in terms]).astype(float)


def _r2(sums: np.ndarray) -> float | None:
    rows, total, squares, _, squared_error, _ = sums.tolist()
    variation = squares - total**2 / rows if rows else 0
    return 1 - squared_error / variation if variation > 1e-12 * squares else None


def _mean(term: int, power: float = 1) -> Callable[[np.ndarray], float | None]:
    return lambda sums: float(max(sums[term] / sums[0], 0) ** power) if sums[0] else None


def reached(by_batch: np.ndarray) -> Summary:
    found: Summary = {}
    for name, figure in {"r2": _r2, "mae": _mean(5), "rmse": _mean(4, 0.5), "baseline_mae": _mean(3)}.items():
        found[name] = figure(by_batch.sum(axis=0))
        found[f"{name}_error"] = None if found[name] is None else jackknife_error(figure, by_batch)
    return found
