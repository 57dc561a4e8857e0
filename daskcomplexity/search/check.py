"""Check sampled counts against the exact counts of a few hundred seeded rows, the pilot.

The pilot first sets how far the search goes. Its rows are then counted along with all others, and the summary reports
how far their final scores are from the exact ones.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np

from ..engine.run import Run
from ..storage import ranks
from ..storage.target import load_target
from .shells import Counts, Tolerance

PILOT = 41  # The purpose of the seeded draw.
_FEWEST_ROWS, _MOST_ROWS, _MOST_COUNTS = 128, 640, 2**18
# The pilot is only a sample, so it must keep within a share of the tolerance, with standard errors to spare.
_SHARE_OF_TOLERANCE, _STANDARD_ERRORS = 0.8, 1.5
_ERROR_OF_THE_MEAN = 0.02
# Stated errors are corrected as far as the true ones differ from them by more than so many standard errors.
# They are never lowered much, because large errors are rare, and the pilot may just have met none.
_LEEWAY, _LEAST_VARIANCE_FACTOR = 0.6, 0.6


class CheckFindings(TypedDict):
    """The errors of `score` in so many `rows`: their rms, the rms of those that were stated, and that of the mean."""

    score: str
    rows: int
    rms_error: float
    stated_error: float
    mean_error: float
    exact_mean: float


class Tuning(NamedTuple):
    """What the pilot has set, and its rows' exact scores."""

    effort: int
    """The sampled rows that settle a shell on the ladder, or the budget of rows in visited cells."""
    variance_factor: float
    rows: list[int]
    exact: list[float]

    def findings(self, score: str, checked: Iterable[list[float]]) -> CheckFindings:
        """`checked` has each pilot row's number, final score and stated error."""
        _, scores, stated = np.array(sorted(checked)).T
        exact = np.array(self.exact)[np.argsort(self.rows)]
        return {
            "score": score,
            "rows": len(exact),
            "rms_error": float(np.sqrt(np.mean((scores - exact) ** 2))),
            "stated_error": float(np.sqrt(np.mean(stated**2))),
            "mean_error": float(np.mean(scores - exact)),
            "exact_mean": float(exact.mean()),
        }


def pilot_rate(run: Run, shells: int) -> float:
    """The share of the run's labelled rows that is checked. Very many shells leave room for fewer rows."""
    return int(np.clip(_MOST_COUNTS // shells, _FEWEST_ROWS, _MOST_ROWS)) / max(load_target(run.store).labelled, 1)


def is_in_pilot(run: Run, rows: np.ndarray, shells: int) -> np.ndarray:
    return ranks.rank(rows, run.settings.random_state, PILOT) < pilot_rate(run, shells)


def least_effort(
    run: Run,
    tolerance: Tolerance,
    exact: Counts,
    trials: Iterable[tuple[int, Counts]],
    least_variance_factor: float = _LEAST_VARIANCE_FACTOR,
) -> Tuning:
    """The first of the (effort, estimated counts) that is within the tolerance. The last must be exact."""
    truth = tolerance.evaluate(run, exact)[0]
    for effort, counts in trials:
        scores, stated = tolerance.evaluate(run, counts)
        errors = scores - truth
        factor = max(_variance_factor(errors**2, stated**2), least_variance_factor)
        square = max(mean_plus(errors**2, _STANDARD_ERRORS), factor * np.mean(stated**2))
        bias = max(mean_plus(errors, -1), mean_plus(-errors, -1))
        if square <= (_SHARE_OF_TOLERANCE * tolerance.rms) ** 2 and bias <= _ERROR_OF_THE_MEAN * truth.mean():
            return Tuning(effort, factor, exact.row.tolist(), truth.tolist())
    raise AssertionError("The last trial is exact.")


def mean_plus(values: np.ndarray, standard_errors: float) -> float:
    return float(values.mean() + standard_errors * values.std() / np.sqrt(len(values)))


def _variance_factor(squares: np.ndarray, variances: np.ndarray) -> float:
    """What the stated variances must be multiplied by: as near to 1 as the true squared errors allow."""
    if not (stated := variances.mean()):
        return 1.0
    low, high = mean_plus(squares, -_LEEWAY) / stated, mean_plus(squares, _LEEWAY) / stated
    # Rounded, so that no CPU's last bit of a formula reaches the results.
    return round(max(min(1.0, high), float(low)), 2)
