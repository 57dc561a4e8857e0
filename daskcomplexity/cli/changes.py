"""What has changed, as plain text: runs side by side, drift, and the gates."""

from typing import Any

from ..answers.comparison import side_by_side
from ..answers.lines import ho_basu_comparison
from ..answers.plain_text import table

_MOST_CHANGES = 12


def comparison_lines(comparison: dict[str, Any]) -> list[str]:
    runs = comparison["runs"]
    names = [f"run {number}" for number in range(1, len(runs) + 1)]
    return [
        *(f"{name}: {run['store']}" for name, run in zip(names, runs)),
        "",
        *table(["", *names], side_by_side(runs)),
        *ho_basu_comparison(names, runs),
    ]


def change_lines(summary: dict[str, Any], scored: bool) -> list[str]:
    """Nothing for a job that has no baseline, stored run or gate."""
    lines = ["", _queue_line(summary)] if scored and "model" in summary and summary["unlabelled_rows"] else []
    lines += ["", *comparison_lines(summary["comparison"])] if "comparison" in summary else []
    for key, earlier in (
        ("drift", "the stored rows" if scored else "the baseline"),
        ("baseline_drift", "the baseline"),
    ):
        lines += ["", *_drift_lines(summary[key], earlier)] if key in summary else []
    gates = [f"{'FAILED' if gate['failed'] else 'Passed'}: {gate['sentence']}" for gate in summary.get("gates", [])]
    return [*lines, "", *gates] if gates else lines


def _queue_line(summary: dict[str, Any]) -> str:
    outside = summary["drift"]["outside"]["rows"] - summary["drift"]["outside"]["labelled_rows"]
    is_quantity = summary["reading"].get("task") == "regression"
    return (
        f"Rows without a label: {summary['unlabelled_rows']:,}, of which {outside:,} outside the stored data. "
        f"--export writes each row's suggested {'value and its spread' if is_quantity else 'label and its confidence'}."
    )


def _drift_lines(drift: dict[str, Any], earlier: str) -> list[str]:
    if not drift["drifted"]:
        return [
            f"No drift from {earlier}: no change is both beyond luck and large enough to matter.",
            *drift["unchecked"],
        ]
    lines = [f"Drift from {earlier}:"]
    for part in ("classes", "columns"):
        sentences = list(dict.fromkeys(change["sentence"] for change in drift[part]))
        lines += [f"- {sentence}" for sentence in sentences[:_MOST_CHANGES]]
        if (more := len(sentences) - _MOST_CHANGES) > 0:
            lines.append(f"- Further changes in {part}: {more:,}. --summary lists them all.")
    if outside := drift.get("outside", {}).get("sentence"):
        lines.append(f"- {outside}")
    return lines + drift["unchecked"]
