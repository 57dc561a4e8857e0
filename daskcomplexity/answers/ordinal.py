"""How far off the mistakes among ordered classes are, in the same words for the command and the report."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..measures.model.findings import ModelFindings
from ..measures.model.ordinal import OrdinalFindings, steps_between
from ..storage.target import NO_LABEL
from ..storage.view import StoredRun

STEPS_OFF = "steps_off"


def is_ordinal(stored: StoredRun) -> bool:
    return "ordinal" in stored.summary.get("model", {})


def steps_off(stored: StoredRun, span: slice) -> Any:
    """The steps from each row's label to the suggested one, as a pandas array."""
    labels, suggested = stored.labels(span), stored.read("suggested", span)
    steps = steps_between(stored.target)[labels, suggested].astype(np.int64)
    return pd.arrays.IntegerArray(steps, (labels == NO_LABEL) | (suggested == NO_LABEL))


def is_far_suspect(stored: StoredRun, span: slice) -> np.ndarray | bool:
    """Such suspects are listed first. A slip of one step matters less, and is often no mistake at all."""
    return is_ordinal(stored) and stored.read("suspect", span) & (steps_off(stored, span) > 1).to_numpy(
        bool, na_value=False
    )


def how_far_off(ordinal: OrdinalFindings, share: Callable[[float], str]) -> str:
    further = f"further off on {share(ordinal['further_off'])}" if ordinal["further_off"] else "never further"
    return (
        f"The classes are ordered, and the model is one step off on {share(ordinal['one_step_off'])} of rows, and "
        f"{further}. On average it is off by {ordinal['mean_distance']:.3g}, against "
        f"{ordinal['baseline_distance']:.3g} for always guessing the median, {ordinal['median']}."
    )


def far_suspects(model: ModelFindings) -> str:
    """A sentence or two to follow the number of suspects, or nothing where the classes have no order."""
    if "ordinal" not in model or not (suspects := model["suspects"]):
        return ""
    far, each = model["ordinal"]["far_suspects"], "Each" if suspects > 1 else "It"
    if not far:
        return f" {each} is only one step from the suggested label, which may be a close call and no mistake."
    if far == suspects:
        return f" {each} is two steps or more from the suggested label, which is too far for a close call."
    return (
        f" Of those, {far:,} {'is' if far == 1 else 'are'} two steps or more from the suggested label, and listed "
        "first, since a slip of one step may be a close call."
    )
