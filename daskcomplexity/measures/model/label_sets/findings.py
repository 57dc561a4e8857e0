"""summary["model"] for sets of labels."""

from typing import Any, TypedDict

from .figures import LabelFigures


class SetFindings(TypedDict):
    """The model predicts a label where its probability passes ½. A figure is None where it lacks rows."""

    labels: list[LabelFigures]
    auc: float | None
    """The mean over the labels that five rows have and five lack. So are the other means."""
    auc_error: float | None
    average_precision: float | None
    baseline_average_precision: float | None
    macro_f1: float | None
    micro_f1: float | None
    exact_match: float | None
    """The share of rows whose whole set is predicted."""
    accuracy: float | None
    """The share of right answers to "has this row this label?", which is 1 less the Hamming loss."""
    accuracy_error: float | None
    balanced_accuracy: float | None
    balanced_accuracy_error: float | None
    baseline_accuracy: float | None
    """That of always giving each label its commoner answer."""
    baseline_accuracy_error: float | None
    suspects: int
    unlikely_labels: int
    """The suspects that are not known to be likelier wrong than right."""
    unjudged: int
    wrong_labels: float | None
    """The share of rows whose set has a mistake."""
    wrong_labels_reason: str | None
    wrong_labels_at_most: float | None
    wrong_labels_leave_out: list[Any]
    """The labels whose mistakes `wrong_labels` does not count in full."""
    given_probabilities: bool
    more_rows_help: bool | None
    beats_chance: bool
    enough_rows: bool
    loss_left: float
    balanced_loss_left: float
    used_copies: bool
    sampled_rows: int
    weights: dict[str, float]
    importance: dict[str, float]
