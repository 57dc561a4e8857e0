"""Whether a holdout holds: it fails if it loses a fifth of the skill of mixed folds, beyond luck."""

from typing import NamedTuple, cast

import numpy as np

from ..votes import Votes
from .choice import QuickModel
from .figures import NOT_TESTED, Predicted, Score, auc, balanced_mean, brier_losses, mean_score
from .findings import Figures, Holdout, HoldoutFindings, sentence_if_failed, sentence_if_held, sentence_if_partly_tested

_FAILING_LOSS = 1 / 5
_STANDARD_ERRORS = 3
# A loss that calls for a second look on more rows, and that is enough to explain a larger gap to the quick model.
_TELLING_LOSS, _TELLING_ERRORS = 0.08, 1.5
# Near 1, AUC hides a steep rise in mistakes. Balanced accuracy shows it, but is too unsteady where it is low.
_LEAST_ACCURACY_SKILL = 0.6
_LEAKING_LOSS_RATIO, _LEAST_LEAKING_LOSS = 2, 0.06


class Trial(NamedTuple):
    """One holdout's predictions on a sample, beside those of mixed folds."""

    held_out: Predicted
    mixed: Predicted
    labels: np.ndarray
    weights: np.ndarray
    clusterings: list[np.ndarray]
    parts: int = 1
    """For sets, the sample is repeated for each of so many labels, as a problem of two classes."""

    def auc(self, votes: Votes, folds: np.ndarray) -> Score | None:
        """The mean over the parts."""
        rows = np.split(np.arange(len(self.labels)), self.parts)
        scores = [auc(Votes(votes.classes[k], votes.p[k]), self.labels[k], self.weights[k], folds[k]) for k in rows]
        if not (known := [score.value for score in scores if score]):
            return None
        influences = [score.influence if score else np.zeros(len(rows[0])) for score in scores]
        return Score(float(np.mean(known)), np.concatenate(influences) / len(known))


class Judgement(NamedTuple):
    findings: HoldoutFindings
    doubt: float
    """The share of skill that was lost, if that is enough to be worth a test on more rows, and else 0."""


def judge(holdout: Holdout, trial: Trial, model: QuickModel, baseline: int, is_group: bool) -> Judgement | None:
    """None where no fold has two classes to test. `baseline` is the table's largest class."""
    held_out, mixed = _scores(trial.held_out, trial, baseline), _scores(trial.mixed, trial, baseline)
    if held_out is None or mixed is None:
        return None
    classes, rows = len(np.unique(trial.labels)), len(trial.labels) // trial.parts
    held_figures, mixed_figures = _figures(held_out, trial), _figures(mixed, trial)
    # The quick model's own folds go by the group, so its figures are then those of the holdout.
    before, after = (mixed_figures, model.figures) if is_group else (model.figures, held_figures)
    if holdout.kind == "without":
        fails, doubt, by_accuracy, large_loss = *_leaks(trial, classes), False, False
    else:
        like_with_like = mixed["auc"]
        if holdout.kind != "later":
            # Folds may differ in their class shares alone, so both are scored within the same folds. Time is the
            # exception: a model that knows only which months were bad knows nothing of the next.
            within_parts = trial.auc(trial.mixed.votes, trial.held_out.folds)
            like_with_like = min(within_parts or like_with_like, like_with_like, key=lambda score: score.value)
        surplus = before["auc"] - mixed["auc"].value
        fails, doubt, large_loss = loses(held_out["auc"], like_with_like, surplus, 0.5, trial.clusterings)
        accuracy, chance = mixed["balanced_accuracy"], 1 / classes
        by_accuracy = False
        fall = like_with_like.minus(held_out["auc"])
        auc_falls = fall.value > max(_TELLING_ERRORS * fall.error(trial.clusterings), -surplus)
        if not fails and auc_falls and accuracy.value - chance > _LEAST_ACCURACY_SKILL * (1 - chance):
            surplus = min(before["balanced_accuracy"] - accuracy.value, 0)
            by_accuracy, accuracy_doubt, _ = loses(
                held_out["balanced_accuracy"], accuracy, surplus, chance, trial.clusterings
            )
            fails, doubt = by_accuracy, max(doubt, accuracy_doubt)
    if fails:
        sentence = sentence_if_failed(holdout, before, after, by_accuracy or classes > 2, is_group)
        if holdout.decides and not is_group and len(trial.labels) < trial.weights.sum() / 2:
            sentence += f" That test used a sample of {rows:,} rows."
    else:
        sentence = sentence_if_held(holdout, held_figures, mixed_figures, large_loss)
        lead = model.figures["auc"] - mixed_figures["auc"]
        if holdout.kind == "later" and model.is_local and lead > _FAILING_LOSS * (model.figures["auc"] - 0.5):
            sentence += sentence_if_partly_tested(model.figures)
    described = {**holdout._asdict(), "holds": not fails, "sentence": sentence, "sampled_rows": rows}
    figures = model.figures if is_group else held_figures
    return Judgement(cast(HoldoutFindings, {**described, **figures, "mixed": mixed_figures}), doubt)


def loses(
    held_out: Score, mixed: Score, surplus: float, chance: float, clusterings: list[np.ndarray]
) -> tuple[bool, float, bool]:
    """Whether it fails, the doubt, and whether it would fail but for luck.

    `surplus` is how far the quick model is above the small one on mixed folds. A model that learns from more rows
    finds more relatives among them, so a smaller loss here can stand for a failing one there. And a quick model
    that scores no higher than the holdout is not flattered, whatever the small one is.
    """
    loss = mixed.minus(held_out)
    skill, error = mixed.value - chance, loss.error(clusterings)
    if skill <= 0 or skill + surplus <= 0:
        return False, 0.0, False
    lost, lost_by_model = loss.value / skill, (loss.value + surplus) / (skill + surplus)
    large = min(lost, lost_by_model) >= _TELLING_LOSS and max(lost, lost_by_model) >= _FAILING_LOSS
    doubtful = lost >= _TELLING_LOSS and loss.value > _TELLING_ERRORS * error
    return bool(large and loss.value > _STANDARD_ERRORS * error), lost if doubtful else 0.0, bool(large)


def _leaks(trial: Trial, classes: int) -> tuple[bool, float]:
    """Whether it fails, and the doubt. A leak takes AUC from 0.97 to 1, so this goes by the ratio of the losses."""
    tested = (trial.held_out.folds != NOT_TESTED) & (trial.mixed.folds != NOT_TESTED)
    without, whole = (
        balanced_mean(brier_losses(predicted.votes, trial.labels), trial.labels, tested)
        for predicted in (trial.held_out, trial.mixed)
    )
    rise = without.minus(whole)
    large = without.value >= _LEAKING_LOSS_RATIO * whole.value and rise.value >= _LEAST_LEAKING_LOSS * (1 - 1 / classes)
    return bool(large and rise.value > _STANDARD_ERRORS * rise.error(trial.clusterings)), 0.0


def _scores(predicted: Predicted, trial: Trial, baseline: int) -> dict[str, Score] | None:
    area = trial.auc(predicted.votes, predicted.folds)
    if area is None:
        return None
    tested, (classes, p) = predicted.folds != NOT_TESTED, predicted.votes
    # The sample holds more of the rare classes than the table does, so their probabilities are scaled back.
    class_weights = np.zeros(trial.labels.max() + 2)
    class_weights[trial.labels] = trial.weights
    right = classes[np.arange(len(p)), np.argmax(p * class_weights[classes], axis=1)] == trial.labels
    return {
        "accuracy": mean_score(right, trial.weights * tested),
        "balanced_accuracy": balanced_mean(right, trial.labels, tested),
        "auc": area,
        "baseline_accuracy": mean_score(trial.labels == baseline, trial.weights * tested),
    }


def _figures(scores: dict[str, Score], trial: Trial) -> Figures:
    figures: dict[str, float] = {}
    for name, score in scores.items():
        figures |= {name: score.value, f"{name}_error": score.error(trial.clusterings)}
    return cast(Figures, figures)
