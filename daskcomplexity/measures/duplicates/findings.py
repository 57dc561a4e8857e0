"""summary["duplicates"]."""

from typing import Any, NotRequired, TypedDict


class LabelRows(TypedDict):
    label: Any
    rows: int


class LargeGroup(TypedDict):
    row: int
    rows: int
    labels: list[LabelRows]


class DuplicateFindings(TypedDict):
    """Groups are of the run's own rows, under `score` too."""

    groups: int
    rows: int
    conflicting_groups: int
    conflicting_rows: int
    unavoidable_errors: int
    unavoidable_error_share: float | None
    largest: list[LargeGroup]
    rows_in_reference: NotRequired[int]
    reference_conflicts: NotRequired[int]
