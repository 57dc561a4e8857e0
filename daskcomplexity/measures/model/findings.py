"""summary["model"]."""

from typing import Any, NotRequired, TypedDict

from .ordinal import OrdinalFindings


class ModelFindings(TypedDict):
    """A figure is None where no row has a label, or where its `reason` says why."""

    accuracy: float | None
    accuracy_error: float | None
    balanced_accuracy: float | None
    balanced_accuracy_error: float | None
    auc: float | None
    auc_error: float | None
    baseline_accuracy: float | None
    baseline_accuracy_error: float | None
    suspects: int
    unlikely_labels: int
    """The suspects that are not known to be likelier wrong than right."""
    unjudged: int
    wrong_labels: float | None
    wrong_labels_reason: str | None
    wrong_labels_at_most: float | None
    wrong_labels_leave_out: list[Any]
    """The true classes whose mistakes a known `wrong_labels` does not count, since they cannot be told from overlap."""
    copies_disagree: bool | None
    given_probabilities: bool
    """The figures are those of the user's own probabilities, and no quick model was fitted."""
    more_rows_help: bool | None
    beats_chance: bool
    enough_rows: bool
    loss_left: float
    balanced_loss_left: float
    used_copies: bool
    sampled_rows: int
    counted_columns: list[str]
    zoned_by: list[str]
    weights: dict[str, float]
    importance: dict[str, float]
    ordinal: NotRequired[OrdinalFindings]
    """Only for whole numbers whose order the rows bear out."""
