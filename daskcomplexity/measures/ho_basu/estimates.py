"""What each measure means, and how its value is reported."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# In the order of the outputs. For every measure, higher is harder.
MEANINGS = {
    "F1": "how little the best single column sets the class means apart",
    "F1v": "how little the best direction sets two class means apart",
    "F2": "the volume that two classes' ranges share",
    "F3": "the share of rows that the best single column leaves in two classes' shared range",
    "F4": "the share of rows that all columns, one after another, leave in the shared range",
    "L1": "how far a linear classifier's wrong rows lie from its boundary",
    "L2": "the share of its own rows that a linear classifier gets wrong",
    "L3": "the share of points between classmates that a linear classifier gets wrong",
    "N1": "the share of rows on a class boundary, in a minimum spanning tree",
    "N2": "how far the nearest classmate is, against the nearest rival",
    "N3": "the share of rows whose nearest row is a rival",
    "N4": "the share of points between classmates whose nearest row is a rival",
    "T1": "the spheres of one class that it takes to cover the rows, per row",
    "LSC": "how few rows lie nearer to a row than its nearest rival",
    "Density": "how few pairs of rows are near classmates",
    "ClsCoef": "how seldom a row's near classmates are near each other",
    "Hubs": "how few rows belong to the best connected group of near classmates",
    "T2": "columns per row",
    "T3": "principal components per row, for 95% of the variance",
    "T4": "principal components per column, for 95% of the variance",
    "C1": "how unequal the class sizes are, by entropy",
    "C2": "how unequal the class sizes are, by imbalance ratio",
}


class StandardEstimate(NamedTuple):
    """A measure's value. Where it is undefined, `value` and `error` are None and `reason` says why."""

    value: float | None
    error: float | None
    rows_used: int
    reason: str | None = None


def exact(value: float, rows: int) -> StandardEstimate:
    return StandardEstimate(float(value), 0.0, int(rows))


def undefined(reason: str, rows: int) -> StandardEstimate:
    return StandardEstimate(None, None, int(rows), reason)


def share_of_points(share: float, points: int) -> StandardEstimate:
    """A share of randomly drawn points, with its standard error."""
    return StandardEstimate(float(share), float(np.sqrt(share * (1 - share) / points)), points)


def dimensions(components: int, columns: int, rows: int) -> dict[str, StandardEstimate]:
    return {"T3": exact(components / rows, rows), "T4": exact(components / columns, rows)}


def over_pairs(values: Sequence[float], classes: int, rows: int, noise: Sequence[float] = ()) -> StandardEstimate:
    """The mean over pairs of classes. Its error comes from the pairs left out, and from each value's own `noise`."""
    count, left_out = len(values), 1 - len(values) / (classes * (classes - 1) / 2)
    variance = np.var(values, ddof=1) * left_out / count if left_out else 0
    return StandardEstimate(
        float(np.mean(values)), float(np.sqrt(variance + np.square(noise).sum() / count**2)), int(rows)
    )


def over_samples(estimates: Sequence[StandardEstimate]) -> StandardEstimate:
    """The mean over samples of one size, with their standard deviation as the error."""
    values = [estimate.value for estimate in estimates if estimate.value is not None]
    if len(estimates) == 1 or not values:
        return estimates[0]
    rows = round(np.mean([estimate.rows_used for estimate in estimates]))
    if len(values) == 1:
        return undefined(next(estimate.reason for estimate in estimates if estimate.reason), rows)
    return StandardEstimate(float(np.mean(values)), float(np.std(values, ddof=1)), rows)
