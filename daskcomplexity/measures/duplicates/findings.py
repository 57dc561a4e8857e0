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
    """Under `score`, groups are still made of the new rows alone."""

    groups: int
    rows: int
    conflicting_groups: int
    conflicting_rows: int
    unavoidable_errors: int
    unavoidable_error_share: float | None
    largest: list[LargeGroup]
    empty_rows: int
    rows_in_reference: NotRequired[int]
    reference_conflicts: NotRequired[int]
