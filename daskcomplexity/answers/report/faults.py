"""What is wrong with the data? Duplicates, conflicts, wild values, leaks and gaps."""

from collections.abc import Iterator

import numpy as np

from ...errors import amount, counted
from ...measures.duplicates import cost_of_conflicts, label_noun
from ...measures.duplicates.findings import LargeGroup
from ..rows import frame_of
from ..sampling import shown_text
from . import near
from .blocks import Advice, Block, Cell, Listing, Section, Text, Urgency, count_cell
from .facts import Facts
from .listings import value_cell
from .words import listed, named, share, short

_LISTED, _FEWEST_CHECKED = 5, 20
# By a warning's code: what the answer calls it, and what to do if it must be dealt with before anything else.
_FAULTS: dict[str, tuple[str, Urgency | None, str]] = {
    "copies_label": ("a column that gives the label away", Urgency.LEAK, "Take out the column that copies the label."),
    "leaked_rows": ("copies of stored rows", Urgency.LEAK, "Keep copies of stored rows out of any test set."),
    "row_id": ("an id among the columns", Urgency.MISREAD, "Take the row id out of the columns."),
    "wild_value": ("wild values", Urgency.MISREAD, "Look into the wild values."),
    "free_text": ("free text that was read as categories", Urgency.MISREAD, "Read the free text as text."),
    "stray_text": ("text among numbers", Urgency.MISREAD, "Mend the text among the numbers."),
    "numbers_as_text": ("numbers held as text", Urgency.MISREAD, "Convert the numbers that are held as text."),
    "similar_spellings": ("values that differ only in spelling", Urgency.MISREAD, "Spell each value in one way."),
    "label_is_quantity": ("a label that looks like a quantity", Urgency.MISREAD, "Check that the label is a class."),
    "duplicate_rows": ("repeated rows", Urgency.REPEATS, "Find out why rows are repeated."),
    "conflicting_labels": ("copies with different labels", Urgency.REPEATS, "Look into the conflicting labels."),
    "near_duplicates": ("near copies", Urgency.REPEATS, "Keep near copies on one side of any split."),
    "mostly_missing": ("a column that is mostly empty", None, ""),
    "unlabelled_rows": ("rows without a label", None, ""),
    "unseen_labels": ("labels that the stored run lacks", None, ""),
}
_NOT_CHECKED = {
    False: "But there are too few rows to check the columns.",
    True: "The checks for wild values, ids and leaking columns were made on the stored run, and not on these rows.",
}
_MATERIAL_ERRORS = 0.005
_NEARLY_ALL_IMPORTANCE, _NEARLY_NO_LOSS = 0.8, 0.05


def section(facts: Facts) -> Section:
    notices, reading, copies = facts.notices_for("data"), facts.summary["reading"], facts.duplicates
    first = {notice.code: notice for notice in reversed(notices)}
    found = [name for code, (name, _, _) in _FAULTS.items() if code in first]
    if first.keys() - _FAULTS.keys():
        found.append("trouble in reading it")
    blocks: list[Block] = list(notices)
    if (leak := facts.doubts.leak) and "copies_label" not in first:
        found.append(f"{'columns' if leak['columns'][1:] else 'a column'} that may give the label away")
        blocks.append(Text(leak["sentence"], "A possible leak."))
    elif dominant := _dominant_column(facts):
        found.append("a column that may give the label away")
        blocks.append(Text(dominant.reason, "A possible leak."))
    minor = []
    if copies and copies["rows"]:
        minor.append(f"{share(copies['rows'] / facts.summary['rows'])} of rows have an exact copy")
    if gaps := len(reading["missing"]):
        minor.append(f"{counted(gaps, 'column')} {'has' if gaps == 1 else 'have'} missing values")
    if outliers := facts.summary.get("nearest", {}).get("outliers"):
        minor.append(f"it has {counted(outliers, 'outlier')}")
    if found:
        answer = f"The table has {listed(found)}."
    else:
        answer = f"Nothing serious was found, though {listed(minor)}." if minor else "The checks found nothing."
        answer += "" if _columns_checked(facts) else " " + _NOT_CHECKED[facts.stored.scored]
    blocks += [*_duplicates(facts), *near.outliers(facts), *_gaps(facts)]
    if reading["notes"]:
        blocks.append(Text(" ".join(reading["notes"]), "How it was read."))
    if reading["constant"]:
        names = [*map(named, reading["constant"][:_LISTED]), *_more(len(reading["constant"]) - _LISTED)]
        blocks.append(Text(f"{listed(names)}.", "Columns that never vary:"))
    if facts.stored.header["format"] > 1 and _columns_checked(facts):
        checks = ["wild values", "columns that copy the label", "ids", "gaps", *(["duplicates"] if copies else [])]
        text = f"The checks cover {listed(checks)}. They cannot tell whether a column is only known after the label is."
        blocks.append(Text(text, small=True))
    return Section("data", "What is wrong with the data?", answer, blocks, list(advice(facts)))


def advice(facts: Facts) -> Iterator[Advice]:
    first = {notice.code: notice for notice in reversed(facts.notices_for("data"))}
    for code, (_, urgency, action) in _FAULTS.items():
        if code in first and urgency and (code != "conflicting_labels" or _conflicts_matter(facts)):
            yield Advice(urgency, action, first[code].text)
    if dominant := _dominant_column(facts):
        yield dominant


def _columns_checked(facts: Facts) -> bool:
    return not facts.stored.scored and facts.summary["reference_rows"] >= _FEWEST_CHECKED


def _conflicts_matter(facts: Facts) -> bool:
    """One stray label in a large group of copies puts all its rows in conflict, yet costs a single error."""
    return facts.summary["duplicates"]["unavoidable_error_share"] >= _MATERIAL_ERRORS


def _more(count: int) -> list[str]:
    return [counted(count, "other column")] if count > 0 else []


def _dominant_column(facts: Facts) -> Advice | None:
    """A possible leak by the model's importances, for a store of an old format, which has no holdouts."""
    model = facts.model
    if (
        "holdouts" in facts.summary
        or not facts.has_signal
        or facts.stored.scored
        or facts.warned("copies_label")
        or model["loss_left"] > _NEARLY_NO_LOSS
    ):
        return None
    name, importance = next(iter(model["importance"].items()), ("", 0))
    plain = [column["name"] for column in facts.stored.table.features if column["kind"] != "vector"]
    if importance < _NEARLY_ALL_IMPORTANCE or name not in plain or len(facts.stored.table.features) < 3:
        return None
    reason = (
        f"The quick model is right on {share(facts.figure('accuracy'))} of rows, and rests almost wholly on "
        f"{named(name)}. "
        "That is too good to last if the column is filled in after the label is known."
    )
    return Advice(Urgency.LEAK, f"Check that {named(name)} is known before the label is.", reason)


def _duplicates(facts: Facts) -> Iterator[Block]:
    if not (copies := facts.duplicates):
        return
    text = "No row has the same features as another."
    if copies["rows"]:
        text = (
            f"{copies['rows']:,} rows, in {counted(copies['groups'], 'group')}, have the same features as another row."
        )
    if copies["conflicting_rows"]:
        text += (
            f" {copies['conflicting_rows']:,} of them are in groups with more than one {label_noun(copies)}, "
            f"{cost_of_conflicts(copies)}."
        )
    elif copies["rows"] and facts.labelled:
        text += f" The {label_noun(copies)}s in each group agree."
    if "rows_in_reference" in copies:
        text += f" Copies of a stored row: {copies['rows_in_reference']:,}."
    yield Text(text, "Duplicates.")
    rows = [
        [
            Cell(str(group["row"]), group["row"]),
            count_cell(group["rows"]),
            Cell(_labels_in(group)),
        ]
        for group in copies["largest"][:_LISTED]
    ]
    if rows:
        held = "Values" if facts.stored.target.is_quantity else "Commonest labels"
        header = ["Largest groups: first row", "Rows", *([held] if facts.labelled else [])]
        rows = [cells[: len(header)] for cells in rows]
        if name := shown_text(facts.stored):
            firsts = np.array([group["row"] for group in copies["largest"][:_LISTED]])
            texts = frame_of(facts.executor, facts.stored, firsts)[name]
            header, rows = [*header, short(name, 40)], [[*cells, value_cell(text)] for cells, text in zip(rows, texts)]
        yield Listing(header, rows)


def _labels_in(group: LargeGroup) -> str:
    if "low" in group:
        return " to ".join(dict.fromkeys(amount(value, 6) for value in (group["low"], group["high"])))
    return ", ".join(f"{label['rows']:,} × {named(label['label'])}" for label in group["labels"])


def _gaps(facts: Facts) -> Iterator[Block]:
    missing = sorted(facts.summary["reading"]["missing"].items(), key=lambda item: -item[1])
    if not missing:
        if facts.labelled:
            yield Text("No value is missing in the labelled rows.", "Gaps.")
        return
    most = f" These {_LISTED} have the most." if len(missing) > _LISTED else ""
    yield Text(f"Values are missing in {counted(len(missing), 'column')}.{most}", "Gaps.")
    rows = [
        [Cell(short(name, 60)), count_cell(count, facts.labelled or facts.summary["rows"])]
        for name, count in missing[:_LISTED]
    ]
    yield Listing(["Column", "Missing values"], rows)
