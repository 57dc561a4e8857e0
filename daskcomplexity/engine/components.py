"""Connected components of a graph over a table's rows, out of core.

Links that fit one task are joined there. Otherwise two operations alternate, as in Kiveris et al. (2014), "Connected
components in MapReduce and beyond". Large star moves a row's higher neighbours to its lowest one, and small star does
the same for its lower neighbours. Neither adds links or changes what is connected, and in the end each component is a
star around its first row. A task holds one chunk's lowest neighbours and a bounded load of links, however many links
meet in one row.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..storage.layout import Layout
from ..storage.store import Store
from ..storage.table import Table, load_table
from .executor import Executor
from .shuffle import Parcel, Route, Sent, arrivals, deliver, receive, send
from .step import Task

ALONE = -1
"""Stands for the component of a row that has no link."""
_LINK = np.dtype([("to", "i4"), ("row", "i4"), ("other", "i4")])
_LINKS_PER_ROW = 4  # A load holds this many links for each row of the largest chunk.

Senders = Mapping[str, Sequence[Sent]]
"""For each step that has sent links, what `send_links` returned in its tasks."""


class Components(NamedTuple):
    """They are in the working area."""

    step: str

    def first_rows(self, store: Store, chunk: int) -> np.ndarray:
        """(rows,) int32: the first row of each row's component, or ALONE."""
        return store.work.read_arrays(f"{self.step}/{chunk}")["lowest"]


def link_route(table: Table, layout: Layout) -> Route:
    return Route(_LINK, len(table.chunks), layout.fan_out, _LINKS_PER_ROW * layout.most_rows)


def send_links(task: Task, route: Route, first: np.ndarray, second: np.ndarray) -> Sent:
    """Send links between pairs of rows on their way to `find_components`."""
    rows, lowest = _stars(first, second)
    return send_to_rows(task, route, np.r_[rows, lowest], np.r_[lowest, rows])


def send_to_rows(task: Task, route: Route, rows: np.ndarray, others: np.ndarray) -> Sent:
    """Send each of `others` to the chunk of the row beside it. They arrive as the fields `row` and `other`."""
    records = np.empty(len(rows), _LINK)
    records["to"], records["row"], records["other"] = rows // load_table(task.store).chunk_rows, rows, others
    return send(task, route, records)


def find_components(executor: Executor, store: Store, name: str, route: Route, senders: Senders) -> Components:
    """The result depends on the links alone, and not on how tasks shared them. Steps are named after `name`."""
    for turn in count():
        is_large_star = turn % 2 == 0
        delivered = [deliver(executor, store, route, step, sent) for step, sent in senders.items()]
        parcels = [parcel for by_chunk in delivered for parcel in by_chunk if parcel.rows]
        if is_large_star and 0 < sum(parcel.rows for parcel in parcels) <= 2 * route.rows:
            step = f"{name}.join"
            delivered = [deliver(executor, store, route, step, executor.step(store, step, _join, [(route, parcels)]))]
        inboxes = list(enumerate(zip(*delivered)))
        components = Components(f"{name}.lowest{turn}")
        are_stars = executor.step(store, components.step, _find_lowest, [(route, *inbox) for inbox in inboxes])
        if is_large_star and all(are_stars):
            break
        step, move = f"{name}.star{turn}", _large_star if is_large_star else _small_star
        jobs = [
            (route, components, chunk, load)
            for chunk, inbox in inboxes
            for parcel in inbox
            for load in parcel.loads(route.rows)
        ]
        senders = {step: executor.step(store, step, move, jobs)}
        with executor.working():
            executor.discard(store, components.step, *(by_chunk[0].step for by_chunk in delivered))
    return components


def _stars(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fewest links that connect the same rows: each row, and the lowest of its component."""
    ends, rows = pd.factorize(np.r_[first, second])
    if not len(rows):
        return rows, rows
    graph = coo_array((np.ones(len(first)), np.split(ends.astype(np.int32), 2)), shape=(len(rows), len(rows)))
    components, component = connected_components(graph, directed=False)
    lowest = np.full(components, rows.max())
    np.minimum.at(lowest, component, rows)
    follows = rows != lowest[component]
    return rows[follows], lowest[component[follows]]


def _links(store: Store, route: Route, parcels: Sequence[Parcel]) -> Iterator[np.ndarray]:
    for parcel in parcels:
        for load in parcel.loads(route.rows):
            yield from arrivals(store, route, load)


def _join(task: Task, route: Route, parcels: list[Parcel]) -> Sent:
    links = np.concatenate([links[links["row"] > links["other"]] for links in _links(task.store, route, parcels)])
    return send_links(task, route, links["row"], links["other"])


def _find_lowest(task: Task, route: Route, chunk: int, inbox: Sequence[Parcel]) -> bool:
    """Writes the lowest of each row and its neighbours.

    Returns whether each row is the centre of a star, or else has a single neighbour. That needs links from both ends.
    """
    rows = np.r_[load_table(task.store).span(chunk)].astype(np.int32)
    lowest, highest = rows.copy(), np.full(len(rows), ALONE, np.int32)
    for links in _links(task.store, route, inbox):
        places, others = links["row"] - rows[0], links["other"].copy()
        np.minimum.at(lowest, places, others)
        np.maximum.at(highest, places, others)
    task.store.work.write_arrays(task.name, {"lowest": np.where(highest == ALONE, highest, lowest)})
    return bool(((lowest == rows) | (lowest == highest)).all())


def _lowest_neighbours(task: Task, components: Components, chunk: int, links: np.ndarray) -> np.ndarray:
    return components.first_rows(task.store, chunk)[links["row"] - load_table(task.store).span(chunk).start]


def _large_star(task: Task, route: Route, components: Components, chunk: int, load: Parcel) -> Sent:
    """Small star needs each link only at its higher end."""
    links = receive(task.store, route, load)
    links = links[links["other"] > links["row"]]
    return send_to_rows(task, route, *_stars(links["other"], _lowest_neighbours(task, components, chunk, links)))


def _small_star(task: Task, route: Route, components: Components, chunk: int, load: Parcel) -> Sent:
    links = receive(task.store, route, load)
    lowest = _lowest_neighbours(task, components, chunk, links)
    # The load that has a row's link to its lowest neighbour keeps that link.
    moved = np.where(links["other"] == lowest, links["row"], links["other"])
    return send_links(task, route, moved, lowest)
