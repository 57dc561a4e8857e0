"""What counting neighbours in shells takes, for the measures that do so."""

from ..engine.product import Resources, Workload
from ..search.pages import BATCH_BYTES
from ..storage.layout import Layout, bytes_per_query

COUNTING_SETTINGS = ("method", "min_neighbors", "max_rung_pairs", "random_state")
# For a million rows of five columns.
_SECONDS = {"index.scatter": 1.0, "index.pages": 0.6, "index.order": 0.9, "count": 15.0, "measures": 1.5}
# Blocks are cut on a sample, so the largest is above the mean.
_LARGEST_BLOCK = 1.25


def counting_resources(workload: Workload, space: str, shells: int) -> Resources:
    """The workload's columns are the dimensions of the space. `plan` scales the counting itself by its pairs."""
    block_rows = min(workload.rows, Layout.configured().block_rows(workload.columns, shells))
    return Resources(
        task_bytes=_LARGEST_BLOCK * block_rows * bytes_per_query(workload.columns, shells) + 4 * BATCH_BYTES,
        disk_bytes_per_row=5 * (4 * workload.columns + 12) + 64,
        seconds={f"{step}.{space}": rate * workload.millions * workload.widening for step, rate in _SECONDS.items()},
        most_rows={"radii": 20_000, "count": 1, "index.splits": 1},
    )
