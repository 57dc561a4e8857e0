"""summary["duplicates"]."""

from typing import Any, NotRequired, TypedDict


class LabelRows(TypedDict):
    label: Any
    rows: int


class LargeGroup(TypedDict):
    row: int
    rows: int
    labels: list[LabelRows]
    """Empty for a quantity, which has the group's lowest and highest value instead."""
    low: NotRequired[float]
    high: NotRequired[float]


class DuplicateFindings(TypedDict):
    """Under `score`, groups are still made of the new rows alone."""

    groups: int
    rows: int
    conflicting_groups: int
    conflicting_rows: int
    unavoidable_errors: int | None
    """None for a quantity."""
    unavoidable_error_share: float | None
    """Of the labelled rows, or of a quantity's variance."""
    conflict_spread: NotRequired[float | None]
    """For a quantity, the root mean square of the conflicting rows' values about their groups' means."""
    largest: list[LargeGroup]
    empty_rows: int
    rows_in_reference: NotRequired[int]
    reference_conflicts: NotRequired[int]
