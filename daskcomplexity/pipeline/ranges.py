"""Warnings about numeric columns whose range says nothing about most of their rows."""

from collections.abc import Iterator

import numpy as np

from ..engine.run import Run
from ..errors import Notice, quoted
from ..spaces.moments import Moments
from ..spaces.survey import load_sample, sample_rate
from ..storage.table import load_table

_ROWS = 2**16
_FEWEST_VALUES = 20
_MOST_NAMED = 3
# A wild value lies this many times farther from the other values than they lie from each other.
_WILD_GAP = 10
# Variation's shells are a tenth of the range wide. It sees nothing of rows that lie within this share of it.
_BLIND_SHARE = 0.04


def range_notices(run: Run, moments: Moments) -> Iterator[Notice]:
    table = load_table(run.store)
    sample = load_sample(run, sample_rate(table, 1, _ROWS))
    wild, heavy = [], []
    for column, values, low, high in zip(table.numeric, sample.numeric.T, moments.low, moments.high):
        values = values[~np.isnan(values)]
        distinct = np.unique([*values, low, high]) if len(values) >= _FEWEST_VALUES else values[:0]
        if len(distinct) < 3:
            continue
        if (found := _wild_values(distinct)) is not None:
            wild.append(_describe_wild(column["name"], column["kind"], *found))
        elif _middle_span(values) < _BLIND_SHARE * (high - low):
            heavy.append(column["name"])
    yield from wild[:_MOST_NAMED]
    if wild[_MOST_NAMED:]:
        yield Notice("wild_value", f"{len(wild) - _MOST_NAMED:,} more columns hold such a value.")
    if heavy and "variation" in run.settings.measures and run.settings.shell_width is None:
        yield Notice(
            "heavy_tails",
            f"Column {quoted(heavy)} has such heavy tails that nine rows in ten lie within {_BLIND_SHARE:.0%} of its "
            "range, so variation cannot tell them apart. Put it on a log scale, or replace it by its ranks.",
        )


def _wild_values(distinct: np.ndarray) -> tuple[list[float], np.ndarray] | None:
    """The few sorted distinct values at either end that a wide gap sets apart from the rest, and that rest."""
    for below, above in ((1, 0), (0, 1), (1, 1), (2, 0), (0, 2)):
        rest = distinct[below : len(distinct) - above]
        gaps = [rest[0] - distinct[below - 1]] if below and len(rest) else []
        gaps += [distinct[-above] - rest[-1]] if above and len(rest) else []
        if len(rest) > 1 and min(gaps) > _WILD_GAP * np.ptp(rest):
            return [*distinct[:below], *distinct[len(distinct) - above :]], rest
    return None


def _middle_span(values: np.ndarray) -> float:
    """The span of nine values in ten. In a column that is mostly one value, such as 0, the others set the scale."""
    median = np.median(values)
    others = values[values != median]
    return float(np.ptp([median, *np.quantile(others, [0.05, 0.95])])) if len(others) >= _FEWEST_VALUES else np.inf


def _describe_wild(name: str, kind: str, wild: list[float], rest: np.ndarray) -> Notice:
    def spelled(value: float, digits: int) -> str:
        return str(np.datetime64(int(value), "s"))[:-9] if kind == "date" else f"{value:.{digits}g}"

    values = [spelled(value, 15) for value in wild]
    cure = "make it missing" if kind == "date" else f"add --na-values {' '.join(values)} (na_values=)"
    return Notice(
        "wild_value",
        f'Column "{name}" holds {" and ".join(values)}, while its other values lie from about {spelled(rest[0], 3)} '
        f"to {spelled(rest[-1], 3)}. That flattens the column, so distances are blind to it. If it stands for a "
        f"missing value, {cure}. Otherwise mend or clip it.",
    )
