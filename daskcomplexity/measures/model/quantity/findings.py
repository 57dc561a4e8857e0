"""summary["model"] for a quantity."""

from typing import TypedDict

_FEW_SUSPECTS, _TELLING_GAP = 0.03, 0.2


class Errors(TypedDict):
    """Those of `suggested`, in the label's units. They are None where no row has a label."""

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


class QuantityFindings(Errors):
    without_suspects: Errors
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


def few_suspects_hide_signal(model: QuantityFindings, labelled: int) -> bool:
    """One value that is a thousand times too large takes R² to 0, however well the others are predicted."""
    with_them, without = model["r2"], model["without_suspects"]["r2"]
    is_few = model["suspects"] <= max(_FEW_SUSPECTS * labelled, 2)
    return is_few and with_them is not None and without is not None and without > with_them + _TELLING_GAP
