"""What was found to have changed, as the summary and the warnings give it."""

from dataclasses import dataclass, field
from typing import Any

from ...errors import Notice
from .findings import DriftFindings

_MOST_WARNINGS = 8
_CODES = {
    "missing": "drift_missing",
    "new_levels": "drift_new_levels",
    "correlation": "drift_correlation",
    "new_class": "drift_new_class",
    "share": "drift_class_share",
    "labels": "drift_labels",
}


@dataclass(frozen=True)
class Change:
    """`subject` is a column's name or a class's label. See docs/reference/drift.md for `kind` and `figures`."""

    subject: Any
    kind: str
    sentence: str
    figures: dict[str, Any] = field(default_factory=dict)
    size: float = 1.0
    """Larger changes are listed first."""


@dataclass(frozen=True)
class Drift:
    columns: list[Change]
    classes: list[Change]
    unchecked: list[str]
    """Sentences on what could not be compared."""

    def as_summary(self) -> DriftFindings:
        def listed(changes: list[Change], subject: str) -> list[dict[str, Any]]:
            return [
                {subject: change.subject, "change": change.kind, **change.figures, "sentence": change.sentence}
                for change in changes
            ]

        return {
            "drifted": bool(self.columns or self.classes),
            "columns": listed(self.columns, "column"),
            "classes": listed(self.classes, "label"),
            "unchecked": self.unchecked,
        }

    def notices(self) -> list[Notice]:
        notices = []
        parts = (self.classes, "classes", "drift_label_values"), (self.columns, "columns", "drift_column")
        for changes, part, usual_code in parts:
            # Both columns of a correlation have the same sentence.
            distinct = {change.sentence: _CODES.get(change.kind, usual_code) for change in changes}
            notices += [Notice(code, sentence) for sentence, code in distinct.items()][:_MOST_WARNINGS]
            if (more := len(distinct) - _MOST_WARNINGS) > 0:
                text = f'Further changes in {part}: {more:,}. summary["drift"] lists them all.'
                notices.append(Notice("drift_more", text))
        return notices


def percent(share: float) -> str:
    """With enough digits that only none reads as 0%, and only all as 100%."""
    for digits in range(0 if 0.1 <= share <= 0.9 or share in (0, 1) else 1, 8):
        if share in (0, 1) or float(f"{share * 100:.{digits}f}") not in (0, 100):
            break
    return f"{share:.{digits}%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"
