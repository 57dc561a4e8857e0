"""What answers draw on: a seeded sample of rows, and totals over all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor, groups
from ..measures.mrca.profiles import stored_profiles
from ..storage import ranks
from ..storage.layout import CHUNK_BYTES
from ..storage.table import Rows, join_rows
from ..storage.target import NO_LABEL
from ..storage.view import StoredRun
from .names import input_names

SAMPLE_ROWS = 20_000
CLASSES_SHOWN = 7
HARDNESS_BINS = np.linspace(0, 1, 101)
_MOST_NUMBERS_RETURNED = 8_000_000
_SCORES = {"mrca": ("hardness", "region", "isolated"), "variation": ("variation", "cohesiveness")}


class Sample(NamedTuple):
    """Rows in random order, with their scores."""

    rows: Rows
    scores: dict[str, np.ndarray]


class Totals(NamedTuple):
    mix: np.ndarray
    """(regions, classes) rows."""
    hardness: np.ndarray
    """(shown classes, bins) rows."""
    profile_mean: np.ndarray
    """(regions, radii)"""
    profile_spread: np.ndarray


def shown_classes(stored: StoredRun) -> tuple[np.ndarray, list[str]]:
    """Each class's position among the few that get a colour, largest first, and the names of those positions.

    Where there are too many, the last position stands for all the others.
    """
    target = stored.target
    largest = np.argsort(-np.array(target.class_rows), kind="stable")[: np.count_nonzero(target.class_rows)]
    # A quantity's bands keep their order.
    largest = np.sort(largest) if target.is_quantity else largest
    shown = largest[: CLASSES_SHOWN + (len(largest) == CLASSES_SHOWN + 1)]
    position = np.full(len(target.classes), CLASSES_SHOWN)
    position[shown] = np.arange(len(shown))
    others = [f"({len(largest) - len(shown):,} other classes)"] if len(largest) > len(shown) else []
    return position, [str(target.classes[code]) for code in shown] + others


def column_importance(stored: StoredRun) -> dict[str, float]:
    """The share of the learner's work that rests on each of the columns that matter most. Empty without a learner."""
    return stored.summary.get("model", {}).get("importance", {})


def chunk_groups(stored: StoredRun, numbers_returned: int) -> list[range]:
    """Fewer, longer tasks where each returns much, so that the client's memory stays small."""
    return groups(len(stored.table.chunks), max(2, _MOST_NUMBERS_RETURNED // max(numbers_returned, 1)))


def paper_scores(stored: StoredRun) -> list[str]:
    return [name for measure in stored.settings.measures for name in _SCORES.get(measure, ())]


def draw_sample(executor: Executor, stored: StoredRun, arrays: Sequence[str], labelled: bool = True) -> Sample:
    """A sample of the labelled rows, or of all, with their values in the named arrays."""
    target = stored.target
    table = stored.table
    width = table.width + sum(min(column["levels"], 64) + 1 for column in table.nominal)
    rate = min(SAMPLE_ROWS, CHUNK_BYTES // (8 * width)) / max(target.labelled if labelled else table.rows, 1)
    jobs = [(_sample_of, stored, arrays, rate, labelled, group) for group in groups(len(table.chunks))]
    parts = [part for found in executor.run("sample", jobs) for part in found]
    rows = join_rows([part.rows for part in parts])
    order = np.argsort(ranks.rank(rows.row, stored.settings.random_state, ranks.REPORT))
    return Sample(
        rows.take(order), {name: np.concatenate([part.scores[name] for part in parts])[order] for name in arrays}
    )


def _sample_of(stored: StoredRun, arrays: Sequence[str], rate: float, labelled: bool, chunks: range) -> list[Sample]:
    parts = []
    for chunk in chunks:
        rows, span = stored.rows(chunk), stored.table.span(chunk)
        chosen = ranks.rank(rows.row, stored.settings.random_state, ranks.REPORT) < rate
        chosen &= rows.label != NO_LABEL if labelled else True
        parts.append(Sample(rows.take(chosen), {name: stored.read(name, span)[chosen] for name in arrays}))
    return parts


def totals(executor: Executor, stored: StoredRun) -> Totals:
    shape = len(stored.summary["regions"]), len(stored.target.classes)
    jobs = [(_totals_of, stored, shape, group) for group in chunk_groups(stored, shape[0] * shape[1])]
    mix, hardness, sums, squares = (np.sum(parts, axis=0) for parts in zip(*executor.run("totals", jobs)))
    rows = np.maximum(mix.sum(axis=1, keepdims=True), 1)
    return Totals(mix, hardness, sums / rows, np.sqrt(np.maximum(squares / rows - (sums / rows) ** 2, 0)))


def _totals_of(stored: StoredRun, shape: tuple[int, int], chunks: range) -> list[Any]:
    found: list[Any] = [0, 0, 0, 0]
    position, names = shown_classes(stored)
    for span in map(stored.table.span, chunks):
        keep = stored.labels(span) != NO_LABEL
        label, region, hardness = (
            stored.read(name, span)[keep] for name in (stored.target.array, "region", "hardness")
        )
        profiles = stored_profiles(stored, span)[keep]
        members = region == np.arange(shape[0])[:, None]
        found[0] += np.bincount(region * shape[1] + label, minlength=np.prod(shape)).reshape(shape)
        found[1] += np.histogram2d(position[label], hardness.clip(0, 1), [np.arange(len(names) + 1), HARDNESS_BINS])[0]
        found[2] += np.array([profiles[in_region].sum(axis=0) for in_region in members])
        found[3] += np.array([(profiles[in_region] ** 2).sum(axis=0) for in_region in members])
    return found


def shown_text(stored: StoredRun) -> str | None:
    """The text column to show where there is room for one, under its name in frames: the one that matters most."""
    names, importance = [column["name"] for column in stored.table.texts], column_importance(stored)
    return input_names(stored.table)[max(names, key=lambda name: importance.get(name, 0))] if names else None
