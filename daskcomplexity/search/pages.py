"""Reference blocks in the store. A block's object holds its pages' checksums, their boxes, and then the pages."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.step import Task
from ..storage.store import Store
from ..storage.work import CHECKSUM_BYTES, LAYOUT, running_checksums
from .kernels.boxes import aligned, leaf_boxes, to_leaves
from .kernels.lanes import LANES
from .kernels.tree import box_tree

BATCH_BYTES = 8 * 2**20
# A worker keeps a rung of one block, and one of a few blocks if they are no larger than this in all.
_KEPT_BLOCKS, _KEPT_BYTES = 4, 8 * 2**20
_PAGE = np.dtype([("block", "i8"), ("start", "i8"), ("before", "u4"), ("after", "u4")])

Batch = tuple[np.ndarray, np.ndarray | None]
Near = Callable[[np.ndarray], np.ndarray]


class Catalogue(NamedTuple):
    """Where a space's reference blocks are. A finished store keeps them for `score`."""

    store: Store
    space: str

    @property
    def blocks_step(self) -> str:
        return f"index.pages.{self.space}"

    @property
    def step(self) -> str:
        return f"{self.blocks_step}.catalogue"

    @classmethod
    def kept_in(cls, store: Store, space: str) -> "Catalogue | None":
        catalogue = cls(store, space)
        if store.header()["layout"]["version"] != LAYOUT or not (listed := store.work.marker(f"{catalogue.step}/0")):
            return None
        return catalogue if store.work.tasks_done(catalogue.blocks_step) == listed[0] else None


class PagedBlock(NamedTuple):
    rows: int
    box: list[list[float]] | None
    """The lower and upper corner around its rows."""
    first_class_rows: int


class Rung(NamedTuple):
    rows: int
    first_block: int
    pages: np.ndarray
    boxes: np.ndarray
    class_rows: np.ndarray
    """(blocks, 2): the rows of the first class, and of all others."""


def write_pages(task: Task, points: np.ndarray, labels: np.ndarray, page_rows: int) -> PagedBlock:
    """The rows should be in kd order."""
    if not len(points):
        return PagedBlock(0, None, 0)
    pages = to_leaves(points, labels, page_rows).reshape(-1, page_rows // LANES, points.shape[1] + 1, LANES)
    corners = [extreme.reduce(extreme.reduce(pages, axis=1), axis=2)[:, :-1] for extreme in (np.fmin, np.fmax)]
    checksums = running_checksums(pages.reshape(len(pages), -1).view(np.uint8))
    task.store.work.write(task.name, [checksums, np.stack(corners, axis=1), pages])
    box = [corners[0].min(axis=0).tolist(), corners[1].max(axis=0).tolist()]
    return PagedBlock(len(points), box, int(np.count_nonzero(labels == 0)))


def write_catalogue(task: Task, rung_starts: np.ndarray, page_rows: int, blocks: Sequence[PagedBlock]) -> int:
    """Returns the number of blocks."""
    columns = next(len(block.box[0]) for block in blocks if block.box)
    nowhere = [[np.inf] * columns, [-np.inf] * columns]
    arrays = {
        "rows": np.array([block.rows for block in blocks]),
        "boxes": np.array([block.box or nowhere for block in blocks], np.float32),
        "class_rows": np.array([(block.first_class_rows, block.rows - block.first_class_rows) for block in blocks]),
        "rung_starts": rung_starts,
        "page_rows": page_rows,
    }
    task.store.work.write_arrays(task.name, arrays)
    return len(blocks)


class References:
    """A worker's view of a catalogue, which keeps the small rungs once it has loaded them."""

    def __init__(self, catalogue: Catalogue) -> None:
        arrays = catalogue.store.work.read_arrays(f"{catalogue.step}/0")
        self._work, self._step = catalogue.store.work, catalogue.blocks_step
        self._columns, page_rows = arrays["boxes"].shape[2], int(arrays["page_rows"])
        self._page_shape = page_rows // LANES, self._columns + 1, LANES
        self._page_bytes = 4 * page_rows * (self._columns + 1)
        self._cached: dict[tuple[int, bool], list[Batch]] = {}
        starts, rows = arrays["rung_starts"].tolist(), arrays["rows"]
        self.rungs = [
            Rung(
                int(rows[start:stop].sum()),
                start,
                -(-rows[start:stop] // page_rows),
                arrays["boxes"][start:stop],
                arrays["class_rows"][start:stop],
            )
            for start, stop in zip(starts, starts[1:])
        ]

    def batches(self, rung: Rung, near: Near | None) -> Iterator[Batch]:
        """Leaves and their tree, for all of a rung that may be in reach.

        `near` flags the boxes that are. Without it, all is in reach, and the leaves come without a tree.
        """
        blocks, key = len(rung.pages), (rung.first_block, near is None)
        if blocks > 1 and (blocks > _KEPT_BLOCKS or rung.pages.sum() * self._page_bytes > _KEPT_BYTES):
            yield from _with_trees(self._load(rung, near), near)
            return
        if key not in self._cached:
            self._cached[key] = list(_with_trees(self._load(rung, None), near))
        yield from self._cached[key]

    def leaves(self, rung: Rung, blocks: np.ndarray) -> Iterator[np.ndarray]:
        """All leaves of those of a rung's blocks that are flagged."""
        return self._load(rung._replace(pages=np.where(blocks, rung.pages, 0)), None)

    def _load(self, rung: Rung, near: Near | None) -> Iterator[np.ndarray]:
        blocks = np.flatnonzero((rung.pages > 0) & (near(rung.boxes) if near else True))
        capacity = max(1, BATCH_BYTES // self._page_bytes)
        wanted = np.empty(0, _PAGE)
        # Page boxes come a few blocks at a time, because in wide data every block is near.
        for group in np.array_split(blocks, len(blocks) * int(rung.pages.max()) * self._columns // 2**19 + 1):
            if len(group):
                wanted = np.append(wanted, self._pages_in_reach(rung, group, near))
            while len(wanted) >= capacity:
                yield self._read(wanted[:capacity])
                wanted = wanted[capacity:]
        if len(wanted):
            yield self._read(wanted)

    def _pages_in_reach(self, rung: Rung, blocks: np.ndarray, near: Near | None) -> np.ndarray:
        sizes = rung.pages[blocks]
        checksums_end = 4 * (sizes + 1) + CHECKSUM_BYTES
        boxes_end = checksums_end + 8 * self._columns * sizes + CHECKSUM_BYTES
        tasks = [f"{self._step}/{rung.first_block + block}" for block in blocks]
        ends = boxes_end if near else checksums_end
        heads = self._work.read_raw([(task, 0, end) for task, end in zip(tasks, ends.tolist())])
        parts = list(zip(tasks, heads, checksums_end))
        checksums = [np.frombuffer(self._work.verified(task, head[:cut]), np.uint32) for task, head, cut in parts]

        pages = np.empty(sizes.sum(), _PAGE)
        pages["block"] = np.repeat(rung.first_block + blocks, sizes)
        within_block = np.arange(len(pages)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        pages["start"] = np.repeat(boxes_end, sizes) + within_block * self._page_bytes
        pages["before"] = np.concatenate([running[:-1] for running in checksums])
        pages["after"] = np.concatenate([running[1:] for running in checksums])
        if not near:
            return pages
        boxes = b"".join(self._work.verified(task, head[cut:]) for task, head, cut in parts)
        return pages[near(np.frombuffer(boxes, np.float32).reshape(-1, 2, self._columns).copy())]

    def _read(self, pages: np.ndarray) -> np.ndarray:
        apart = (np.diff(pages["block"]) != 0) | (np.diff(pages["start"]) != self._page_bytes)
        first, last = pages[np.append(True, apart)], pages[np.append(apart, True)]
        tasks = [f"{self._step}/{block}" for block in first["block"].tolist()]
        spans = list(zip(tasks, first["start"].tolist(), (last["start"] + self._page_bytes).tolist()))
        leaves = aligned((len(pages) * self._page_shape[0], *self._page_shape[1:]), np.float32)
        checksums = list(zip(first["before"].tolist(), last["after"].tolist()))
        self._work.read_stretches(spans, checksums, leaves.reshape(-1).view(np.uint8))
        return leaves


def _with_trees(batches: Iterator[np.ndarray], near: Near | None) -> Iterator[Batch]:
    return ((leaves, box_tree(leaf_boxes(leaves)) if near else None) for leaves in batches)


@lru_cache(maxsize=2)
def load_references(catalogue: Catalogue) -> References:
    return References(catalogue)
