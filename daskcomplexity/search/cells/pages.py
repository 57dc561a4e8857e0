"""Move what a search compares into a partition's blocks, and write each cell's references as a page."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage import ranks
from ...storage.files import REQUEST_BYTES
from ...storage.label_sets import read_keyed_rows
from ...storage.store import Store
from ...storage.table import Rows, load_table
from ..check import PILOT
from ..pages import BATCH_BYTES
from .centres import Sketches
from .partition import Partition
from .views import View

NO_HOME = -1
ROW_PAGES, SKETCH_PAGES = 0, 1
_LINE = np.dtype([(name, "i8") for name in ("kind", "cell", "rows", "block", "start", "stop")])


class Page(NamedTuple):
    kind: int
    cell: int
    rows: int
    content: bytes


class Cargo(ABC):
    """What a search keeps of each row."""

    name: str

    @abstractmethod
    def fields(self, run: Run) -> list[tuple[str, str, tuple[int, ...]]]:
        """The fields of a record, besides `to`."""

    @abstractmethod
    def values(self, run: Run, source: Store, rows: Rows) -> dict[str, np.ndarray]:
        """The fields of those of a chunk's rows that take part. One is `row`."""

    @abstractmethod
    def pages(self, run: Run, block: "CellQueries") -> Iterator[Page]:
        """For each of a block's cells that has references, in order."""

    @abstractmethod
    def pilot_rates(self, run: Run, block: "Block", rows: np.ndarray) -> np.ndarray | float:
        """The chance that each of a block's rows is among those for which exact answers are found."""

    def sampled(self, run: Run, rows: np.ndarray) -> np.ndarray:
        """Flags the references that are also kept as one sample."""
        return np.zeros(len(rows), bool)


class CellQueries(NamedTuple):
    """Rows whose neighbours are sought. `homes` has their cells, or NO_HOME if they are not of the reference."""

    records: np.ndarray
    homes: np.ndarray
    numeric: np.ndarray
    codes: np.ndarray

    @property
    def sketches(self) -> Sketches:
        return Sketches(self.numeric, self.codes)

    def take(self, which: np.ndarray | slice) -> "CellQueries":
        return CellQueries(*(values[which] for values in self))


class Block(NamedTuple):
    partition: Partition
    number: int
    first_cell: int
    distinct_in_all: int
    route: Route
    parcel: Parcel

    def queries(self, store: Store, part: int = 0, parts: int = 1) -> CellQueries:
        """One of so many even parts of its rows, which are in order of cell."""
        records = receive(store, self.route, self.parcel)
        rows, cell, sketches = self.partition.members(store, self.number)
        by_row = np.argsort(rows)
        places = by_row[np.searchsorted(rows[by_row], records["row"])]
        chosen = np.array_split(np.argsort(places), parts)[part]
        places = places[chosen]
        homes = self.first_cell + cell[places] if self.partition.is_reference else np.full(len(places), NO_HOME)
        return CellQueries(np.take(records, chosen), homes.astype(np.int32), *sketches.take(places))


class Paged(NamedTuple):
    """A cargo's rows in a partition."""

    cargo: Cargo
    partition: Partition

    def step(self, purpose: str) -> str:
        return f"cells.{purpose}.{self.cargo.name}" + ("" if self.partition.is_reference else "-new")

    def catalogue(self, store: Store, kind: int = ROW_PAGES) -> np.ndarray:
        """A line for each page of that kind, in order of cell."""
        lines = store.work.read_arrays(f"{self.step('catalogue')}/0")["pages"]
        return lines[lines["kind"] == kind]

    def sample(self, store: Store) -> np.ndarray:
        return store.work.read_arrays(f"{self.step('catalogue')}/0-sample")["sample"]

    def pilot(self, store: Store) -> CellQueries:
        return CellQueries(**store.work.read_arrays(f"{self.step('catalogue')}/0-pilot"))

    def read(self, store: Store, pages: np.ndarray) -> Iterator[np.ndarray]:
        """The bytes of some pages of the catalogue. Neighbouring ones are fetched by one request."""
        work, step = store.work, self.step("pages")
        apart = pages["start"][1:] - pages["stop"][:-1] > (0 if work.files.local else REQUEST_BYTES)
        joined = np.append(False, ~apart & (np.diff(pages["block"]) == 0))[: len(pages)]
        fetched = pages["stop"] - np.where(joined, np.roll(pages["stop"], 1), pages["start"])
        edges = np.flatnonzero(np.diff(np.cumsum(fetched) // BATCH_BYTES)) + 1
        for batch, joins in zip(np.split(pages, edges), np.split(joined, edges)):
            places = batch[["block", "start", "stop"]]
            requests = [part.tolist() for part in np.split(places, np.flatnonzero(~joins[1:]) + 1) if len(part)]
            spans = [(f"{step}/{lines[0][0]}", lines[0][1], lines[-1][2]) for lines in requests]
            for (task, offset, _), lines, stored in zip(spans, requests, work.read_raw(spans)):
                content = np.frombuffer(stored, np.uint8)
                for _, start, stop in lines:
                    yield work.verified(task, content[start - offset : stop - offset])


class CellIndex(NamedTuple):
    """The run's rows, and the references. They are one and the same except under `score`."""

    queries: Paged
    references: Paged

    def discard(self, executor: Executor, store: Store, blocks: list[Block]) -> None:
        executor.discard(store, self.references.step("pages"), *{block.parcel.step for block in blocks})


def index_in_cells(executor: Executor, run: Run, view: View, cargo: Cargo) -> tuple[CellIndex, list[Block]]:
    """The run's rows as both queries and references, and the blocks of queries."""
    paged = Paged(cargo, Partition(view, run.store, is_reference=True))
    return CellIndex(paged, paged), _move(executor, run, paged)


def index_against_cells(executor: Executor, run: Run, view: View, cargo: Cargo) -> tuple[CellIndex, list[Block]]:
    """The same with the stored run's rows as references."""
    references = Paged(cargo, Partition(view, run.reference, is_reference=True))
    executor.discard(run.store, _move(executor, run, references)[0].parcel.step)
    queries = Paged(cargo, Partition(view, run.store, is_reference=False))
    return CellIndex(queries, references), _move(executor, run, queries)


def _move(executor: Executor, run: Run, paged: Paged) -> list[Block]:
    store, partition = run.store, paged.partition
    first_cells, distinct = executor.shared(partition, run)
    record = np.dtype([("to", "i4"), *paged.cargo.fields(run)])
    route = Route(record, len(first_cells) - 1, run.layout.fan_out, partition.sizes(run).block)
    jobs = [(run, paged, route, chunk) for chunk in load_table(partition.source).chunks]
    sent = executor.step(store, paged.step("scatter"), _scatter, jobs)
    parcels = deliver(executor, store, route, paged.step("scatter"), sent)
    blocks = [
        Block(partition, number, first_cells[number], distinct, route, parcel) for number, parcel in enumerate(parcels)
    ]
    paging = executor.submit(store, paged.step("pages"), _write_pages, [(run, paged, block) for block in blocks])
    executor.step(store, paged.step("catalogue"), _write_catalogue, [(paged, len(blocks))], [paging])
    return [block for block in blocks if block.parcel.rows]


def _scatter(task: Task, run: Run, paged: Paged, route: Route, chunk: int) -> Sent:
    rows = read_keyed_rows(paged.partition.source, chunk)
    values = paged.cargo.values(run, paged.partition.source, rows)
    records = np.empty(len(values["row"]), route.dtype)
    for name, column in values.items():
        records[name] = column
    records["to"] = paged.partition.blocks_of(task.store, chunk)[values["row"] - rows.row[0]]
    return send(task, route, records)


def _write_pages(task: Task, run: Run, paged: Paged, block: Block) -> None:
    """Apart from the pages, it writes their lines of the catalogue, and its rows of the sample and of the pilot."""
    cargo, queries = paged.cargo, block.queries(task.store)
    rows = queries.records["row"]
    pages = sorted(cargo.pages(run, queries)) if paged.partition.is_reference else []
    edges = np.cumsum([0, *task.store.work.write(task.name, [page.content for page in pages])]).tolist()
    lines = [(*page[:3], block.number, *span) for page, span in zip(pages, zip(edges, edges[1:]))]

    pilot_rate = cargo.pilot_rates(run, block, rows) if paged.partition.source == run.store else 0
    pilot = queries.take(ranks.rank(rows, run.settings.random_state, PILOT) < pilot_rate)
    sample = queries.records[cargo.sampled(run, rows) & paged.partition.is_reference]
    listing = {"pages": np.array(lines, _LINE), "sample": sample, **pilot._asdict()}
    task.store.work.write_arrays(f"{task.name}-listing", listing)


def _write_catalogue(task: Task, paged: Paged, blocks: int) -> None:
    work = task.store.work
    listings = [work.read_arrays(f"{paged.step('pages')}/{block}-listing") for block in range(blocks)]
    for suffix, names in (("", ["pages"]), ("-sample", ["sample"]), ("-pilot", CellQueries._fields)):
        work.write_arrays(
            task.name + suffix, {name: np.concatenate([part[name] for part in listings]) for name in names}
        )
