"""Compare a sparse column of two tables: by the columns that rows fill, by its values' size, and then as a whole."""

import numpy as np

from ...errors import quoted
from ...storage.sparse import row_of_entries
from .changes import Change, number, percent
from .evidence import Pair, Shares
from .numbers import largest_difference, movement

_COLUMNS_NAMED, _LEAST_FACTOR = 4, 1.5


def sparse_change(pair: Pair, name: str) -> Change | None:
    pair = pair.split(4)
    if not pair.sparse(name).names:
        return None
    return _filling_change(pair, name) or _size_change(pair, name) or _overall_change(pair, name)


def _filling_change(pair: Pair, name: str) -> Change | None:
    samples = pair.sparse(name)
    filled, is_new = samples.matrix.astype(bool).astype(float), np.arange(len(samples.present)) >= samples.earlier_rows
    shares = Shares(*(count for side in (~is_new, is_new) for count in (side @ filled, (side & samples.present).sum())))
    pair = pair.split(len(samples.names))
    scores = np.where(pair.differs(shares), shares.log_likelihood_ratio, 0)
    leaders = [
        column
        for column in np.argsort(-scores, kind="stable")[: _COLUMNS_NAMED + 1]
        if scores[column] and pair.holds_for_groups(*samples.sides(filled[:, [column]].toarray()[:, 0]))
    ]
    if not leaders:
        return None
    first, others = samples.names[leaders[0]], [samples.names[column] for column in leaders[1:]]
    was, now = float(shares.was[leaders[0]]), float(shares.now[leaders[0]])
    text = (
        f'The rows of "{name}" fill other columns: "{first}" is not zero in {percent(now)} of them, against '
        f"{percent(was)} before.{f' Also changed: {quoted(others)}.' if others else ''} If the rows are of the same "
        "kind, check that the same fitted vectoriser or encoder made them."
    )
    return Change(name, "filled", text, {"position": first, "before": was, "after": now}, shares.effect[leaders[0]])


def _size_change(pair: Pair, name: str) -> Change | None:
    samples = pair.sparse(name)
    largest = np.full(len(samples.present), np.nan)
    np.fmax.at(largest, row_of_entries(samples.matrix), np.abs(samples.matrix.data))
    sizes = samples.sides(largest)
    if not (difference := largest_difference(pair, *sizes)):
        return None
    was, now = (float(np.nanmedian(side)) for side in sizes)
    if max(was, now) < _LEAST_FACTOR * min(was, now):
        return None
    text = (
        f'The values in "{name}" have changed size: a row\'s largest is typically {number(now)}, against '
        f"{number(was)} before. Check how they were made."
    )
    return Change(name, "scale", text, {"before": was, "after": now}, difference.effect)


def _overall_change(pair: Pair, name: str) -> Change | None:
    if not (moved := movement(pair, *pair.vectors(name))):
        return None
    text = (
        f'The rows of "{name}" have changed, though no single column is filled much more or less often: '
        f"{percent(moved.now)} of them are of a kind that made up {percent(moved.was)} before."
    )
    return Change(name, "vectors", text, {"before": moved.was, "after": moved.now}, moved.effect)
