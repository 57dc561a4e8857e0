"""The holdouts of a quantity: a small model of its mean, judged by R²."""

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from ...engine.reduction import Arrays
from ...errors import amount, r2_text
from ...storage.store import Store
from ...storage.table import Table
from ...storage.target import load_target
from ..boosting import BoosterSize
from ..columns import fit_columns
from ..folds import part_of
from ..holdouts.choice import QuickModel
from ..holdouts.figures import Score, mean_score
from ..holdouts.findings import Holdout, HoldoutFindings, failure_sentence, where_tested
from ..holdouts.judging import Judgement, loses
from ..holdouts.leaks import quantile_bins
from ..holdouts.running import Fitted, Scoring, Split
from ..holdouts.sample import HoldoutSample
from ..views import fit_views
from . import linear, trees
from .scale import fences_of, fit_scale

_FOREST_TREES = 4
_LEAST_R2_ALONE, _NEARLY, _PARTS, _MOST_ROWS_FOR_LEAKS = 0.8, 0.05, 4, 20_000
# Near 1, R² hides a steep rise in the errors. So it is also a loss if the squared error grows by these factors.
_FAILING_RATIO, _LEAKING_RATIO, _LEAST_FALL = 4, 2, 0.06
_STANDARD_ERRORS = 3


def _fit(split: Split) -> Arrays:
    """Trees cannot follow a trend beyond their rows. So where the quick model is linear, they mend a linear one."""
    # The sample favours small bands, which would shift the mean.
    weights = split.train.weights
    kept = np.random.default_rng(split.seed).random(len(weights)) < 1.1 * weights / weights.max()
    kept[:2] = True
    train, parts = split.train.take(kept), part_of(split.together[kept])
    scale, bands = fit_scale(train.answers), np.unique(train.rows.label, return_inverse=True)[1]
    # Levels that were counted over all rows are encoded by their bands.
    coded = train.rows._replace(label=scale.codes(train.answers) if split.counted is None else train.rows.label)
    columns, plain = fit_columns(split.table, coded, parts, split.counted, split.folds[kept])
    views, test = fit_views(plain, bands, columns.indicator_columns), columns.plain(split.test.rows)
    residuals, predicted = scale.linear(train.answers), np.zeros(len(test.values))
    if split.linear:
        ridge = linear.fit_ridge(values := views.for_linear(plain), residuals, parts, split.seed, refits=0)
        residuals, predicted = residuals - ridge.logits(values)[0], ridge.logits(views.for_linear(test))[0]
    values, test_values = views.for_trees(plain), views.for_trees(test)
    rows, width = values.shape
    leaves, rounds = int(np.clip(np.sqrt(rows) / 3, 4, 127)), int(np.clip(np.sqrt(rows) / 4, 20, 60))
    effort = BoosterSize(leaves, 0.25, rounds, min(width, 24), 255 if width <= 24 else 63, patience=4)
    booster = trees.from_constant(0.0, values, residuals, parts == 0, trees.SQUARED, effort, split.seed)
    # Extra trees recall single rows, and so are flattered by whatever flatters the quick model.
    forest = trees.fit_forest(values, residuals, parts, split.seed, _FOREST_TREES)
    predicted = predicted + 0.75 * booster.logits(test_values)[0] + 0.25 * forest.logits(test_values)[0]
    if train.nonzeros is not None and split.test.nonzeros is not None:
        on_nonzeros = linear.fit_sparse_ridge(train.nonzeros, scale.linear(train.answers), parts, split.seed)
        weight = 0.85 if len(split.table.sparse) == len(split.table.features) else 0.5
        predicted += weight * (on_nonzeros.logits(split.test.nonzeros)[0] - predicted)
    return {"predicted": scale.from_linear(predicted)}


def _tame(values: np.ndarray) -> np.ndarray:
    """One wild value would decide every test."""
    return values.clip(*fences_of(np.unique(values)))


def _scores(predicted: np.ndarray, values: np.ndarray, weights: np.ndarray, median: float) -> dict[str, Score]:
    residuals = np.nan_to_num(values - predicted)
    error = mean_score(residuals**2, weights)
    variance = mean_score((values - np.average(values, weights=weights)) ** 2, weights)
    left = error.value / variance.value
    return {
        "r2": Score(1 - left, (left * variance.influence - error.influence) / variance.value),
        "mae": mean_score(np.abs(residuals), weights),
        "baseline_mae": mean_score(np.abs(values - median), weights),
    }


def _judge(store: Store, fitted: Fitted, model: QuickModel) -> Judgement | None:
    """Both ways of holding out are scored on the same rows. None where those have only one value."""
    holdout, sample, clusterings = fitted.holdout, fitted.sample, fitted.clusterings
    values, predicted = _tame(sample.answers), np.full((2, len(sample.keys)), np.nan)
    for of_way, fits in zip(predicted, (fitted.held_out, fitted.mixed)):
        for fit in fits:
            of_way[fit["test"]] = fit["predicted"]
    tested = ~np.isnan(predicted).any(axis=0)
    if len(np.unique(values[tested])) < 2:
        return None
    median = load_target(store).median or 0.0
    held_out, mixed = (_scores(of_way, values, sample.weights * tested, median) for of_way in predicted)
    held_figures, mixed_figures = (
        {
            key: figure
            for name, score in scores.items()
            for key, figure in ((name, score.value), (f"{name}_error", score.error(clusterings)))
        }
        for scores in (held_out, mixed)
    )
    quick: Any = model.figures
    # The quick model's own folds go by the group, so its figures are then those of the holdout.
    before, after = (mixed_figures, quick) if fitted.is_group else (quick, held_figures)
    fall, rise = mixed["r2"].minus(held_out["r2"]), held_out["mae"].minus(mixed["mae"])
    # A few far rows make R² unsteady, so the absolute error may vouch for a fall.
    is_real = any(change.value > _STANDARD_ERRORS * change.error(clusterings) for change in (fall, rise))
    ratio = _LEAKING_RATIO if holdout.kind == "without" else _FAILING_RATIO
    large = fall.value >= _LEAST_FALL and 1 - held_figures["r2"] >= ratio * (1 - mixed_figures["r2"])
    doubt = fall.value if large else 0.0
    if holdout.kind != "without":
        _, by_r2, loses_a_fifth = loses(held_out["r2"], mixed["r2"], before["r2"] - mixed["r2"].value, 0, clusterings)
        large, doubt = (large and after["r2"] < before["r2"] - _LEAST_FALL) or loses_a_fifth, max(doubt, by_r2)
    if fails := large and is_real:
        start = before if before["r2"] > after["r2"] + _LEAST_FALL else mixed_figures
        error = f", and the mean error goes from {amount(start['mae'])} to {amount(after['mae'])}"
        sentence = failure_sentence(holdout, "R²", r2_text(start["r2"]), r2_text(after["r2"]), error, fitted.is_group)
        if holdout.decides and not fitted.is_group and len(values) < sample.weights.sum() / 2:
            sentence += f" That test used a sample of {len(values):,} rows."
    else:
        sentence = _sentence_if_held(holdout, held_figures["r2"], mixed_figures["r2"], large)
        if holdout.kind == "later" and model.is_local and mixed_figures["r2"] < 0.8 * quick["r2"]:
            sentence += f" The quick model's {r2_text(quick['r2'])} also rests on finer patterns, which may not last."
    sentence += " The suspect values are left out of that test." if model.left_out else ""
    described = {**holdout._asdict(), "holds": not fails, "sentence": sentence, "sampled_rows": len(values)}
    figures = quick if fitted.is_group else held_figures
    return Judgement(cast(HoldoutFindings, {**described, **figures, "mixed": mixed_figures}), doubt)


def _sentence_if_held(holdout: Holdout, held_out: float, mixed: float, large_loss: bool) -> str:
    where, before, after = where_tested(holdout.kind, holdout.columns), r2_text(mixed), r2_text(held_out)
    if holdout.kind == "without":
        return f"No leak shows: {where}, a small model's R² goes from {before} to {after}."
    figures = f"a small model's R² is {after} there, and {before} on mixed rows"
    return (
        f"The score is lower {where}, but that may be luck: {figures}."
        if large_loss
        else f"The score holds {where}: {figures}."
    )


def _leaks(table: Table, sample: HoldoutSample, r2: float, entities: Collection[str], seed: int) -> list[Holdout]:
    """One holdout without all the columns that nearly suffice alone, unless no column would be left."""
    sample = sample.take(np.random.default_rng(seed).random(len(sample.keys)) < _MOST_ROWS_FOR_LEAKS / len(sample.keys))
    values, parts = _tame(sample.answers), (sample.copies % np.uint64(_PARTS)).astype(int)
    if r2 < _LEAST_R2_ALONE - _NEARLY or not np.ptp(values):
        return []
    values, alone = (values - values.mean()) / values.std(), {}
    for column, numbers in zip(table.numeric, sample.rows.numeric.T):
        alone[column["name"]] = max(_r2_by_code(quantile_bins(numbers), values, parts), _r2_of_line(numbers, values))
    for column, levels in zip(table.nominal, sample.rows.nominal.T):
        alone[column["name"]] = _r2_by_code(np.unique(levels, return_inverse=True)[1], values, parts)
    names = [column["name"] for column in table.features if column["name"] not in entities]
    sufficient = [name for name in names if alone.get(name, 0) > max(_LEAST_R2_ALONE, r2 - _NEARLY)]
    return [Holdout("without", sufficient, False)] if 0 < len(sufficient) < len(table.features) else []


def _r2_by_code(codes: np.ndarray, values: np.ndarray, parts: np.ndarray) -> float:
    """If a row is given its code's mean in the other parts. The values have mean 0 and variance 1."""
    cells, size = codes * _PARTS + parts, (codes.max() + 1) * _PARTS
    sums, rows = (np.bincount(cells, weights, size).reshape(-1, _PARTS) for weights in (values, None))
    means = (sums.sum(axis=1, keepdims=True) - sums) / np.maximum(rows.sum(axis=1, keepdims=True) - rows, 1)
    return 1 - float(np.mean((values - means.ravel()[cells]) ** 2))


def _r2_of_line(numbers: np.ndarray, values: np.ndarray) -> float:
    """Bins would blur the long tail of a column that is the value in other units."""
    if not (known := ~np.isnan(numbers)).any():
        return 0.0
    scaled = numbers / max(np.abs(numbers[known]).max(), 1e-300)
    centred = np.nan_to_num(scaled - scaled[known].mean())
    return float((centred @ values) ** 2 / max(centred @ centred, 1e-300) / len(values))


SCORING = Scoring(_fit, _judge, _leaks)
