"""summary["sampling"], which says for each space how its neighbours were counted."""

from typing import TypedDict

from ..search.check import CheckFindings


class SamplingFindings(TypedDict):
    method: str
    """Either "exact" or "sampled"."""
    search: str
    """One of "all pairs", "line", "ladder" and "cells"."""
    rungs: int
    reference_share: float
    """It is below 1 only where a store of format 1 or 2 cut its ladder short."""
    near_rows: int | None
    """With cells, the rows around each row that were counted exactly."""
    min_neighbors: int | None
    """With the ladder, the sampled rows that settled a shell."""
    check: CheckFindings | None
    dimensions: int
    shell_width: float


class CountingFindings(TypedDict):
    sampling: dict[str, SamplingFindings]
