"""summary["holdouts"], and the sentence that goes with each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

Kind = Literal["later", "order", "new", "without"]
_COLUMNS_NAMED, _LONGEST_NAME = 6, 60


class Holdout(NamedTuple):
    kind: Kind
    columns: list[str]
    decides: bool
    """Whether the verdict goes by it if it fails. Any other only adds a sentence."""


class Figures(TypedDict):
    accuracy: float
    accuracy_error: float
    balanced_accuracy: float
    balanced_accuracy_error: float
    auc: float
    auc_error: float
    baseline_accuracy: float
    baseline_accuracy_error: float


class HoldoutFindings(Figures):
    kind: Kind
    columns: list[str]
    holds: bool
    decides: bool
    sentence: str
    mixed: Figures
    """The same small model's on mixed folds, with as many training rows."""
    sampled_rows: int


def skill(figures: Mapping[str, Any]) -> float:
    """The figure that holdouts are judged by: ROC AUC, or for a quantity R²."""
    return figures["r2" if "r2" in figures else "auc"]


def failed(holdouts: Sequence[HoldoutFindings]) -> list[HoldoutFindings]:
    """Those that decide the verdict come first, and among them the lowest score."""
    return sorted(
        (found for found in holdouts if not found["holds"]), key=lambda found: (not found["decides"], skill(found))
    )


def _quoted(name: str) -> str:
    return f'"{name[:_LONGEST_NAME]}…"' if name[_LONGEST_NAME:] else f'"{name}"'


def column_names(columns: Sequence[str], quote: Callable[[str], str] = _quoted) -> str:
    names = [quote(name) for name in columns[:_COLUMNS_NAMED]]
    if more := len(columns) - len(names):
        names.append(f"{more:,} more")
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else "".join(names)


def where_tested(kind: Kind, columns: Sequence[str], quote: Callable[[str], str] = _quoted) -> str:
    """Such as 'on later rows by "day"'."""
    names = column_names(columns, quote)
    return {
        "later": f"on later rows by {names}",
        "order": f"on other ranges of {names}" if columns else "on other parts of the file",
        "new": f"for new values of {names}",
        "without": f"without {names}",
    }[kind]


def sentence_if_held(holdout: Holdout, held_out: Figures, mixed: Figures, large_loss: bool) -> str:
    where, (before, after) = where_tested(holdout.kind, holdout.columns), _aucs(mixed, held_out)
    if holdout.kind == "without":
        return f"No leak shows: {where}, a small model's ROC AUC goes from {before} to {after}."
    figures = f"a small model's ROC AUC is {after} there, and {before} on mixed rows"
    if large_loss:
        return f"The score is lower {where}, but that may be luck: {figures}."
    return f"The score holds {where}: {figures}."


def sentence_if_partly_tested(model: Figures) -> str:
    return f" The quick model's {model['auc']:.2f} also rests on finer patterns, which may not last."


def sentence_if_failed(holdout: Holdout, mixed: Figures, held_out: Figures, with_accuracy: bool, is_group: bool) -> str:
    """`is_group` says that the quick model's own folds go by this column."""
    before, after = _aucs(mixed, held_out)
    accuracy = ""
    if with_accuracy:
        accuracy = (
            f", and balanced accuracy from {mixed['balanced_accuracy']:.0%} to {held_out['balanced_accuracy']:.0%}"
        )
    return failure_sentence(holdout, "ROC AUC", before, after, accuracy, is_group)


def failure_sentence(holdout: Holdout, figure: str, before: str, after: str, more: str, is_group: bool) -> str:
    """`more` follows the fall of the `figure`."""
    where, names = where_tested(holdout.kind, holdout.columns), column_names(holdout.columns)
    if holdout.kind == "without":
        subject, it, it_is = ("Each of", "them", "they are") if holdout.columns[1:] else ("The column", "it", "it is")
        return (
            f"{subject} {names} nearly gives the label alone: without {it}, {figure} falls from {before} to {after}"
            f"{more}. If {it_is} known only after the outcome, that is a leak."
        )
    fall = f"{figure} falls from {before} on mixed rows to {after} {where}{more}."
    if is_group:
        return f"{fall} So the quick model keeps the rows of each {names} together."
    if not holdout.decides:
        return f"{fall} That matters only if new ones will come in use."
    return fall


def _aucs(first: Figures, second: Figures) -> list[str]:
    digits = 3 if max(first["auc"], second["auc"]) >= 0.985 else 2
    return [f"{figures['auc']:.{digits}f}" for figures in (first, second)]
