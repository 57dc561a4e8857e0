"""summary["nearest"]."""

from typing import NotRequired, TypedDict


class NearestFindings(TypedDict):
    metric: str
    method: str
    recall: float
    recall_error: float
    recall_rows: int
    cells: int
    rows_compared: float
    nearest_error: float | None
    near_duplicates: int
    near_conflicts: int
    near_distance: float
    outliers: int
    best_accuracy: NotRequired[list[float] | None]
    """It is added once the other measures have finished, as is its reason."""
    best_accuracy_reason: NotRequired[str | None]
