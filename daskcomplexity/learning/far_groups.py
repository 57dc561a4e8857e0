"""Columns whose values lie in groups that are far apart, such as readings on top of each site's huge offset.

Scaled as a whole and cast to float32, such a column tells only the group. So the learners also get each value's offset
from the centre of its group, which is worked out in float64.
"""

from typing import NamedTuple

import numpy as np

_MOST_ROWS, _MOST_GROUPS = 4096, 512
# A gap parts two groups if it is this many times what all values would span at their usual spacing.
_FAR = 30
_FEWEST_OUTSIDE, _LEAST_SHARE_OUTSIDE = 4, 0.02


class FarGroups(NamedTuple):
    columns: np.ndarray
    """Positions among the numeric columns."""
    centres: np.ndarray
    """(columns, groups) float64, rising, and padded with infinities."""

    def offsets(self, numeric: np.ndarray) -> np.ndarray:
        """(rows, columns) float64."""
        offsets = numeric[:, self.columns]
        for values, centres in zip(offsets.T, self.centres):
            values -= centres[np.searchsorted(centres[:-1] / 2 + centres[1:] / 2, np.nan_to_num(values))]
        return offsets


def find_far_groups(numeric: np.ndarray) -> FarGroups:
    # A regular stride could fall in step with the groups, and see only one.
    sample = numeric[np.random.default_rng(0).permutation(len(numeric))[:_MOST_ROWS]]
    found = {column: centres for column, values in enumerate(sample.T) if (centres := _centres(values))}
    padded = np.full((len(found), max(map(len, found.values()), default=0)), np.inf)
    for row, centres in zip(padded, found.values()):
        row[: len(centres)] = centres
    return FarGroups(np.array(list(found), np.int64), padded)


@np.errstate(over="ignore")
def _centres(values: np.ndarray) -> list[float]:
    """The median of each group, or nothing where there is one group and at most a few lone wild values."""
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) <= _FEWEST_OUTSIDE:
        return []
    gaps = np.diff(distinct)
    starts = np.flatnonzero(gaps > _FAR * len(distinct) * np.sort(gaps)[len(gaps) // 2]) + 1
    groups = np.split(distinct, starts) if len(starts) < _MOST_GROUPS else [distinct]
    outside_largest = len(distinct) - max(map(len, groups)) - (len(groups) - 1)
    if outside_largest < max(_FEWEST_OUTSIDE, _LEAST_SHARE_OUTSIDE * len(distinct)):
        return []
    return [group[len(group) // 2] for group in groups]
