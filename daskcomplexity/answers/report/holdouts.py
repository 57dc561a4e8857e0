"""Does the score hold in use? The holdouts beside mixed folds, and what to do about one that failed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...learning.holdouts.findings import HoldoutFindings, where_tested
from .blocks import (
    Advice,
    Block,
    Cell,
    Listing,
    Section,
    Text,
    Urgency,
    amount_cell,
    r2_cell,
    score_cell,
    share_cell,
    with_margin,
)
from .facts import Facts
from .words import CLASS_COLOURS, listed, named

_HELD, _FAILED = CLASS_COLOURS[0], CLASS_COLOURS[5]
_COLUMNS_NAMED = 3
_MEANINGS = {
    "later": "Each period is predicted from the periods before it.",
    "order": "Runs of neighbouring rows are held out together.",
    "new": "All rows with one value are held out together.",
    "without": "These rows are mixed, and the columns that nearly suffice alone are left out.",
}


def side_by_side(facts: Facts) -> Iterator[Block]:
    if not facts.summary.get("holdouts"):
        return
    whose = " These tests were made on the stored run's rows." if facts.stored.scored else ""
    yield Text(f"{_summary(facts)}{whose}", "Does the score hold in use?")
    score, plain = ("R²", "Mean error") if facts.stored.target.is_quantity else ("ROC AUC", "Right")
    header = [
        "Test",
        f"{score} on mixed rows",
        f"{score} in this test",
        f"{plain} in this test",
        "Always guessing",
        "Result",
    ]
    yield Listing(header, [_row(holdout) for holdout in facts.summary["holdouts"]], wide=True)
    rows = max(holdout["sampled_rows"] for holdout in facts.summary["holdouts"])
    sample = f", on samples of up to {rows:,} rows" if rows < facts.summary["reference_rows"] else ""
    note = (
        f"Mixed rows are a random split. Each test fits a smaller model than the quick one{sample}: once on mixed "
        "rows, and once in its own way, with as many training rows. It fails if it loses a fifth of the lead over "
        f"guessing{', or quadruples the squared error' * facts.stored.target.is_quantity}, beyond luck."
    )
    if any(holdout["kind"] == "without" for holdout in facts.summary["holdouts"]):
        note += " Leaving columns out fails if it doubles the squared error of the predictions."
    if group := facts.summary["reading"].get("group"):
        note += f" Rows with one {named(group)} stay together even when mixed"
        if any(holdout["columns"] == [group] for holdout in facts.summary["holdouts"]):
            note += ", except in the test of that column, whose second figure is the quick model's"
        note += "."
    yield Text(f"{note} ± is two standard errors.", small=True)


def with_reminder(facts: Facts, section: Section) -> Section:
    """For a section whose figures take the rows as independent."""
    if not facts.doubts.flattered:
        return section
    reminder = Text("This goes by mixed rows, on which the classes look easier to tell apart than they will be in use.")
    return replace(section, blocks=[reminder._replace(small=True), *section.blocks])


def _summary(facts: Facts) -> str:
    if not facts.doubts.failed:
        return "It passes every test below."
    if facts.doubts.flattered:
        return (
            "No. A random split lets a model recall the labels of rows that are related to each test row, or use a "
            "pattern that does not last."
        )
    if facts.doubts.leak:
        return "Only if the columns named below are known when a prediction is needed."
    if facts.stored.scored:
        return "It does only as far as these rows are new in the ways that failed below."
    if not facts.doubts.unheeded:
        return "The quick model's does, but that of a random split would not."
    return "Only for the values that the table already has."


def _row(holdout: HoldoutFindings) -> list[Cell]:
    where = where_tested(holdout["kind"], holdout["columns"], named)
    figures = _errors if "r2" in holdout else _scores
    return [
        Cell(where[0].upper() + where[1:], aside=_MEANINGS[holdout["kind"]]),
        *figures(holdout, _HELD if holdout["holds"] else _FAILED),
        Cell("Holds" if holdout["holds"] else "Fails"),
    ]


def _scores(holdout: HoldoutFindings, colour: str) -> list[Cell]:
    return [
        score_cell(holdout["mixed"]["auc"], 3, CLASS_COLOURS[-1]),
        with_margin(score_cell(holdout["auc"], 3, colour), holdout["auc_error"], as_share=False),
        share_cell(holdout["accuracy"]),
        share_cell(holdout["baseline_accuracy"]),
    ]


def _errors(holdout: Any, colour: str) -> list[Cell]:
    return [
        r2_cell(holdout["mixed"]["r2"], CLASS_COLOURS[-1]),
        r2_cell(holdout["r2"], colour, holdout["r2_error"]),
        amount_cell(holdout["mae"]),
        amount_cell(holdout["baseline_mae"]),
    ]


def advice(facts: Facts) -> Iterator[Advice]:
    """One step for each kind of failure. Later rows or new values explain a failure on other parts of the file."""
    by_kind: dict[str, HoldoutFindings] = {}
    for holdout in facts.doubts.unheeded if facts.stored.scored else facts.doubts.failed:
        by_kind.setdefault(holdout["kind"], holdout)
    if any(holdout["decides"] for kind, holdout in by_kind.items() if kind != "order"):
        by_kind.pop("order", None)
    for holdout in by_kind.values():
        if holdout["kind"] != "without":
            yield _on_splitting(facts, holdout)
        elif not facts.warned("copies_label"):
            columns = holdout["columns"]
            names = (
                listed([named(name) for name in columns])
                if len(columns) <= _COLUMNS_NAMED
                else f"{len(columns)} columns"
            )
            action = f"Check that {names} {'are' if columns[1:] else 'is'} known before the label is."
            yield Advice(Urgency.LEAK, action, holdout["sentence"])


def _on_splitting(facts: Facts, holdout: HoldoutFindings) -> Advice:
    name, reason = "".join(map(named, holdout["columns"])), holdout["sentence"]
    if holdout["kind"] == "later":
        if not facts.stored.table.time:
            reason += f" If {name} is not when each row was made, give the right column as the time, or false."
        return Advice(Urgency.HOLDOUT, "Test any model on later rows, never on a random split.", reason)
    if holdout["kind"] == "order":
        cure = "If a column says whose each row is, or when it was made, give it as the group or the time."
        return Advice(Urgency.HOLDOUT, "Find out what neighbouring rows share, and split by that.", f"{reason} {cure}")
    if holdout not in facts.doubts.unheeded:
        return Advice(Urgency.HOLDOUT, f"Split by {name} when you test a model, never at random.", reason)
    if not holdout["decides"]:
        return Advice(Urgency.METRIC, f"If new values of {name} will come, test on new ones.", reason)
    cure = (
        "It seems to mark people or things that have several rows each. Give the column that names them as the group."
    )
    return Advice(Urgency.HOLDOUT, f"Keep rows with one value of {name} together when you test.", f"{reason} {cure}")
