"""summary["model"] for a quantity."""

from typing import TypedDict


class QuantityFindings(TypedDict):
    """Errors are those of `suggested`, in the label's units. They are None where no row has a label."""

    r2: float | None
    """Also None where the values do not vary."""
    r2_error: float | None
    mae: float | None
    mae_error: float | None
    rmse: float | None
    rmse_error: float | None
    baseline_mae: float | None
    """That of always guessing the median."""
    baseline_mae_error: float | None
    r2_without_suspects: float | None
    suspects: int
    unlikely_labels: int
    """The suspects that are not known to be likelier wrong than right."""
    unjudged: int
    wrong_labels: float | None
    wrong_labels_reason: str | None
    given_probabilities: bool
    """The figures are those of the user's own predictions."""
    more_rows_help: bool | None
    beats_chance: bool
    enough_rows: bool
    loss_left: float
    """Of the log loss on the quantile bands."""
    used_copies: bool
    sampled_rows: int
    counted_columns: list[str]
    zoned_by: list[str]
    weights: dict[str, float]
    importance: dict[str, float]
