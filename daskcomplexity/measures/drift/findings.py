"""summary["drift"]."""

from typing import Any, NotRequired, TypedDict


class OutsideFindings(TypedDict):
    rows: int
    labelled_rows: int
    sentence: str | None


class DriftFindings(TypedDict):
    drifted: bool
    columns: list[dict[str, Any]]
    """Each has `column`, `change`, `sentence`, and the figures of its kind of change."""
    classes: list[dict[str, Any]]
    """The same, with `label` in the place of `column`."""
    unchecked: list[str]
    outside: NotRequired[OutsideFindings]
    """Only under `score`, as is `doubt`."""
    doubt: NotRequired[str | None]
