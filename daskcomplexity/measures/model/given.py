"""Warnings about the user's own probabilities."""

import numpy as np

from ...engine.executor import Executor
from ...engine.reduction import Arrays
from ...engine.run import Run
from ...errors import Notice, quoted
from ...learning.given_report import too_good
from ...learning.report import LearnerReport
from ...storage.target import load_target
from . import tallies

_STANDARD_ERRORS, _FEWEST_ROWS = 4, 20


def given_notices(executor: Executor, run: Run, report: LearnerReport, totals: Arrays) -> list[Notice]:
    if run.settings.probabilities is None:
        return []
    classes = load_target(run.store).classes
    if reversed_classes := [classes[code] for code in _worse_than_chance(totals["curves"], len(classes))]:
        text = (
            f"The given probability of {quoted(reversed_classes)} is lower on the rows of that class than on the "
            f"others. The columns may be in another order than {quoted(classes)}: name them after the classes."
        )
        return [Notice("probabilities_mismatch", text)]
    if not report.beats_chance:
        text = (
            "The given probabilities do no better than the classes' shares. Check that their rows are in the table's "
            "order. To see whether the labels can be predicted at all, run without them."
        )
        return [Notice("probabilities_mismatch", text)]
    if (losses := too_good(executor, run, report)) is None:
        return []
    text = (
        f"The given probabilities look too good to be out of fold: their log loss is {losses.given:.2f} of that of "
        f"guessing, while a model of ours that has not seen the rows reaches {losses.quick_model:.2f}. If your model "
        "was fitted on these rows, it repeats their labels, wrong ones included, and no figure here holds. Use "
        'cross_val_predict(model, X, y, method="predict_proba"). A model that sees more than these columns may '
        "really be this good."
    )
    return [Notice("probabilities_too_good", text)]


def _worse_than_chance(curves: np.ndarray, classes: int) -> list[int]:
    """The classes whose AUC is clearly below ½. Two classes have one curve, the second's, and very many share some."""
    found = []
    for code, curve in enumerate(curves, start=int(classes == 2)):
        auc, error = tallies.auc(curve[None])
        if auc is not None and curve[1].sum() >= _FEWEST_ROWS and auc + _STANDARD_ERRORS * (error or 0) < 0.5:
            found.append(code)
    return found
