"""What a split did, and which of its promises it could not keep."""

from typing import Any, Literal, TypedDict

import numpy as np

from ...errors import Notice, counted, quoted
from ...measures.nearest.families import FAMILY
from ...storage.view import StoredRun
from ..families import family_array
from .plan import FILE_ORDER, Plan
from .sets import class_sizes
from .sides import Outcome

# A warning is given beyond these shares: of the smaller side, of a class's due, and of the test rows.
_SIZE_TOLERANCE, _CLASS_TOLERANCE, _LATE_TOLERANCE = 0.1, 0.2, 0.1
_STANDARD_ERRORS = 3


class ClassRows(TypedDict):
    label: Any
    rows: int
    test_rows: int


class SplitSummary(TypedDict):
    rows: int
    test_rows: int
    method: Literal["random", "time", "order", "stretches"]
    time: str | None
    test_from: str | float | None
    late_training_rows: int
    groups: list[str]
    near_copies: bool
    largest_set: int
    classes: list[ClassRows]
    sentence: str
    warnings: list[str]
    warning_codes: list[str]


def account_of(stored: StoredRun, plan: Plan, outcome: Outcome, largest_set: int) -> SplitSummary:
    first, time = outcome.first_test_time, plan.time
    by_class = zip(stored.target.classes, stored.target.class_rows, outcome.test_rows.tolist())
    stratum = "band of the label's values" if stored.target.is_quantity else "class"
    if stored.target.is_sets:
        stratum, by_class = (
            "group of rows whose rarest label is the same",
            zip([None, *stored.target.labels], stored.target.class_rows, outcome.test_rows.tolist()),
        )
    summary = SplitSummary(
        rows=stored.table.rows,
        test_rows=int(outcome.test_rows.sum()),
        method="random",
        time=time.name or None if time else None,
        test_from=time.shown(first) if time and first is not None else None,
        late_training_rows=outcome.late_training_rows,
        groups=[column.name for column in plan.groups],
        near_copies=family_array(stored) == FAMILY,
        largest_set=largest_set,
        classes=[ClassRows(label=label, rows=rows, test_rows=tested) for label, rows, tested in by_class if rows],
        sentence="",
        warnings=[],
        warning_codes=[],
    )
    if outcome.rule.stretches:
        summary["method"] = "stretches"
    elif first is not None:
        summary["method"] = "order" if time == FILE_ORDER else "time"
    summary["sentence"] = " ".join([*plan.reasons, _how_chosen(summary, stratum), *_kept_together(summary)])
    for code, text in (*_on_size(summary, plan), *_on_classes(stored, summary, outcome), *_on_time(summary, outcome)):
        summary["warning_codes"].append(code)
        summary["warnings"].append(text)
    return summary


def _how_chosen(summary: SplitSummary, stratum: str) -> str:
    how = {
        "random": f"chosen at random within each {stratum}" if summary["classes"] else "chosen at random",
        "time": f'which begin where "{summary["time"]}" is {summary["test_from"]}',
        "order": f"which begin at row {summary['test_from']}",
        "stretches": f"in stretches of neighbouring rows from each {stratum}, since the file's end is unlike the rest",
    }[summary["method"]]
    share = summary["test_rows"] / summary["rows"]
    return f"The test part holds {summary['test_rows']:,} of {counted(summary['rows'], 'row')} ({share:.1%}), {how}."


def _kept_together(summary: SplitSummary) -> list[str]:
    copies = "exact and near copies" if summary["near_copies"] else "exact copies"
    groups = "".join(f', and so do the rows of each "{name}"' for name in summary["groups"])
    sentences = [f"A row's {copies} stay on its side{groups}."]
    if not summary["near_copies"]:
        sentences.append('Near copies are known only to an analysis with the measure "nearest".')
    if late := summary["late_training_rows"]:
        sentences.append(f"The training part has {counted(late, 'row')} from that point on.")
    return sentences


def largest_set_in_words(plan: Plan, rows: int, largest_set: int) -> str:
    """With the cure."""
    names = quoted(column.name for column in plan.groups)
    if plan.groups:
        ties, cure = f"Copies and equal values of {names}", "Choose a finer group, or a smaller near_distance"
    else:
        ties, cure = "Copies", 'Keep one row of each family, or give a smaller near_distance if "nearest" joined them'
    return f"{ties} tie {largest_set:,} rows ({largest_set / rows:.1%}) into one set, which cannot be divided. {cure}."


def _on_size(summary: SplitSummary, plan: Plan) -> list[Notice]:
    rows, largest, notices = summary["rows"], summary["largest_set"], []
    smaller_side = min(plan.test_size, 1 - plan.test_size) * rows
    if largest > max(smaller_side, 1):
        text = f"The two parts may differ in kind. {largest_set_in_words(plan, rows, largest)}"
        notices.append(Notice("split_large_set", text))
    if abs(summary["test_rows"] - plan.test_size * rows) > max(_SIZE_TOLERANCE * smaller_side, 1):
        cause = "Rows of one moment, copies and groups" if summary["method"] == "time" else "Copies and groups"
        text = (
            f"The test part holds {summary['test_rows'] / rows:.1%} of the rows, and {plan.test_size:.1%} was asked "
            f"for. {cause} stay together, in sets that are too large to come closer."
        )
        notices.append(Notice("split_size", text))
    return notices


def _on_classes(stored: StoredRun, summary: SplitSummary, outcome: Outcome) -> list[Notice]:
    sizes, tested = class_sizes(stored)[:-1], outcome.test_rows[:-1]
    share, in_order = summary["test_rows"] / summary["rows"], summary["method"] in ("time", "order")
    due = min(share, 1 - share) * sizes
    allowed = np.maximum(_CLASS_TOLERANCE * due, _STANDARD_ERRORS * np.sqrt(due) if in_order else 1)
    excess, is_untrained = np.abs(tested - share * sizes) - allowed, (tested == sizes) & (sizes > 0)
    if not (excess > 0).any() and not is_untrained.any():
        return []
    worst = int(is_untrained.argmax() if is_untrained.any() else excess.argmax())
    label = stored.target.classes[worst]
    what, changing, which = "classes' shares", "classes", f"of {quoted([label])}"
    if stored.target.is_quantity:
        what, changing, which = "label's values", "values", f"in the band {quoted([label])}"
    if stored.target.is_sets:
        what, changing = "labels' shares", "labels"
        which = f"whose rarest label is {quoted([label])}" if worst else "that have the empty set"
    cause = f"The {changing} change along the rows." if in_order else "Copies and groups allow no closer match."
    text = (
        f"The {what} differ between the parts: {tested[worst] / sizes[worst]:.0%} of the rows "
        f"{which} are test rows, against {share:.0%} of all rows. {cause}"
    )
    return [Notice("split_classes", text)]


def _on_time(summary: SplitSummary, outcome: Outcome) -> list[Notice]:
    late = summary["late_training_rows"]
    if summary["time"] and summary["test_from"] is None:
        return [Notice("split_time", f'No test row has a value of "{summary["time"]}", so time played no part.')]
    if late <= _LATE_TOLERANCE * summary["test_rows"]:
        return []
    cause = "They are copies of earlier rows, or belong to groups that began earlier"
    if outcome.rule.earliest == outcome.rule.latest:
        cause = "Too many rows or groups begin at one moment, so those were divided at random"
    cure = "Leave them out of training" + (", or give group=False" if summary["groups"] else "")
    text = f"{counted(late, 'training row')} are no earlier than the first test row. {cause}. {cure}."
    return [Notice("split_time", text)]
