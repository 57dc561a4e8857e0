"""Drift in nominal columns: levels that are new, and levels whose share has changed."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import counted
from ...ingest import spellings
from ...storage.table import MISSING_LEVEL
from .changes import Change, percent
from .evidence import Pair, Shares, marked

_MOST_NAMED, _MOST_LISTED = 5, 100
# The share of rows from which a new level matters, in a column that seldom gains one and in a column that often does.
_NEW_IN_FIXED_SET, _NEW_IN_OPEN_SET = 0.001, 0.01
# Customers or aircraft come and go, so a later week has more new ones than a sample would: up to these odds.
_TURNOVER = 4


class AlignedLevels(NamedTuple):
    """A column of both tables in one numbering: the earlier table's codes, and then the new levels."""

    names: np.ndarray
    """(codes,) text."""
    before: np.ndarray
    """(codes,) rows of the whole table, with none for a missing value."""
    after: np.ndarray
    sampled_before: np.ndarray
    """(sampled rows,) codes."""
    sampled_after: np.ndarray

    def marks(self, chosen: np.ndarray) -> list[np.ndarray]:
        """Whether each sampled row has one of the levels that are `chosen`, a (codes,) bool."""
        return [marked(chosen[codes], codes != MISSING_LEVEL) for codes in (self.sampled_before, self.sampled_after)]


def aligned_levels(pair: Pair, name: str) -> AlignedLevels:
    (old, old_rows), (new, new_rows) = (
        (census.levels[census.position[name]], census.tally.level_rows[census.position[name]])
        for census in (pair.before, pair.after)
    )
    # Each run names a level by its commonest spelling, which need not be the other run's.
    renamed = spellings.matched(new, old, spellings.forms_for(len(old), pair.after.table.keep_spellings))
    codes, names = pd.factorize(np.array([*old, *(renamed.get(level, level) for level in new)], object))
    recoded = np.append(MISSING_LEVEL, codes[len(old) :] + 1)
    before, after = np.zeros((2, len(names) + 1), np.int64)
    before[1 : len(old_rows)] = old_rows[1:]
    np.add.at(after, recoded[1:], new_rows[1:])
    sampled = pair.before.codes(name), recoded[pair.after.codes(name)]
    return AlignedLevels(np.append(np.array([""], object), names), before, after, *sampled)


def level_changes(pair: Pair, name: str) -> list[Change]:
    levels, pair = aligned_levels(pair, name), pair.split(3)
    if not (levels.before.any() and levels.after.any()):
        return []
    changes = [change for change in (_new_levels(pair, name, levels), _shares(pair, name, levels)) if change]
    return changes or list(filter(None, [_mix(pair, name, levels)]))


def _new_levels(pair: Pair, name: str, levels: AlignedLevels) -> Change | None:
    """Any sample of postcodes, say, has about as many rows of new levels as had a level seen once (Good-Turing)."""
    new, lone = (levels.before == 0) & (levels.after > 0), pair.before.lone_levels(name)
    rare = np.pad(lone, (0, len(new) - len(lone))) & (levels.before > 0)
    rows = levels.before.sum(), levels.after.sum()
    together = Shares(levels.before[rare].sum(), rows[0], levels.after[new].sum(), rows[1])
    largest = Shares(0, rows[0], levels.after[new].max(initial=0), rows[1])
    least = _NEW_IN_OPEN_SET if together.was > _NEW_IN_FIXED_SET else _NEW_IN_FIXED_SET
    # The number of levels seen once varies up to twice as much as a count of rows does.
    many = together.now * (1 - together.was) > _TURNOVER * together.was * (1 - together.now)
    if many and together.log_likelihood_ratio > 2 * pair.threshold and pair.differs(together):
        tested = new
    elif largest.now >= least and largest.log_likelihood_ratio > pair.split(1 + rare.sum()).threshold:
        tested = new & (levels.after == largest.after)
    else:
        return None
    if not pair.holds_for_groups(levels.marks(rare if tested is new else tested)[0], levels.marks(tested)[1]):
        return None
    order = np.flatnonzero(new)[np.argsort(-levels.after[new], kind="stable")]
    named = [f'"{levels.names[code]}" ({counted(int(levels.after[code]), "row")})' for code in order[:_MOST_NAMED]]
    text = (
        f'Column "{name}" has {counted(len(order), "new level")} in {percent(together.after / pair.after.table.rows)} '
        f"of the rows: {', '.join(named)}"
    )
    if len(order) > _MOST_NAMED:
        text += f" and {len(order) - _MOST_NAMED:,} more, {together.after:,} rows in all"
    listed = {levels.names[code]: int(levels.after[code]) for code in order[:_MOST_LISTED]}
    return Change(name, "new_levels", f"{text}.", {"rows": int(together.after), "levels": listed}, together.effect)


def _shares(pair: Pair, name: str, levels: AlignedLevels) -> Change | None:
    known = levels.before > 0
    shares = Shares(levels.before, levels.before.sum(), levels.after, levels.after.sum())
    # New levels thin out all the others, which is no news about those.
    among_known = shares._replace(after=levels.after * known, after_rows=levels.after[known].sum())
    pair = pair.split(known.sum())
    changed = np.flatnonzero(known & pair.differs(shares) & pair.differs(among_known))
    clearest = changed[np.argsort(-shares.log_likelihood_ratio[changed], kind="stable")][:_MOST_LISTED]
    order = [code for code in clearest if pair.holds_for_groups(*levels.marks(np.arange(len(known)) == code))]
    if not order:
        return None
    listed = {
        levels.names[code]: {"before": float(shares.was[code]), "after": float(shares.now[code])} for code in order
    }
    moves = [
        f'"{level}" from {percent(share["before"])} to {percent(share["after"])}' for level, share in listed.items()
    ]
    more = ", among others" if len(moves) > 3 else ""
    text = f'Column "{name}" has another mix of levels: {", ".join(moves[:3])}{more}.'
    return Change(name, "level_shares", text, {"levels": listed}, shares.effect[order[0]])


def _mix(pair: Pair, name: str, levels: AlignedLevels) -> Change | None:
    """Many small levels can move together. Those that gained in one half of the samples are tested in the other."""
    halves, size = pair.halves(), len(levels.names)
    was, now = (
        np.bincount(codes[half], minlength=size) / max(half.sum(), 1)
        for codes, half in zip((levels.sampled_before, levels.sampled_after), halves)
    )
    marks = [np.where(half, np.nan, chosen) for chosen, half in zip(levels.marks(now > was), halves)]
    shares = Shares.of(*marks)
    if not (shares.now > shares.was and pair.differs(shares) and pair.holds_for_groups(*marks)):
        return None
    text = (
        f'Column "{name}" has another mix of levels: a set of them that held {percent(shares.was)} of the rows now '
        f"holds {percent(shares.now)}."
    )
    return Change(name, "level_shares", text, {"before": float(shares.was), "after": float(shares.now)}, shares.effect)
