"""How rows are cut into chunks, blocks and pages. It depends on the table's shape, never on the cluster."""

from typing import NamedTuple

import dask

CHUNK_BYTES = 32 * 2**20
BLOCK_BYTES = 128 * 2**20
_PAGE_BYTES = 64 * 2**10
_LEAF_ROWS = 16  # A page holds whole leaves of the kernel's.
_FEWEST_BLOCKS = 8
_SMALLEST_SPLIT = 4096


class Layout(NamedTuple):
    """The most rows in a chunk or block, and the most buckets that one task sorts rows into."""

    most_rows: int = 131_072
    fan_out: int = 128

    @classmethod
    def configured(cls) -> "Layout":
        return cls(
            **{name: dask.config.get(f"daskcomplexity.{name}", value) for name, value in cls()._asdict().items()}
        )

    def chunk_rows(self, columns: int, radii: int) -> int:
        return min(self.most_rows, _power_below(CHUNK_BYTES // (8 * max(columns, radii))))

    def block_rows(self, columns: int, shells: int) -> int:
        return min(self.most_rows, _power_below(BLOCK_BYTES // bytes_per_query(columns, shells)))

    def depth(self, rows: int, columns: int, shells: int) -> int:
        """Query blocks number 2**depth. Small tables still get a few, so that several workers can share them."""
        wanted = min(self.block_rows(columns, shells), max(_SMALLEST_SPLIT, -(-rows // _FEWEST_BLOCKS)))
        return halvings(rows, wanted)

    def page_rows(self, columns: int) -> int:
        return max(_LEAF_ROWS, min(512, _power_below(self.most_rows // 8), _power_below(_PAGE_BYTES // (4 * columns))))


def bytes_per_query(columns: int, shells: int) -> int:
    """What a counting task holds for each of its rows."""
    return 16 * columns + 28 * shells + 64


def halvings(rows: float, most: int) -> int:
    return max(0, int(-(-rows // most)) - 1).bit_length()


def slabs(rows: int, width: int) -> list[slice]:
    """Runs of rows whose float64 temporaries stay in cache."""
    size = max(64, 2**16 // max(width, 1))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def _power_below(number: int) -> int:
    return 1 << (max(number, 1).bit_length() - 1)
