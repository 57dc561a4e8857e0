"""Rows with identical features, the errors that their conflicting labels force, and copies of stored rows."""

from ...engine.executor import Executor
from ...engine.product import Resources, Workload
from ...engine.run import Run
from ...errors import Notice, amount, counted, quoted
from ...storage.label_sets import as_lists, read_sets
from ...storage.table import Table, load_table
from ...storage.target import Target, load_target
from ..base import Findings, Measure
from .findings import DuplicateFindings, LabelRows, LargeGroup
from .grouping import COPIES, GROUP, CopyCounts, Group, find_groups, find_groups_and_leaks
from .values import compare_values, compare_with_stored_values

MATERIAL_SHARE = 0.01


def _compute(executor: Executor, run: Run) -> Findings[DuplicateFindings]:
    with executor.stage("duplicates"):
        found = _findings(executor, run, *find_groups(executor, run))
    return Findings(found, _notices(load_table(run.store), found))


def _score(executor: Executor, run: Run) -> Findings[DuplicateFindings]:
    with executor.stage("duplicates"):
        tally, largest = find_groups_and_leaks(executor, run)
        found = _findings(executor, run, tally, largest)
        found["rows_in_reference"], found["reference_conflicts"] = tally.rows_in_reference, tally.reference_conflicts
        if load_target(run.store).is_quantity:
            found["reference_conflicts"] = compare_with_stored_values(executor, run)
    return Findings(found, _notices(load_table(run.store), found))


def _findings(executor: Executor, run: Run, tally: CopyCounts, largest: list[Group]) -> DuplicateFindings:
    target = load_target(run.store)
    found = DuplicateFindings(
        groups=tally.groups,
        rows=tally.rows,
        conflicting_groups=tally.conflicting_groups,
        conflicting_rows=tally.conflicting_rows,
        unavoidable_errors=tally.unavoidable_errors,
        unavoidable_error_share=tally.unavoidable_errors / target.labelled if target.labelled else None,
        largest=[_describe(run, target, group) for group in largest],
        empty_rows=tally.empty_rows,
    )
    return _with_values(executor, run, found) if target.is_quantity else found


def _with_values(executor: Executor, run: Run, found: DuplicateFindings) -> DuplicateFindings:
    conflicts = compare_values(executor, run, [group["row"] for group in found["largest"]])
    for group in found["largest"]:
        if group["row"] in conflicts.ranges:
            group["low"], group["high"] = conflicts.ranges[group["row"]]
    return found | {
        "conflicting_groups": conflicts.groups,
        "conflicting_rows": conflicts.rows,
        "unavoidable_errors": None,
        "unavoidable_error_share": conflicts.variance_share,
        "conflict_spread": conflicts.spread,
    }


def cost_of_conflicts(found: DuplicateFindings) -> str:
    """What follows from the conflicts, as a clause after "groups with different labels, "."""
    if (errors := found["unavoidable_errors"]) is not None:
        return f"so any model gets at least {counted(errors, 'row')} wrong"
    share = found["unavoidable_error_share"] or 0
    cost = f"so no model's R² can pass {1 - share:.3f}" if share >= 0.0005 else "which costs a model next to nothing"
    return f"with a standard deviation of {amount(found['conflict_spread'] or 0)} within them, {cost}"


def label_noun(found: DuplicateFindings) -> str:
    return "value" if "conflict_spread" in found else "label"


def _describe(run: Run, target: Target, group: Group) -> LargeGroup:
    if target.is_sets:
        names = [as_lists(target.labels, read_sets(run.store, slice(row, row + 1)))[0] for row in group.examples]
    else:
        names = [target.classes[label] for label, _ in group.labels]
    labels = [LabelRows(label=name, rows=rows) for name, (_, rows) in zip(names, group.labels)]
    return {"row": group.row, "rows": group.rows, "labels": labels}


def _notices(table: Table, found: DuplicateFindings) -> list[Notice]:
    notices, material = [], MATERIAL_SHARE * table.rows
    if (repeats := found["rows"] - found["groups"]) >= material:
        largest = found["largest"][0]
        labels = [entry["label"] for entry in largest["labels"]]
        text = (
            f"An earlier row's features recur exactly in {counted(repeats, 'row')} ({repeats / table.rows:.1%}). "
            f"Row {largest['row']:,} occurs {largest['rows']:,} times"
            f"{f', with the labels {quoted(labels)}' if labels[1:] else ''}. Unless such repeats are natural here, "
            "drop them or keep each group on one side of a split: they flatter a test score. duplicates() lists them."
        )
        notices.append(Notice("duplicate_rows", text))
    # Measurements of one thing seldom agree to the last digit, so a quantity's conflicts must also cost something.
    is_quantity, share = "conflict_spread" in found, found["unavoidable_error_share"] or 0
    if (conflicting := found["conflicting_rows"]) >= material and (share >= MATERIAL_SHARE or not is_quantity):
        labels_are = f"{label_noun(found)}s"
        text = (
            f"{conflicting:,} rows ({conflicting / table.rows:.1%}) are in groups with identical features and "
            f"different {labels_are}, {cost_of_conflicts(found)}{'' if is_quantity else f' ({share:.2%})'}. "
            f"Mend the {labels_are}, or add a column that tells those rows apart."
        )
        notices.append(Notice("conflicting_labels", text))
    if (copied := found.get("rows_in_reference", 0)) >= material:
        text = (
            f"A stored row is copied exactly by {counted(copied, 'new row')} ({copied / table.rows:.1%}). If these are "
            "a training and a test set, that is leakage, and flatters the test score. duplicates() lists them."
        )
        notices.append(Notice("leaked_rows", text))
    return notices


def _resources(workload: Workload) -> Resources:
    return Resources(disk_bytes_per_row=60, seconds={"duplicates": 1.5 * workload.millions * workload.widening})


MEASURE = Measure(
    name="duplicates",
    compute=_compute,
    score=_score,
    needs=lambda settings: (COPIES,),
    needs_label=False,
    resources=_resources,
    members=(GROUP,),
)
