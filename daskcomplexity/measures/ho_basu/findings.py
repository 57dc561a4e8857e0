"""summary["ho_basu"], which has an entry for each of the standard measures."""

from typing import NotRequired, TypedDict


class StandardMeasure(TypedDict):
    value: float | None
    error: float | None
    rows_used: int
    reason: NotRequired[str | None]
    """Why the value is undefined."""


HoBasuFindings = dict[str, StandardMeasure]
