"""From each row's nearest rows to the arrays in the store: disagreement, near duplicates and outliers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ...engine.executor import Executor
from ...engine.reduction import Arrays, Reduction, added, joined, reduce_now
from ...engine.run import Run
from ...engine.step import Task
from ...search.distance import Distance
from ...search.exact import NO_ROW, Best
from ...storage import ranks
from ...storage.label_sets import read_label_keys
from ...storage.missing import unplaced_rows
from ...storage.reviews import dropped_rows
from ...storage.store import Store
from ...storage.table import load_table, read_rows
from ...storage.target import NO_LABEL, load_target
from .formulas import OF_ANY_ROW, SCALE_ROWS, SET_WIDTH, Spacing, Thresholds, disagreement
from .landmarks import CrowdShape, Landmarks, draw_landmarks

GROUP = "near"
_WRITE, _COPIES = "nearest.write", "nearest.copies"
_SAMPLED_ROWS = 20_000
_SAMPLE = 43  # The purpose of a seeded hash.
# Rows within this share of the typical gap are copies however many of the table's rows have such, if each set of
# them is a small share of the table. A set of five to ten shows as this ratio between two gaps.
_TIGHT, _SMALL_SHARE, _SET_RATIO = 1e-3, 0.05, 100
# A set may be of any size if this share of the rows is not that tight, and so shows what the usual spacing is.
_LOOSE_SHARE = 0.15
# Only rows that lie far from the table are asked about, so less evidence is needed than for a set of copies.
_CLUMP = CrowdShape(widest_gap=np.inf, least_jump=2, least_missing=4)


class Found(Protocol):
    """A chunk's nearest rows, as a search leaves them in the working area."""

    def best(self, store: Store) -> Best: ...


class FlagCounts(NamedTuple):
    """Numbers of rows."""

    nearest_errors: int
    near_duplicates: int
    near_conflicts: int
    outliers: int
    with_distinct_neighbor: int
    """Labelled rows that have a row other than a copy among their ten nearest."""
    distinct_neighbor_errors: int


def write_nearest(executor: Executor, run: Run, distance: Distance, found: Sequence[Found]) -> None:
    jobs = [(run, distance, *job) for job in enumerate(found)]
    executor.step(run.store, _WRITE, _write, jobs, after=[draw_landmarks(executor, run)])


def fit_thresholds(executor: Executor, run: Run, distance: Distance) -> Thresholds:
    table, reduction = load_table(run.store), Reduction(partial(_sample, run, distance), joined)
    sample = reduce_now(executor, run.store, "nearest.scales", len(table.chunks), reduction)
    spacing, typical_gap = Spacing.of(sample["gaps"]), distance.typical_gap(table)
    has_loose_rows = np.mean(spacing.middle > _TIGHT * typical_gap) >= _LOOSE_SHARE
    among_copies = sample["set_share"] <= (1 if has_loose_rows else _SMALL_SHARE)
    fitted = Thresholds.fit(spacing, sample["reach"], among_copies, typical_gap, embedded=bool(table.vectors))
    if (given := run.settings.near_distance) is None:
        return fitted
    return fitted._replace(near_gap=2 * given if distance.cosine else given * given, near_share=1.0)


def write_flags(executor: Executor, run: Run, distance: Distance, thresholds: Thresholds) -> FlagCounts:
    table = load_table(run.store)
    run.store.write_attributes(GROUP, thresholds._asdict())
    run.store.create_all({f"{GROUP}/{name}": table.array_of("?") for name in ("duplicate", "conflicting")})
    executor.step(run.store, _COPIES, _mark_copies, [(run, distance, thresholds, chunk) for chunk in table.chunks])
    reduction = Reduction(partial(_flag, run, distance, thresholds), added)
    return FlagCounts(
        *reduce_now(executor, run.store, "nearest.flags", len(table.chunks), reduction)["counts"].tolist()
    )


def read_evidence(store: Store, chunk: int) -> Arrays:
    """What `_write` has left of a chunk's rows and their ten nearest."""
    return store.work.read_arrays(f"{_WRITE}/{chunk}")


def read_copies(store: Store, chunk: int) -> np.ndarray:
    """(rows, SCALE_ROWS) whether each of a row's nearest is an exact or near copy of it."""
    return store.work.read_arrays(f"{_COPIES}/{chunk}")["is_copy"]


def _write(task: Task, run: Run, distance: Distance, chunk: int, found: Found) -> None:
    rows, best, k = read_rows(task.store, chunk), found.best(task.store), run.settings.n_nearest
    span = load_table(task.store).span(chunk)
    labels, is_dropped = read_label_keys(task.store, span), dropped_rows(task.store, span)
    arrays = {
        "nearest": best.row[:, :k],
        "nearest_distance": np.where(best.row == NO_ROW, np.nan, distance.of_gaps(best.gap))[:, :k],
        "disagreement": disagreement(labels, best.label[:, :k]),
    }
    task.store.write_chunk(span.start, arrays)
    evidence = {
        "gaps": best.gap[:, :SCALE_ROWS],
        "nearest_rows": best.row[:, :SCALE_ROWS],
        "nearest_labels": best.label[:, :SCALE_ROWS],
        "label": labels,
        "is_searched": rows.label != NO_LABEL,
        "reach": Landmarks.load(run, distance).reach(distance.points(rows)),
        # A row that a review has dropped is no one's copy either.
        "is_empty": unplaced_rows(load_table(task.store), rows) | is_dropped,
        "is_dropped": is_dropped,
    }
    task.store.work.write_arrays(task.name, evidence)


def _set_of_copies(run: Run, distance: Distance) -> CrowdShape:
    return CrowdShape(OF_ANY_ROW * distance.typical_gap(load_table(run.reference)), least_jump=4, least_missing=15)


def _crowd_share(
    run: Run, distance: Distance, chunk: int, gaps: np.ndarray, asked: np.ndarray, shape: CrowdShape
) -> np.ndarray:
    """`Landmarks.crowd_share` for the rows of a chunk that are `asked` about, and NaN for the others."""
    shares = np.full(len(gaps), np.nan)
    if asked.any():
        queries = distance.points(read_rows(run.store, chunk).take(asked))
        shares[asked] = Landmarks.load(run, distance).crowd_share(queries, gaps[asked], shape)
    return shares


def _sample(run: Run, distance: Distance, chunk: int) -> Iterator[Arrays]:
    table, evidence = load_table(run.store), read_evidence(run.store, chunk)
    chosen = ranks.rank(np.r_[table.span(chunk)], run.settings.random_state, _SAMPLE) < _SAMPLED_ROWS / table.rows
    gaps, spacing, tight_gap = evidence["gaps"], Spacing.of(evidence["gaps"]), _TIGHT * distance.typical_gap(table)
    asked = chosen & (spacing.middle > 0) & (spacing.last <= tight_gap)
    share = _crowd_share(run, distance, chunk, gaps, asked, _set_of_copies(run, distance))
    share[(spacing.middle <= tight_gap) & (spacing.last > np.maximum(_SET_RATIO * spacing.middle, tight_gap))] = 0
    yield {"gaps": gaps[chosen], "reach": evidence["reach"][chosen], "set_share": share[chosen]}


def _mark_copies(task: Task, run: Run, distance: Distance, thresholds: Thresholds, chunk: int) -> None:
    gaps = read_evidence(task.store, chunk)["gaps"]
    spacing = Spacing.of(gaps)
    is_copy = gaps <= thresholds.copy_gap(spacing)[:, None]
    if thresholds.usual_reach is not None:
        asked = (spacing.middle <= thresholds.near_gap) & ~is_copy[:, 0]
        # A row with a copy of its own may lie in a large set too.
        asked |= np.isfinite(gaps[:, -1]) & (spacing.last <= thresholds.near_gap) & ~is_copy[:, -1]
        is_copy[~np.isnan(_crowd_share(run, distance, chunk, gaps, asked, _set_of_copies(run, distance)))] = True
    task.store.work.write_arrays(task.name, {"is_copy": is_copy})


def _flag(run: Run, distance: Distance, thresholds: Thresholds, chunk: int) -> Iterator[Arrays]:
    evidence, is_copy = read_evidence(run.store, chunk), read_copies(run.store, chunk)
    gaps, labels, spacing = evidence["gaps"], evidence["label"], Spacing.of(evidence["gaps"])
    is_outlier, remoteness = spacing.mean > thresholds.fence, spacing.mean / thresholds.usual
    if thresholds.usual_reach:
        asked = (evidence["reach"] > thresholds.reach_fence) & ~evidence["is_empty"]
        asked &= ~_lies_among_a_small_class(run, labels, evidence["nearest_labels"])
        shares = _crowd_share(run, distance, chunk, gaps, asked & (spacing.last > 0), _CLUMP)
        in_clump = (asked & (spacing.last == 0)) | (shares <= _SMALL_SHARE)
        is_outlier |= in_clump
        remoteness[in_clump] = np.maximum(remoteness, evidence["reach"] / thresholds.usual_reach)[in_clump]
    is_outlier &= ~evidence["is_dropped"]
    is_near = is_copy[:, 0] & ~evidence["is_empty"]

    is_rival = (labels != NO_LABEL)[:, None] & (evidence["nearest_labels"] != labels[:, None])
    arrays = {
        "remoteness": remoteness,
        "outlier": is_outlier,
        f"{GROUP}/duplicate": is_near,
        f"{GROUP}/conflicting": is_near & is_rival[:, 0],
    }
    run.store.write_chunk(load_table(run.store).span(chunk).start, arrays)

    is_copy |= is_copy[:, :1] & (gaps <= SET_WIDTH * gaps[:, :1])
    is_inexact, is_distinct = is_near & (spacing.first > 0), ~is_copy & np.isfinite(gaps)
    is_judged = (labels != NO_LABEL) & is_distinct.any(axis=1)
    is_error = is_judged & is_rival[np.arange(len(gaps)), is_distinct.argmax(axis=1)]
    marks = is_rival[:, 0], is_inexact, is_inexact & is_rival[:, 0], is_outlier, is_judged, is_error
    yield {"counts": np.sum(marks, axis=1)}


def _lies_among_a_small_class(run: Run, labels: np.ndarray, nearest_labels: np.ndarray) -> np.ndarray:
    """(rows,) whether a row and all its nearest are of one small class. Such a clump is that class, and no fault."""
    stored, first = load_target(run.reference), nearest_labels[:, 0]
    if not stored.classes or stored.is_sets:
        return np.zeros(len(labels), bool)
    is_one_class = (nearest_labels == first[:, None]).all(axis=1) & ((labels == first) | (labels == NO_LABEL))
    return is_one_class & (stored.rows_of(first) <= _SMALL_SHARE * stored.labelled)
