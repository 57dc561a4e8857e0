"""summary["nearest"]."""

from typing import NotRequired, TypedDict


class FamilyFindings(TypedDict):
    families: int
    rows: int
    largest: int
    """The rows of the largest family."""


class NearestFindings(TypedDict):
    metric: str
    column_weight: float | None
    """What the other columns together weigh against the vector columns, where cosine has both."""
    method: str
    recall: float
    recall_error: float
    recall_rows: int
    cells: int
    rows_compared: float
    nearest_error: float | None
    error_without_copies: float | None
    """The same for the nearest row that is no exact or near copy. None where most rows have none among their ten."""
    near_duplicates: int
    near_conflicts: int
    near_distance: float
    outliers: int
    by_sets: NotRequired[bool]
    """The rows have sets of labels, and two rows disagree if their sets differ in any label."""
    by_bands: NotRequired[bool]
    """For a quantity: two labels differ here if their values are in different bands."""
    families: NotRequired[FamilyFindings]
    """Scored rows have none."""
    best_accuracy: NotRequired[list[float] | None]
    """It is added once the other measures have finished, as is its reason."""
    best_accuracy_reason: NotRequired[str | None]


def another_label(found: NearestFindings) -> str:
    """What a rival has."""
    if found.get("by_sets"):
        return "another set of labels"
    return "a value in another band" if found.get("by_bands") else "another label"
