"""Rows with identical features, the errors that their conflicting labels force, and copies of stored rows."""

from typing import Any

from ...engine.executor import Executor
from ...engine.run import Run
from ...errors import Notice, counted, quoted
from ...storage.table import Table, load_table
from ..base import Findings, Measure, Summary
from .grouping import GROUP, Group, find_groups

MATERIAL_SHARE = 0.01


def _compute(executor: Executor, run: Run) -> Findings:
    with executor.stage("duplicates"):
        tally, largest = find_groups(executor, run)
    table = load_table(run.store)
    figures: dict[str, Any] = {
        name: count for name, count in tally._asdict().items() if run.scoring or "reference" not in name
    }
    figures["unavoidable_error_share"] = tally.unavoidable_errors / table.labelled if table.labelled else None
    figures["largest"] = [_describe(table, group) for group in largest]
    return Findings({"duplicates": figures}, _notices(table, figures))


def _describe(table: Table, group: Group) -> dict[str, Any]:
    labels = [{"label": table.classes[label], "rows": rows} for label, rows in group.labels]
    return {"row": group.row, "rows": group.rows, "labels": labels}


def _notices(table: Table, found: Summary) -> list[Notice]:
    notices, material = [], MATERIAL_SHARE * table.rows
    if (repeats := found["rows"] - found["groups"]) >= material:
        largest = found["largest"][0]
        labels = [own["label"] for own in largest["labels"]]
        text = (
            f"An earlier row's features recur exactly in {counted(repeats, 'row')} ({repeats / table.rows:.1%}). "
            f"Row {largest['row']:,} occurs {largest['rows']:,} times"
            f"{f', with the labels {quoted(labels)}' if labels[1:] else ''}. Unless such repeats are natural here, "
            "drop them or keep each group on one side of a split: they flatter a test score. duplicates() lists them."
        )
        notices.append(Notice("duplicate_rows", text))
    if (conflicting := found["conflicting_rows"]) >= material:
        text = (
            f"{conflicting:,} rows ({conflicting / table.rows:.1%}) are in groups with identical features and "
            f"different labels, so any model gets at least {counted(found['unavoidable_errors'], 'row')} wrong "
            f"({found['unavoidable_error_share']:.2%}). Mend the labels, or add a column that tells those rows apart."
        )
        notices.append(Notice("conflicting_labels", text))
    if (copied := found.get("rows_in_reference", 0)) >= material:
        text = (
            f"A stored row is copied exactly by {counted(copied, 'new row')} ({copied / table.rows:.1%}). If these are "
            "a training and a test set, that is leakage, and flatters the test score. duplicates() lists them."
        )
        notices.append(Notice("leaked_rows", text))
    return notices


MEASURE = Measure(compute=_compute, members=(GROUP,))
