"""The labels that are likeliest to be wrong, and the classes that are taken for each other."""

from functools import partial

import numpy as np
import pandas as pd

from ..engine.executor import Executor
from ..storage.view import StoredRun
from .rows import highest, labels_of


def suspect_rows(executor: Executor, stored: StoredRun, count: int, per_class: bool = False) -> np.ndarray:
    """At most `count` suspects, in all or of each label, with the highest suspicion first."""
    stored.require("model", "suspects")
    return highest(executor, stored, partial(_suspicion_of_suspects, stored), count, per_class)


def confusion(stored: StoredRun) -> pd.DataFrame:
    stored.require("model", "confusion")
    table, (label, other, rows) = stored.table, stored.read("confusion").T
    pairs = {"label": labels_of(table, label), "other": labels_of(table, other)}
    return pd.DataFrame({**pairs, "rows": rows, "share": rows / table.rows_of(label)})


def _suspicion_of_suspects(stored: StoredRun, span: slice) -> np.ndarray:
    # The model only guesses at a scored row outside the stored data, so such rows come after all other suspects.
    outside = stored.read("outside", span) if "drift" in stored.summary else 0
    return np.where(stored.read("suspect", span), stored.read("suspicion", span) - outside, np.nan)
