"""Local models: boosted trees for each zone of a large table, which between them have learned from every row."""

from typing import NamedTuple

import numpy as np

from ..storage.table import Rows
from .boosting import Boosted, BoosterSize
from .votes import Votes, from_logits
from .zones import Zones

LOCAL = "local"
MOST_CODED_COLUMNS = 16
ROUNDS = 30
_MOST_LEAVES, _MOST_LEAVES_IN_A_ROUND, _ROWS_PER_LEAF = 255, 512, 300


class Local(NamedTuple):
    shares: np.ndarray
    gains: np.ndarray
    """For each plain column."""
    zones: Zones
    intercepts: np.ndarray
    """(zones, outputs) float32."""
    first_trees: np.ndarray
    """(zones + 1,): where each zone's trees begin."""
    boosted: Boosted
    """All zones' trees."""

    def vote(self, rows: Rows, tree_view: np.ndarray) -> Votes:
        return from_logits(self.logits(rows, tree_view), len(self.shares))

    def logits(self, rows: Rows, tree_view: np.ndarray) -> np.ndarray:
        """(outputs, rows) float32."""
        values, zones = with_codes(tree_view, rows), self.zones.of(rows)
        logits = np.empty((self.intercepts.shape[1], len(values)), np.float32)
        for zone in np.unique(zones):
            model = self.boosted.only(slice(*self.first_trees[zone : zone + 2]))
            inside = np.flatnonzero(zones == zone)
            logits[:, inside] = model._replace(intercepts=self.intercepts[zone]).logits(values[inside])
        return logits


def with_codes(tree_view: np.ndarray, rows: Rows) -> np.ndarray:
    """A zone holds few enough levels for trees to single one out, which they can do only by its code."""
    return np.hstack([tree_view, rows.nominal[:, :MOST_CODED_COLUMNS].astype(np.float32)])


def local_effort(rows: int, columns: int, outputs: int) -> BoosterSize:
    """A few large trees with fine bins, since a sample misses small patterns, such as one bad day at one site."""
    leaves = int(np.clip(min(rows // _ROWS_PER_LEAF, _MOST_LEAVES_IN_A_ROUND // outputs), 8, _MOST_LEAVES))
    tried = columns if columns <= 12 else min(max(12, columns // 2), 24)
    return BoosterSize(leaves, 0.35, ROUNDS, tried, 255 if tried * outputs <= 24 else 63, patience=3)
