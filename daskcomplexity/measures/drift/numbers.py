"""Drift in columns of numbers, dates and vectors, judged on the samples."""

from typing import NamedTuple

import numpy as np

from .changes import Change, number, percent
from .evidence import Pair, Shares, marked

_CUTS = np.linspace(0, 1, 201)
_INDEPENDENT_CUTS = 10  # Neighbouring cuts make nearly the same test.
_QUANTILES = np.linspace(0.05, 0.95, 19)
_HOUR, _DAY, _YEAR = 3600, 86_400, 31_557_600
# Summer time moves a timetable by an hour, which changes the share before any hour by less than this.
_SMALLEST_CHANGE_OF_HOURS = 0.2
# A shift is rounding if it is below this share of the usual step between a column's values, or of its only value.
_OF_A_STEP, _OF_A_CONSTANT = 0.01, 1e-5


class Difference(NamedTuple):
    """The value at which two distributions differ most clearly, and the shares of rows at or below it."""

    cut: float
    was: float
    now: float
    effect: float


def largest_difference(pair: Pair, before: np.ndarray, after: np.ndarray) -> Difference | None:
    """Takes a value for each sampled row, or NaN. None where the distributions do not differ."""
    old, new = np.sort(before[~np.isnan(before)]), np.sort(after[~np.isnan(after)])
    if not (len(old) and len(new)):
        return None
    cuts = np.unique(np.concatenate([_quantiles(old, _CUTS), _quantiles(new, _CUTS)]))
    edges = cuts + _rounding_at(cuts, old)
    shares = Shares(np.searchsorted(old, edges, "right"), len(old), np.searchsorted(new, edges, "right"), len(new))
    pair = pair.split(_INDEPENDENT_CUTS)
    if not (differs := pair.differs(shares)).any():
        return None
    best = np.argmax(np.where(differs, shares.log_likelihood_ratio, 0))
    if not pair.holds_for_groups(*(marked(values <= edges[best], ~np.isnan(values)) for values in (before, after))):
        return None
    return Difference(*(float(values[best]) for values in (cuts, shares.was, shares.now, shares.effect)))


def rounding_of(constants: np.ndarray) -> np.ndarray:
    """How far each column that held a single value may move without having changed."""
    return _OF_A_CONSTANT * np.where(constants == 0, 1, np.abs(constants))


def without_rounding(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The later values, with any that is within rounding of a repeated earlier value made equal to it."""
    distinct, rows = np.unique(before[~np.isnan(before)], return_counts=True)
    if not len(repeated := distinct[rows > 1]):
        return after
    nearest = repeated[np.searchsorted((repeated[:-1] + repeated[1:]) / 2, after)]
    return np.where(np.abs(after - nearest) <= _rounding_at(nearest, distinct), nearest, after)


def _rounding_at(cuts: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """How far values at each cut may move without having changed. Many rows may hold one value, and cross together."""
    steps = np.sort(np.diff(np.unique(_quantiles(np.unique(ordered), np.linspace(0, 1, 21)))))
    if not len(steps):
        return np.full(len(cuts), rounding_of(ordered[0]))
    # Large values also move by their precision, as they do in float32.
    relative = np.minimum(2e-6 * np.abs(cuts), 1e-3 * np.ptp(ordered))
    return np.maximum(_OF_A_STEP * steps[(len(steps) - 1) // 2], relative)


def _quantiles(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return ordered[np.rint(shares * (len(ordered) - 1)).astype(int)]


def number_change(pair: Pair, name: str) -> Change | None:
    tally, place = pair.after.tally, pair.after.position[name]
    before, after = pair.before.numbers(name), pair.after.numbers(name)
    return distribution_change(pair, name, f'Column "{name}"', before, after, tally.low[place] == tally.high[place])


def distribution_change(
    pair: Pair, subject: str | None, called: str, before: np.ndarray, after: np.ndarray, is_constant: bool
) -> Change | None:
    """Of a column or a quantity, which the sentence opens with as it is `called`."""
    if (difference := largest_difference(pair, before, after)) is None:
        return None
    old, new = np.sort(before[~np.isnan(before)]), np.sort(after[~np.isnan(after)])
    was, now = float(np.median(old)), float(np.median(new))
    medians = f" (median {number(was)}, now {number(now)})" if number(was) != number(now) else ""

    def change(kind: str, what: str, **figures: float) -> Change:
        return Change(subject, kind, f"{called} {what}", {"before": was, "after": now, **figures}, difference.effect)

    if is_constant:
        return change("constant", f"is now {number(now)} in every row that has a value.")
    (offset, offset_misfit), (factor, factor_misfit) = _as_shift(old, new), _as_scale(old, new)
    if factor_misfit < 1 and factor_misfit <= offset_misfit:
        times = number(float(f"{factor:.2g}"))
        what = f"has changed scale: its values are about {times} times what they were{medians}. Check its units."
        return change("scale", what, factor=factor)
    if offset_misfit < 1:
        what = f"has shifted {'up' if offset > 0 else 'down'} by about {number(float(f'{abs(offset):.3g}'))}{medians}."
        return change("shift", what, offset=offset)
    side, shares = "at or below", (difference.was, difference.now)
    if difference.now < difference.was:
        side, shares = "above", (1 - difference.was, 1 - difference.now)
    what = f"has changed: {percent(shares[1])} of its values are {side} {number(difference.cut)}"
    return change("values", f"{what}, against {percent(shares[0])} before{medians}.")


def _as_shift(old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """The offset that best turns the old values into the new, and its misfit. Both arrays are sorted."""
    was, now = _quantiles(old, _QUANTILES), _quantiles(new, _QUANTILES)
    offset = float(np.median(now - was))
    return offset, _misfit(was, was + offset, now)


def _as_scale(old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """The same for a factor, or a flipped sign. Zeros, which may be most of a column, are the same in any unit."""
    if not (old.any() and new.any()) or abs(np.mean(old == 0) - np.mean(new == 0)) > 0.1:
        return 1.0, np.inf
    was, now = _quantiles(old[old != 0], _QUANTILES), _quantiles(new[new != 0], _QUANTILES)
    factor = float(np.exp(np.median(np.log(np.sort(np.abs(now)) / np.sort(np.abs(was))))))
    # A heavy tail's quantiles are uncertain, so large values are compared by their logarithms.
    was, same, flipped, now = np.arcsinh(
        np.stack([was, factor * was, -factor * was[::-1], now]) / np.median(np.abs(now))
    )
    if (misfit := _misfit(was, same, now)) < 1 or abs(factor - 1) > 0.1:
        return factor, misfit
    return -factor, 0.0 if _misfit(was, flipped, now) < 1 else np.inf


def _misfit(was: np.ndarray, expected: np.ndarray, now: np.ndarray) -> float:
    """Below 1 where the quantiles that were `expected` explain most of the change, and have the new ones' shape."""
    allowed = min(np.abs(now - was).mean() / 3, np.ptp(now) / 8 or np.inf)
    return float(np.abs(now - expected).mean() / allowed) if allowed else np.inf


def date_change(pair: Pair, name: str) -> Change | None:
    """Dates may move on, or back, as a table's period does. They may not leap, stick, or change their time of day."""
    before, after = pair.before.numbers(name), pair.after.numbers(name)
    if np.isnan(before).all() or np.isnan(after).all():
        return None
    (first, last), (start, end) = (np.nanquantile(values, [0.01, 0.99]) for values in (before, after))
    leap = max(2 * (last - first), 10 * _YEAR)
    far = [marked((dates < first - leap) | (dates > last + leap), ~np.isnan(dates)) for dates in (before, after)]
    if pair.differs(shares := Shares.of(*far)) and pair.holds_for_groups(*far):
        text = (
            f'Column "{name}" has leapt in time: {percent(shares.now)} of its dates, such as '
            f"{_day(np.median(after[far[1] == 1]))}, are far from the earlier {_day(first)} to {_day(last)}."
        )
        return Change(name, "dates", text, {"before": float(shares.was), "after": float(shares.now)}, shares.effect)
    if min(last - first, end - start) < 2 * _DAY:  # A short period need not hold every hour.
        return None
    difference = largest_difference(pair, np.rint(before) % _DAY // _HOUR, np.rint(after) % _DAY // _HOUR)
    if difference is None or abs(difference.now - difference.was) < _SMALLEST_CHANGE_OF_HOURS:
        return None
    text = (
        f'Column "{name}" has changed its time of day: {percent(difference.now)} of its values are before '
        f"{int(difference.cut) + 1:02}:00 UTC, against {percent(difference.was)} earlier. Check its time zone."
    )
    return Change(name, "time_of_day", text, {"before": difference.was, "after": difference.now}, difference.effect)


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("M8[D]"))


def vector_change(pair: Pair, name: str) -> Change | None:
    """Vectors are compared by their length, by their place along the line between the two means, and by spread."""
    before, after = pair.before.vectors(name), pair.after.vectors(name)
    pair = pair.split(3)
    lengths = [np.linalg.norm(vectors.astype(np.float64), axis=1) for vectors in (before, after)]
    if np.isnan(lengths[0]).all() or np.isnan(lengths[1]).all():
        return None
    # Vectors of length 1 differ in length by their rounding alone.
    was, now = (float(np.nanmedian(length)) for length in lengths)
    difference = largest_difference(
        pair, *(np.rint(20 * np.log(np.maximum(length / (was or 1), 1e-9))) for length in lengths)
    )
    if difference and abs(now - was) > 0.05 * was:
        text = f'The vectors in column "{name}" have changed length, from a median of {number(was)} to {number(now)}.'
        return Change(
            name, "scale", f"{text} Check how they were made.", {"before": was, "after": now}, difference.effect
        )
    if not (moved := movement(pair, before, after)):
        return None
    text = (
        f'The vectors in column "{name}" have moved: {percent(moved.now)} of them lie in a part of the space that '
        f"held {percent(moved.was)} before. Either what they describe has changed, or the model that made them."
    )
    return Change(name, "vectors", text, {"before": moved.was, "after": moved.now}, moved.effect)


def movement(pair: Pair, before: np.ndarray, after: np.ndarray) -> Difference | None:
    """A part of the space that holds more of the vectors than it did. It takes two tests."""
    halves = pair.halves()
    fitted = [vectors[half & ~np.isnan(vectors).any(axis=1)] for vectors, half in zip((before, after), halves)]
    if not all(map(len, fitted)):
        return None
    centre, moved = (vectors.mean(axis=0, dtype=np.float64) for vectors in fitted)
    for measure in (lambda centred: centred @ (moved - centre), lambda centred: np.linalg.norm(centred, axis=1)):
        scores = (np.where(half, np.nan, measure(vectors - centre)) for vectors, half in zip((before, after), halves))
        if found := largest_difference(pair, *scores):
            return found if found.now > found.was else found._replace(was=1 - found.was, now=1 - found.now)
    return None
