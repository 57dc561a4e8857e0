"""Cut the rows into zones of about equal size by a few of their columns. Labels play no part in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..storage.table import Rows, Table
from .columns import LARGEST
from .trees import Trees, from_linked_nodes
from .views import MISSING

# Where a column's values allow no cut that leaves this share of a zone's size on each side, the next column is tried.
_SMALLEST_ZONE = 0.4


class Zones(NamedTuple):
    columns: np.ndarray
    """Positions among the numeric columns, the vectors' coordinates and the nominal columns, side by side."""
    tree: Trees
    numbers: np.ndarray
    """(nodes,): the zone of each leaf."""

    @property
    def size(self) -> int:
        return int(self.numbers.max()) + 1

    def of(self, rows: Rows) -> np.ndarray:
        return self.of_values(cutting_values(rows, self.columns))

    def of_values(self, values: np.ndarray) -> np.ndarray:
        return self.numbers[self.tree.leaves(values)[0]]


def column_names(table: Table) -> list[str]:
    """The table's column at each position that `Zones.columns` can hold."""
    columns = *table.numeric, *table.vectors, *table.nominal
    return [column["name"] for column in columns for _ in range(column.get("width", 1))]


def cutting_values(rows: Rows, columns: np.ndarray) -> np.ndarray:
    """(rows, columns) float32. A level is its code, so that its rows stay together."""
    by_column = [*rows.numeric.T, *rows.vectors.T, *rows.nominal.T]
    values = np.column_stack([by_column[column].astype(float) for column in columns]).clip(-LARGEST, LARGEST)
    return np.nan_to_num(values, nan=MISSING).astype(np.float32)


def cut_zones(values: np.ndarray, columns: np.ndarray, order: Sequence[int], in_turn: int, count: int) -> Zones:
    """About `count` zones, from a sample's `cutting_values`.

    `order` lists the columns of `values` by preference. The first `in_turn` of them take turns, as in a kd-tree.
    """
    zone_rows = len(values) / count
    nodes, links = [(np.arange(len(values)), 0)], []
    for rows, depth in nodes:
        preferred = [order[depth % in_turn], *order]
        splits = ((column, _threshold(values[rows, column], zone_rows)) for column in preferred)
        column, threshold = next((split for split in splits if split[1] is not None), (-1, None))
        if threshold is None:
            links.append((-1, -1, -1, 0.0))
        else:
            links.append((len(nodes), len(nodes) + 1, column, threshold))
            below = values[rows, column] <= threshold
            nodes += [(rows[below], depth + 1), (rows[~below], depth + 1)]
    tree, _ = from_linked_nodes(np.zeros(1, int), *map(np.array, zip(*links)))
    return Zones(columns, tree, np.cumsum(np.isinf(tree.threshold)) - 1)


def _threshold(values: np.ndarray, zone_rows: float) -> float | None:
    """The value at which to cut so that each side holds a whole number of zones, or as near to it as ties allow."""
    zones = round(len(values) / zone_rows)
    if zones < 2:
        return None
    distinct, counts = np.unique(values, return_counts=True)
    below = np.cumsum(counts)
    best = np.argmin(np.abs(below - len(values) * (zones // 2) / zones))
    return float(distinct[best]) if min(below[best], len(values) - below[best]) >= _SMALLEST_ZONE * zone_rows else None
