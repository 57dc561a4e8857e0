"""Drift in sets of labels: labels that are new, whose share has changed, or that no longer fit the rows."""

from typing import Any

import numpy as np

from ...errors import counted
from ...ingest.labels import as_stored
from ...storage.label_sets import have_labels
from ...storage.target import NO_LABEL
from .census import Census
from .changes import Change, percent
from .classes import AlignedClasses, new_classes, share_has_changed
from .evidence import Pair, Shares, marked
from .labels import label_changes

_MOST_CHECKED = 12


def set_changes(pair: Pair, steady: list[dict[str, Any]], seed: int) -> tuple[list[Change], str | None]:
    """The changes, and the reason if the labels' fit to the rows could not be checked."""
    old, new = pair.before.target, pair.after.target
    spelled = as_stored(new.labels, old.labels, pair.after.table.keep_spellings)
    labels = list(dict.fromkeys([*old.labels, *spelled]))
    places = np.arange(len(old.labels)), np.array([labels.index(label) for label in spelled])
    before, after = (
        np.bincount(place, side.label_rows, len(labels)).astype(int) for place, side in zip(places, (old, new))
    )

    def sides(label: int) -> list[np.ndarray]:
        return [
            _sides(census, np.flatnonzero(place == label)) for census, place in zip((pair.before, pair.after), places)
        ]

    shares, known = Shares(before, old.labelled, after, new.labelled), before > 0
    changes = new_classes(labels, shares, "Label")
    for label in np.flatnonzero(known & share_has_changed(each := pair.split(known.sum()), shares)).tolist():
        if each.holds_for_groups(*(marked(side == 1, side != NO_LABEL) for side in sides(label))):
            was, now, rows = float(shares.was[label]), float(shares.now[label]), int(after[label])
            text = (
                f'The share of rows with the label "{labels[label]}" has {"risen" if now > was else "fallen"} from '
                f"{percent(was)} to {percent(now)} ({counted(rows, 'row')} now)."
            )
            changes.append(
                Change(labels[label], "share", text, {"before": was, "after": now, "rows": rows}, shares.effect[label])
            )
    changes.sort(key=lambda change: -change.size)

    checked, any_checked = np.argsort(np.abs(shares.was - 0.5), kind="stable")[:_MOST_CHECKED], False
    for label in checked:
        classes = AlignedClasses([False, True], np.empty(0), np.empty(0), *sides(label))
        misfits = label_changes(pair.split(len(checked)), classes, steady, seed)
        any_checked |= misfits is not None
        changes += [_misfit(labels[label], misfit) for misfit in (misfits or [])[:1]]
    reason = "there are too few labelled rows" if steady else "no column other than a date is as it was"
    return changes, None if any_checked else reason


def _sides(census: Census, positions: np.ndarray) -> np.ndarray:
    """(sampled rows,) 1 where a row has any of these labels, 0 where it has none, and NO_LABEL where it has no set."""
    has = have_labels(census.values, positions).any(axis=1)
    return np.where(census.tally.sample.label == NO_LABEL, NO_LABEL, has)


def _misfit(label: Any, change: Change) -> Change:
    """From the change in a problem of two classes, False and True."""
    was, now = change.figures["before"], change.figures["after"]
    how = {
        True: f"of the rows that look most like it, {percent(now)} have it",
        False: f"of the rows that look least like it, {percent(now)} lack it",
        None: f"a quick model of the earlier rows agrees with {percent(now)} of them",
    }[change.subject]
    text = (
        f'The label "{label}" no longer fits the rows: {how}, against {percent(was)} before. Check how the labels were '
        "made."
    )
    return Change(label, "labels", text, {"before": was, "after": now}, change.size)
