"""The summary's figures on wrong labels, and the reason for any that cannot be given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.reduction import Arrays
from ..base import Summary
from .label_noise import LabelNoise
from .tallies import PARTS

NO_SIGNAL = "The model does no better than chance, so no label can be checked."
NO_ESTIMATE = "The stored run has no estimate of how often labels are wrong. Analyse its rows again to get one."
CHANGED = (
    "These rows contradict the model far more often than the stored rows did. Wrong labels cannot be told from a "
    "change in the data."
)
_NOT_JUDGED = "No row has a label that the model knows."
OVERLAP = "The classes overlap too much to tell a wrong label from an unlikely right one."


def not_estimated(reason: str) -> Summary:
    return {
        "wrong_labels": None,
        "wrong_labels_reason": reason,
        "wrong_labels_at_most": None,
        "wrong_labels_leave_out": [],
    }


def estimated(noise: LabelNoise, totals: Arrays, classes: Sequence[Any], doubt: str) -> Summary:
    """`wrong_labels` is the mean of `chance_wrong` over the rows that were judged.

    `doubt` is the reason to give if all classes are set aside.
    """
    if not totals["judged"]:
        return not_estimated(_NOT_JUDGED)
    share = float(totals["chance_wrong"] / PARTS / totals["judged"])
    at_most = {"wrong_labels_at_most": max(float(noise.share_at_most), share)}
    if noise.set_aside.all():
        return not_estimated(doubt) | at_most
    return {
        "wrong_labels": share,
        "wrong_labels_reason": None,
        **at_most,
        "wrong_labels_leave_out": [classes[code] for code in np.flatnonzero(noise.set_aside).tolist()],
    }
