"""Drift in the classes: those that are new, and those whose share has changed. Counts are of the whole tables."""

from typing import Any, NamedTuple

import numpy as np

from ...errors import counted
from ...ingest.labels import as_stored
from ...storage.target import NO_LABEL
from .changes import Change, percent
from .evidence import SMALLEST_EFFECT, Pair, Shares, marked

_SMALLEST_RATIO = 1.5  # A rare class is often the one that matters, so its share is judged by its ratio too.
_FEW_ROWS = 5
# A new class matters at any size, so its threshold is lower. A false alarm needs a class of just the right rarity, and
# even then comes in 1% of samples.
_NEW_CLASS_RISK = 0.035


class AlignedClasses(NamedTuple):
    """The classes of both tables in one numbering: the earlier table's, and then the new ones."""

    labels: list[Any]
    before: np.ndarray
    """(classes,) rows of the whole table."""
    after: np.ndarray
    sampled_before: np.ndarray
    """(sampled rows,) classes, or NO_LABEL."""
    sampled_after: np.ndarray

    def marks(self, code: int) -> list[np.ndarray]:
        return [marked(codes == code, codes != NO_LABEL) for codes in (self.sampled_before, self.sampled_after)]


def aligned_classes(pair: Pair) -> AlignedClasses:
    old, new = pair.before.target, pair.after.target
    spelled = as_stored(new.classes, old.classes, pair.after.table.keep_spellings)
    position = {label: code for code, label in enumerate(dict.fromkeys([*old.classes, *spelled]))}
    recoded = np.array([*(position[label] for label in spelled), NO_LABEL])
    before = np.pad(old.class_rows, (0, len(position) - len(old.classes)))
    after = np.bincount(recoded[:-1], new.class_rows, len(position)).astype(np.int64)
    return AlignedClasses(
        list(position), before, after, pair.before.tally.sample.label, recoded[pair.after.tally.sample.label]
    )


def class_changes(pair: Pair, classes: AlignedClasses) -> list[Change]:
    shares = Shares(classes.before, classes.before.sum(), classes.after, classes.after.sum())
    changes = new_classes(classes.labels, shares) + _changed_shares(pair, classes, shares)
    return sorted(changes, key=lambda change: -change.size)


def new_classes(labels: list[Any], shares: Shares, noun: str = "Class") -> list[Change]:
    """A class that is rare enough can be absent from one sample and present in the next."""
    before, after = np.asarray(shares.before), np.asarray(shares.after)
    new, rare = (before == 0) & (after > 0), (before > 0) & (before < _FEW_ROWS)
    alone = shares.log_likelihood_ratio.max(where=new, initial=0) > np.log((1 + 4 * rare.sum()) / _NEW_CLASS_RISK)
    together = Shares(
        (before == 1).sum(), shares.before_rows, min(after[new].sum(), shares.after_rows), shares.after_rows
    )
    if not (alone or (together.now > together.was and together.log_likelihood_ratio > 2 * np.log(1 / _NEW_CLASS_RISK))):
        return []
    changes = []
    for code in np.flatnonzero(new):
        label, rows, share = labels[code], int(after[code]), float(shares.now[code])
        text = f'{noun} "{label}" is new, with {counted(rows, "row")} ({percent(share)} of the labelled rows).'
        changes.append(
            Change(label, "new_class", text, {"before": 0.0, "after": share, "rows": rows}, shares.effect[code])
        )
    return changes


def share_has_changed(pair: Pair, shares: Shares) -> np.ndarray:
    by_ratio = np.maximum(shares.was, shares.now) >= _SMALLEST_RATIO * np.minimum(shares.was, shares.now)
    return (shares.log_likelihood_ratio > pair.threshold) & (by_ratio | (shares.effect >= SMALLEST_EFFECT))


def _changed_shares(pair: Pair, classes: AlignedClasses, shares: Shares) -> list[Change]:
    known = classes.before > 0
    # A new class thins out all the others, which is no news about those.
    among_known = shares._replace(after=classes.after * known, after_rows=classes.after[known].sum())
    two = known.sum() == 2  # Then the two shares are one fact.
    pair = pair.split(1 if two else known.sum())
    changed = known & share_has_changed(pair, shares) & share_has_changed(pair, among_known)
    codes = sorted(np.flatnonzero(changed).tolist(), key=lambda code: shares.was[code] * shares.now[code])
    was, now, effect, changes = shares.was, shares.now, shares.effect, []
    for code in codes[: 1 if two else None]:
        if pair.holds_for_groups(*classes.marks(code)):
            label, rows = classes.labels[code], int(classes.after[code])
            text = (
                f'The share of class "{label}" has {"risen" if now[code] > was[code] else "fallen"} from '
                f"{percent(was[code])} to {percent(now[code])} of the labelled rows ({counted(rows, 'row')} now)."
            )
            figures = {"before": float(was[code]), "after": float(now[code]), "rows": rows}
            changes.append(Change(label, "share", text, figures, effect[code]))
    return changes
