"""Reference blocks in the store. A block's object holds the boxes of its pages, then pages that can be read alone."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.step import Task
from ..storage.store import Store
from ..storage.work import CHECKSUM_BYTES, LAYOUT
from .kernels.boxes import aligned, box_tree, leaf_boxes, to_leaves
from .kernels.lanes import LANES

BATCH_BYTES = 8 * 2**20
# A worker keeps a rung of one block, and one of a few blocks if they are no larger than this in all.
_KEPT_BLOCKS, _KEPT_BYTES = 4, 8 * 2**20
# A request to an object store costs as much as this many bytes, so smaller gaps between pages are read through.
REQUEST_BYTES = 2**20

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
    task.store.work.write(task.name, [np.stack(corners, axis=1).tobytes(), *(page.tobytes() for page in pages)])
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
        self._page_bytes = 4 * page_rows * (self._columns + 1) + CHECKSUM_BYTES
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

    def batches(self, rung: Rung, near: Near | None, traffic: list[int]) -> Iterator[Batch]:
        """Leaves and their tree, for all of a rung that may be in reach.

        `near` flags the bottom boxes of a tree. Without it, all is in reach, and the leaves come without a tree.
        """
        blocks, key = len(rung.pages), (rung.first_block, near is None)
        if blocks > 1 and (blocks > _KEPT_BLOCKS or rung.pages.sum() * self._page_bytes > _KEPT_BYTES):
            yield from _with_trees(self._load(rung, near, traffic), near)
            return
        if key not in self._cached:
            self._cached[key] = list(_with_trees(self._load(rung, None, traffic), near))
        yield from self._cached[key]

    def leaves(self, rung: Rung, blocks: np.ndarray) -> Iterator[np.ndarray]:
        """All leaves of those of a rung's blocks that are flagged."""
        return self._load(rung._replace(pages=np.where(blocks, rung.pages, 0)), None, [])

    def _load(self, rung: Rung, near: Near | None, traffic: list[int]) -> Iterator[np.ndarray]:
        blocks = np.flatnonzero((rung.pages > 0) & (near(box_tree(rung.boxes))[: len(rung.pages)] if near else True))
        capacity = max(1, BATCH_BYTES // self._page_bytes)
        wanted: list[tuple[str, int]] = []
        # Page boxes come a few blocks at a time, because in wide data every block is near.
        for group in np.array_split(blocks, len(blocks) * int(rung.pages.max()) * self._columns // 2**19 + 1):
            heads = [(f"{self._step}/{rung.first_block + block}", 0, self._head(rung.pages[block])) for block in group]
            if not heads:
                continue
            reached = np.ones(rung.pages[group].sum(), bool)
            if near:
                boxes = np.concatenate(self._work.read_segments(heads)).view(np.float32)
                traffic.append(boxes.nbytes)
                reached = near(box_tree(boxes.reshape(-1, 2, self._columns)))[: len(reached)]
            flags = np.split(reached, np.cumsum(rung.pages[group])[:-1])
            for (task, _, head), in_reach in zip(heads, flags):
                wanted += [(task, head + page * self._page_bytes) for page in np.flatnonzero(in_reach).tolist()]
            while len(wanted) >= capacity:
                yield self._read(wanted[:capacity], traffic)
                del wanted[:capacity]
        if wanted:
            yield self._read(wanted, traffic)

    def _head(self, pages: int) -> int:
        return int(pages) * 8 * self._columns + CHECKSUM_BYTES

    def _read(self, pages: list[tuple[str, int]], traffic: list[int]) -> np.ndarray:
        gap = 0 if self._work.files.local else REQUEST_BYTES
        spans: list[tuple[str, int, int]] = []
        places = []
        for task, start in pages:
            if spans and spans[-1][0] == task and start - spans[-1][2] <= gap:
                spans[-1] = task, spans[-1][1], start + self._page_bytes
            else:
                spans.append((task, start, start + self._page_bytes))
            places.append((len(spans) - 1, start - spans[-1][1]))
        stored = [np.frombuffer(span, np.uint8) for span in self._work.read_raw(spans)]
        traffic.append(sum(map(len, stored)))
        leaves = aligned((len(pages), *self._page_shape), np.float32)
        for page, (span, start) in zip(leaves.reshape(len(pages), -1).view(np.uint8), places):
            page[:] = self._work.verified(spans[span][0], stored[span][start : start + self._page_bytes])
        return leaves.reshape(-1, *self._page_shape[1:])


def _with_trees(batches: Iterator[np.ndarray], near: Near | None) -> Iterator[Batch]:
    return ((leaves, box_tree(leaf_boxes(leaves)) if near else None) for leaves in batches)


@lru_cache(maxsize=2)
def load_references(catalogue: Catalogue) -> References:
    return References(catalogue)
