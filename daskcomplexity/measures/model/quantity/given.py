"""Warnings about the user's own predictions of a quantity."""

from ....engine.run import Run
from ....errors import Notice, amount
from ....learning.regression.given import too_good
from .findings import QuantityFindings


def given_notices(run: Run, model: QuantityFindings) -> list[Notice]:
    if not model["given_probabilities"] or model["mae"] is None or model["baseline_mae"] is None:
        return []
    if not model["beats_chance"]:
        text = (
            "The given predictions do no better than guessing one number. Check that their rows are in the table's "
            "order. To see whether the values can be predicted at all, run without them."
        )
        return [Notice("probabilities_mismatch", text)]
    if model["mae"] > model["baseline_mae"] and (model["r2"] or 0) < 0:
        text = (
            f"The given predictions rise and fall with the values, and yet are off by {amount(model['mae'])}, against "
            f"{amount(model['baseline_mae'])} for guessing the median. Give them in the label's own units, and undo "
            "any logarithm or scaling."
        )
        return [Notice("probabilities_mismatch", text)]
    if run.store != run.reference or (errors := too_good(run.store)) is None:
        return []
    text = (
        f"The given predictions look too good to be out of fold: they are off by {amount(errors.given)}, while a model "
        f"of ours that has not seen the rows is off by {amount(errors.quick_model)}. If your model was fitted on these "
        "rows, it repeats their values, wrong ones included, and no figure here holds. Use "
        "cross_val_predict(model, X, y). A model that sees more than these columns may really be this good."
    )
    return [Notice("probabilities_too_good", text)]
