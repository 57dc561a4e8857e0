"""Families: the connected sets of exact and near copies. They use no label's value. See docs/method/nearest.md."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.components import ALONE, Components, find_components, link_route, send_links, send_to_rows
from ...engine.executor import Executor
from ...engine.product import Product
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, arrivals, deliver, receive
from ...engine.step import Task
from ...search.distance import Distance
from ...search.ladder import AUTO_EXACT_ROWS
from ...storage.store import Store
from ...storage.table import load_table, reference_rows
from .crowds import Crowd, link_crowd
from .findings import FamilyFindings
from .flags import GROUP, read_copies, read_evidence
from .formulas import SET_WIDTH, Spacing, Thresholds
from .searching import SEARCH, rows_and_distance

FAMILY = f"{GROUP}/family"
"""int32 for each row: the first row of its family, or ALONE."""
FAMILIES = Product(
    name="families",
    members=(FAMILY,),
    settings=("near_distance",),
    uses_labels=False,
    basis=rows_and_distance,
    needs=lambda settings: (SEARCH,),
)
_OF_USUAL_GAP = 0.01
_NAME = "nearest.families"
_LIST, _LINK, _WRITE = (f"{_NAME}.{step}" for step in ("list", "link", "write"))


class _Listed(NamedTuple):
    sent: Sent
    crowded_rows: int
    unlisted_rows: int


def write_families(executor: Executor, run: Run, distance: Distance, thresholds: Thresholds) -> FamilyFindings:
    """Call it once the copies among each row's nearest are marked."""
    store, table = run.store, load_table(run.store)
    route = link_route(table, run.layout)
    # No row lists one without a label. To seek near copies among very many of those would be a second search.
    few_unlabelled = table.rows - reference_rows(store) <= AUTO_EXACT_ROWS
    listed = executor.step(store, _LIST, _list, [(route, thresholds, few_unlabelled, chunk) for chunk in table.chunks])
    parcels = deliver(executor, store, route, _LIST, [chunk.sent for chunk in listed])
    jobs = [(route, chunk, load) for chunk, parcel in enumerate(parcels) for load in parcel.loads(route.rows)]
    senders: dict[str, Sequence[Sent]] = {_LINK: executor.step(store, _LINK, _link, jobs)}
    for name, rows in (
        ("crowded", [chunk.crowded_rows for chunk in listed]),
        ("unlisted", [chunk.unlisted_rows for chunk in listed]),
    ):
        senders |= link_crowd(executor, run, distance, Crowd(f"{_NAME}.{name}", rows, partial(_read_list, name)))
    components = find_components(executor, store, _NAME, route, senders)

    table.declare(store, FAMILY, "i4")
    sent = executor.step(store, _WRITE, _write, [(route, components, chunk) for chunk in table.chunks])
    jobs = [(route, *job) for job in enumerate(deliver(executor, store, route, _WRITE, sent))]
    families, members, largest = zip(*executor.step(store, f"{_NAME}.count", _count, jobs))
    return FamilyFindings(families=sum(families), rows=sum(members), largest=max(largest))


def _list(task: Task, route: Route, thresholds: Thresholds, few_unlabelled: bool, chunk: int) -> _Listed:
    """Sends each row to the copies that it lists, and writes the limits of the rows that may have more."""
    evidence, rows = read_evidence(task.store, chunk), np.r_[load_table(task.store).span(chunk)]
    gaps, nearest, is_empty = evidence["gaps"], evidence["nearest_rows"], evidence["is_empty"]
    is_link = read_copies(task.store, chunk) & (gaps <= thresholds.near_gap) & ~is_empty[:, None]
    # An earlier row with the same features stands for this one, so a million exact copies make no crowd.
    repeats = is_link[:, 0] & (gaps[:, 0] == 0) & (nearest[:, 0] < rows)
    is_link[repeats, 1:] = False
    is_unlabelled = ~evidence["is_searched"] & ~is_empty & ~repeats
    crowded, unlisted = np.full((2, len(rows)), np.nan)
    if few_unlabelled:
        crowded[is_unlabelled] = thresholds.copy_gap(Spacing.of(gaps))[is_unlabelled]
    else:
        unlisted[is_unlabelled] = 0
    crowded[is_link[:, -1]] = _reach_in_a_crowd(thresholds, gaps[is_link[:, -1], -1])
    marks = {"is_empty": is_empty, "in_large_set": is_link[:, -1] & (gaps[:, -1] > 0)}
    task.store.work.write_arrays(f"{task.name}-1", {"crowded": crowded, "unlisted": unlisted, **marks})
    # A row on the fringe of a large set may not have been found to be in it. It asks, with its number inverted.
    is_sent = is_link | ((gaps <= thresholds.near_gap) & (~is_empty & ~repeats)[:, None])
    sent = send_to_rows(task, route, nearest[is_sent], np.where(is_link, rows[:, None], ~rows[:, None])[is_sent])
    return _Listed(sent, int((crowded >= 0).sum()), int((unlisted >= 0).sum()))


def _reach_in_a_crowd(thresholds: Thresholds, last_gaps: np.ndarray) -> np.ndarray:
    """(rows,) the limits of rows whose ten nearest are all copies.

    Where nearness also goes by a row's surroundings, so does this limit. On a grid, such as that of colours, the common
    values each have ten exact copies, and `near_gap` alone would chain them all.
    """
    if thresholds.near_share == 1:
        return np.full(len(last_gaps), thresholds.near_gap)
    tight_gap = min(thresholds.near_share, _OF_USUAL_GAP) * thresholds.usual**2
    return np.clip(SET_WIDTH**2 * last_gaps, min(tight_gap, thresholds.near_gap), thresholds.near_gap)


def _read_list(name: str, store: Store, chunk: int) -> np.ndarray:
    return store.work.read_arrays(f"{_LIST}/{chunk}-1")[name]


def _link(task: Task, route: Route, chunk: int, load: Parcel) -> Sent:
    """An empty row is no one's copy, though it may be among their nearest."""
    links, start = receive(task.store, route, load), load_table(task.store).span(chunk).start
    is_empty, in_large_set = (
        _read_list(name, task.store, chunk)[links["row"] - start] for name in ("is_empty", "in_large_set")
    )
    links = links[~is_empty & ((links["other"] >= 0) | in_large_set)]
    return send_links(task, route, links["row"], np.maximum(links["other"], ~links["other"]))


def _write(task: Task, route: Route, components: Components, chunk: int) -> Sent:
    """Tells each family's first row how many members the chunk holds."""
    family = components.first_rows(task.store, chunk)
    task.store.write_chunk(load_table(task.store).span(chunk).start, {FAMILY: family})
    return send_to_rows(task, route, *np.unique(family[family != ALONE], return_counts=True))


def _count(task: Task, route: Route, chunk: int, parcel: Parcel) -> tuple[int, int, int]:
    """The number of families that begin in the chunk, their rows, and the rows of the largest."""
    span = load_table(task.store).span(chunk)
    sizes = np.zeros(span.stop - span.start, np.int32)
    for members in arrivals(task.store, route, parcel):
        np.add.at(sizes, members["row"] - span.start, members["other"])
    return int(np.count_nonzero(sizes)), int(sizes.sum()), int(sizes.max())
