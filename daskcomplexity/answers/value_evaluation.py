"""A user's predictions of a quantity against the baseline and our learner, overall, by slice and by region."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor
from ..errors import InputError, amount, r2_text
from ..ingest.predicted_values import require_values_for_labelled, share_values, values_by_chunk
from ..ingest.readers import open_source
from ..ingest.readers.source import Part
from ..learning.folds import read_groups
from ..learning.holdouts.findings import where_tested
from ..measures.model.batches import BATCHES, batch_of, jackknife_error
from ..measures.verdict import Verdict
from ..settings import Reading
from ..storage.view import StoredRun
from .exact_sums import as_floats, exact_sums
from .holdouts import Doubts
from .slices import Rule, ValueSlicing, find_value_slices, slice_of

STANDARD_ERRORS = 3
_LISTED_ERRORS, _FEWEST_ROWS = 100, 10
_AVOIDABLE_SPREADS = 3
# A holdout tests other rows than the user's model was tested on, so a gap under this share means nothing.
_LEAST_GAP = 0.05
# A model that gets this much of what a column adds must be using the column.
_PART_THAT_SHOWS_USE = 1 / 3


class _Sums(NamedTuple):
    """Over some labelled rows. An error is a prediction less the value, and the baseline predicts the median."""

    rows: float
    model: float
    model_absolute: float
    model_squared: float
    learner_absolute: float
    learner_squared: float
    baseline: float
    baseline_absolute: float
    baseline_squared: float
    wins: float
    """The rows on which the model is nearer than the baseline, less those on which it is further."""

    @property
    def about_the_mean(self) -> float:
        """The values' sum of squares."""
        return self.baseline_squared - self.baseline**2 / self.rows


class _Tally(NamedTuple):
    sums: np.ndarray
    """(regions + slices, batches, fields of _Sums), as `exact_sums` gives them."""
    avoidable: int
    worst: np.ndarray
    """(3, rows): the rows of avoidable errors, by how many spreads our learner is nearer, and the predictions."""


def evaluate_values(executor: Executor, stored: StoredRun, y_pred: Any, slicing: ValueSlicing | None) -> dict[str, Any]:
    regions, has_learner = stored.summary["regions"], "model" in stored.settings.measures
    table, source = stored.table, open_source(y_pred, Reading(header=False))
    shares, column = share_values(executor, source, table.rows, len(table.chunks))
    slices = (slicing or find_value_slices(executor, stored)).slices if has_learner else []
    tally = partial(_tally, stored, [part.conditions for part in slices], column)
    tallies = executor.run("evaluate", [(tally, share.rows, *share.parts) for share in shares])
    if refusal := next((found for found in tallies if isinstance(found, InputError)), None):
        raise refusal
    stored.check_unchanged()

    exact, places = reduce(np.add, (found.sums for found in tallies)), max(len(regions), 1)
    whole, by_place = as_floats(exact[:places].sum(axis=0)), as_floats(exact)
    compared = partial(_compared, has_learner=has_learner)
    overall, totals = compared(whole), _Sums(*whole.sum(axis=0).tolist())
    learner = _figures(totals, totals.learner_absolute, totals.learner_squared) if has_learner else None
    lead = _leads(whole, _OVER_LEARNER) if has_learner else None
    verdict = _standing(overall, learner, _leads(whole, _OVER_BASELINE), lead, stored)
    if has_learner:
        error = _estimate(whole, lambda sums: sums.model_absolute / sums.rows)[1]
        verdict = _allowing_for_doubts(verdict, Doubts.of(stored.summary, stored.scored), overall, error)
    if stored.settings.probabilities is not None and "quick model" in verdict.sentence:
        meaning = "Here the quick model is the one whose predictions the run was given."
        verdict = verdict._replace(sentence=f"{verdict.sentence} {meaning}")
    rows, _, predictions = _widest(np.hstack([found.worst for found in tallies]))
    avoidable = {"count": sum(found.avoidable for found in tallies), "rows": rows.astype(int).tolist()}
    return {
        "verdict": verdict._asdict(),
        "overall": overall,
        "lead": lead,
        "baseline": {"value": stored.target.median, "mae": overall["baseline_mae"]},
        "learner": learner,
        "slices": [
            {"rule": part.rule, "spread": part.spread} | compared(sums) for part, sums in zip(slices, by_place[places:])
        ],
        "avoidable_errors": avoidable | {"predictions": predictions.tolist()} if has_learner else None,
        "regions": [
            {key: region[key] for key in ("region", "name", "mri")} | compared(sums)
            for region, sums in zip(regions, by_place)
        ],
    }


def _tally(stored: StoredRun, rules: Sequence[Rule], column: str, rows: range, *parts: Part) -> _Tally | InputError:
    """Bad input is returned, so that Dask neither logs it nor tries again, and the earliest row is the one named."""
    places = max(len(stored.summary["regions"]), 1)
    sums = np.zeros(((places + max(len(rules), 1)) * BATCHES, len(_Sums._fields)), object)
    avoidable, worst, read = 0, np.empty((3, 0)), lru_cache(maxsize=1)(partial(_stored_scores, stored, rules))
    try:
        for chunk, within, predicted in values_by_chunk(column, rows, parts, stored.table.chunk_rows):
            scores = [values[within] for values in read(chunk)]
            require_values_for_labelled(predicted, scores[1], stored.table.span(chunk).start + within.start)
            row, value, suggested, spread, region, part, batch, predicted = (
                values[~np.isnan(scores[1])] for values in (*scores, predicted)
            )
            theirs, ours, guessed = predicted - value, suggested - value, stored.target.median - value
            terms = [np.ones(len(row)), theirs, abs(theirs), theirs**2, abs(ours), ours**2]
            for field, term in enumerate(
                [*terms, guessed, abs(guessed), guessed**2, np.sign(abs(guessed) - abs(theirs))]
            ):
                for place in (region, places + part):
                    sums[:, field] += exact_sums(place * BATCHES + batch, term, len(sums))
            nearer = (abs(theirs) - abs(ours)) / np.maximum(spread, np.finfo(np.float32).tiny)
            is_avoidable = nearer > _AVOIDABLE_SPREADS
            avoidable += int(is_avoidable.sum())
            worst = _widest(np.hstack([worst, np.stack([row, nearer, predicted])[:, is_avoidable]]))
    except InputError as error:
        return error
    return _Tally(sums.reshape(-1, BATCHES, len(_Sums._fields)), avoidable, worst)


def _widest(errors: np.ndarray) -> np.ndarray:
    return errors[:, np.lexsort((errors[0], -errors[1]))[:_LISTED_ERRORS]]


def _stored_scores(stored: StoredRun, rules: Sequence[Rule], chunk: int) -> list[np.ndarray]:
    """A chunk's row numbers, values, suggestions, spreads, regions, slices and batches, or stand-ins for them."""
    span, groups = stored.table.span(chunk), read_groups(stored.store, chunk)
    rows = np.arange(span.start, span.stop)

    def read(measure: str, name: str, otherwise: float) -> np.ndarray:
        return stored.read(name, span) if measure in stored.settings.measures else np.full(len(rows), otherwise)

    return [
        rows,
        stored.values(span),
        read("model", "suggested", 0.0),
        read("model", "spread", np.nan),
        read("mrca", "region", 0).astype(np.int64),
        slice_of(rules, stored.rows(chunk)) if rules else np.zeros(len(rows), np.int64),
        batch_of(rows if groups is None else groups),
    ]


def _figures(sums: _Sums, absolute: float, squared: float) -> dict[str, float | None]:
    varies = sums.about_the_mean > 1e-8 * sums.baseline_squared
    return {
        "mae": absolute / sums.rows,
        "rmse": math.sqrt(squared / sums.rows),
        "r2": 1 - squared / sums.about_the_mean if varies else None,
    }


def _compared(by_batch: np.ndarray, has_learner: bool) -> dict[str, Any]:
    """The figures of some rows, from their (batches, fields) sums."""
    sums = _Sums(*by_batch.sum(axis=0).tolist())
    found: dict[str, Any] = {"rows": int(sums.rows)}
    found |= dict.fromkeys(("mae", "rmse", "r2", "bias", "baseline_mae", "learner_mae", "lead", "lead_error"))
    if not sums.rows:
        return found
    found |= _figures(sums, sums.model_absolute, sums.model_squared)
    found |= {"bias": sums.model / sums.rows, "baseline_mae": sums.baseline_absolute / sums.rows}
    if has_learner:
        found["learner_mae"] = sums.learner_absolute / sums.rows
        found["lead"], found["lead_error"] = _estimate(by_batch, _OVER_LEARNER["mae"])
    return found


def _root_mean(squares: float, sums: _Sums) -> float:
    return math.sqrt(max(squares, 0) / sums.rows)


# How much lower the model's error is. The best constant guess is the median for one, and the mean for the other.
_OVER_LEARNER: dict[str, Callable[[_Sums], float]] = {
    "mae": lambda sums: (sums.learner_absolute - sums.model_absolute) / sums.rows,
    "rmse": lambda sums: _root_mean(sums.learner_squared, sums) - _root_mean(sums.model_squared, sums),
}
_OVER_BASELINE: dict[str, Callable[[_Sums], float]] = {
    "mae": lambda sums: (sums.baseline_absolute - sums.model_absolute) / sums.rows,
    "rmse": lambda sums: _root_mean(sums.about_the_mean, sums) - _root_mean(sums.model_squared, sums),
    "wins": lambda sums: sums.wins / sums.rows,
}


def _estimate(by_batch: np.ndarray, figure: Callable[[_Sums], float]) -> tuple[float, float]:
    """A figure, and its standard error, which counts whole groups."""

    def of_totals(totals: np.ndarray) -> float | None:
        return figure(_Sums(*totals.tolist())) if totals[0] else None

    return figure(_Sums(*by_batch.sum(axis=0).tolist())), jackknife_error(of_totals, by_batch)


def _leads(by_batch: np.ndarray, figures: dict[str, Callable[[_Sums], float]]) -> dict[str, float]:
    leads = {}
    for name, figure in figures.items():
        leads[name], leads[f"{name}_error"] = _estimate(by_batch, figure)
    return leads


def _clear_signs(leads: dict[str, float], overall: dict[str, Any]) -> set[float]:
    """A lead that is only rounding has next to no standard error, and must not count. Nor do a handful of rows."""
    if overall["rows"] < _FEWEST_ROWS:
        return set()
    return {
        math.copysign(1, leads[name])
        for name in ("mae", "rmse")
        if abs(leads[name]) > max(STANDARD_ERRORS * leads[f"{name}_error"], 1e-3 * overall[name])
    }


def _in_words(figures: dict[str, Any]) -> str:
    r2 = "" if figures["r2"] is None else f", with an R² of {r2_text(figures['r2'])}"
    return f"off by {amount(figures['mae'])} on average{r2}"


def _standing(
    overall: dict[str, Any],
    learner: dict[str, Any] | None,
    over_baseline: dict[str, float],
    lead: dict[str, float] | None,
    stored: StoredRun,
) -> Verdict:
    """The same words as for classes."""
    median = "the stored run's median" if stored.scored else "the median"
    guess = f"always guessing {median}, {amount(stored.target.median or 0)}, which is off by"
    opening = f"Your model is {_in_words(overall)}. That {{}} {guess} {amount(overall['baseline_mae'])}."
    rival = "" if learner is None else f"Our quick model is {_in_words(learner)}"
    # One wild value can make the lead in error uncertain, though the model is nearer on nearly every row.
    luck = STANDARD_ERRORS * max(over_baseline["wins_error"], overall["rows"] ** -0.5)
    if 1 not in _clear_signs(over_baseline, overall) and not (
        over_baseline["mae"] > 0 and over_baseline["wins"] > luck
    ):
        opening = opening.format("does not clearly beat" if over_baseline["mae"] > 0 else "is no better than")
        return Verdict("no_better_than_baseline", f"{opening} {rival}." if rival else opening)
    opening = opening.format("beats" if over_baseline["mae"] > 0 else "beats the mean in squared error, though not")
    if lead is None:
        return Verdict("beats_baseline", opening)
    signs = _clear_signs(lead, overall)
    if signs == {1}:
        return Verdict("ahead", f"{opening} {rival}, so yours is ahead.")
    if signs == {-1}:
        return Verdict("behind", f"{opening} {rival}, so the data is not all to blame.")
    how = "so neither is simply better" if signs else "which is level within luck"
    return Verdict("level", f"{opening} {rival}, {how}.")


def _allowing_for_doubts(standing: Verdict, doubts: Doubts, overall: dict[str, Any], error: float) -> Verdict:
    """The user's model may have been tested more honestly than ours. `error` is the standard error of its MAE."""
    if not doubts.unheeded:
        return standing
    holdout: Any = doubts.unheeded[0]
    theirs, ours, honest = overall["mae"], overall["learner_mae"], holdout["mae"]
    tested = f"{where_tested(holdout['kind'], holdout['columns'])}, a small model is off by {amount(honest)}."
    if holdout["decides"]:
        caveat = f"Mixed rows flatter our quick model ({amount(ours)}): {tested}"
    elif theirs < honest - _PART_THAT_SHOWS_USE * (honest - ours):
        return standing
    else:
        caveat = f"Our quick model ({amount(ours)}) may have an unfair lead: {tested}"
    if standing.word != "behind":
        return standing._replace(sentence=f"{standing.sentence} {caveat}")
    opening = f"Your model is {_in_words(overall)}. {caveat}"
    if theirs - honest > max(STANDARD_ERRORS * math.hypot(holdout["mae_error"], error), _LEAST_GAP * honest):
        return Verdict("behind", f"{opening} Yours is worse than even that, so the data is not all to blame.")
    return Verdict("level", f"{opening} If yours was tested in that way, it is not behind.")
