"""The labels that are likeliest to be wrong, the rates of mistakes, and the classes that are confused."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..engine.executor import Executor
from ..errors import NotComputedError
from ..measures.model.label_noise import load_label_noise
from ..storage.view import StoredRun
from .ordinal import is_far_suspect
from .rows import highest, labels_of

# With more classes, `mistakes` lists only the pairs that were seen.
_MOST_CLASSES_IN_FULL = 100


def suspect_rows(
    executor: Executor, stored: StoredRun, count: int, per_class: bool = False, only_suspects: bool = True
) -> np.ndarray:
    """At most `count` rows, in all or of each label, with the highest suspicion first."""
    stored.require("model", "suspects")
    return highest(executor, stored, partial(_suspicion, stored, only_suspects), count, per_class)


def confusion(stored: StoredRun) -> pd.DataFrame:
    _require_classes(stored, "confusion")
    if stored.target.is_sets:
        raise NotComputedError(
            "A confusion matrix needs one class a row, and these rows have sets of labels. Each label's precision and "
            'recall are in summary["model"]["labels"].'
        )
    label, other, rows = stored.read("confusion").T
    pairs = {"label": labels_of(stored, label), "other": labels_of(stored, other)}
    return pd.DataFrame({**pairs, "rows": rows, "share": rows / stored.target.rows_of(label)})


def _require_classes(stored: StoredRun, name: str) -> None:
    stored.require("model", name)
    if stored.target.is_quantity:
        raise NotComputedError(f"A quantity has no classes, and so no {name}. Each row has its `residual`.")


def has_mistakes(stored: StoredRun) -> bool:
    """Whether the run estimated its label noise. One with no signal did not, nor did one of an earlier format."""
    return stored.summary["model"].get("wrong_labels_at_most") is not None


def mistakes(stored: StoredRun) -> pd.DataFrame:
    _require_classes(stored, "mistakes")
    if stored.target.is_sets:
        return _mistakes_in_sets(stored.summary["model"]["labels"])
    return mistakes_with_rows(stored).drop(columns="rows")


def _mistakes_in_sets(labels: list[dict[str, Any]]) -> pd.DataFrame:
    lines = [
        (label["label"], true, not true, label[rate])
        for label in labels
        for true, rate in ((True, "missing_rate"), (False, "spurious_rate"))
        if label[rate] is not None
    ]
    frame = pd.DataFrame(lines, columns=["label", "true", "given", "rate"]).astype(
        {"true": bool, "given": bool, "rate": float}
    )
    return frame.sort_values("rate", ascending=False, kind="stable", ignore_index=True)


def mistakes_with_rows(stored: StoredRun) -> pd.DataFrame:
    """The pairs of a true class and a wrong label, with the highest rate first, and their estimated rows."""
    true = given = np.empty(0, np.int64)
    rate = rows = np.empty(0)
    if has_mistakes(stored):
        noise = load_label_noise(stored.store)
        classes = len(noise.rate)
        pairs = np.arange(classes**2) if classes <= _MOST_CLASSES_IN_FULL else noise.destinations.pairs
        true, given = np.divmod(pairs, classes)
        known = (true != given) & ~noise.set_aside[true]
        true, given = true[known], given[known]
        rate = noise.rate[true] * noise.destinations.between(true, given)
        # They are scaled to add up to the summary's estimate, which is taken row by row.
        wrong_rows = (stored.summary["model"]["wrong_labels"] or 0) * stored.target.labelled
        rows = rate * noise.true_shares[true] * wrong_rows / max(noise.share, 1e-12)
    labels = {"true": labels_of(stored, true), "given": labels_of(stored, given)}
    frame = pd.DataFrame({**labels, "rate": rate, "rows": rows})
    return frame.sort_values("rate", ascending=False, kind="stable", ignore_index=True)


def _suspicion(stored: StoredRun, only_suspects: bool, span: slice) -> np.ndarray:
    # The model only guesses at a scored row outside the stored data, so such rows come after all other suspects.
    outside = stored.read("outside", span) if "drift" in stored.summary else 0
    suspicion = stored.read("suspicion", span) - outside
    if not only_suspects:
        return suspicion
    is_far = is_far_suspect(stored, span) & (outside == 0)
    return np.where(stored.read("suspect", span), suspicion + is_far, np.nan)
