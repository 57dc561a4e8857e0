"""What counting neighbours in shells takes, for the measures that do so."""

from ..engine.product import Resources, Workload
from ..search.costs import ladder_step_seconds, pair_seconds
from ..search.pages import BATCH_BYTES
from ..storage.layout import Layout, bytes_per_query

COUNTING_SETTINGS = ("method", "min_neighbors", "max_rung_pairs", "random_state")
# Until the pilot has run, counting is taken to cost so many pairs a row.
_USUAL_PAIRS = 15_000
# Blocks are cut on a sample, so the largest is above the mean.
_LARGEST_BLOCK = 1.25
_NOT_BY_ROWS = "count", "index.splits", "cells.groups", "check.pilot", "check.tune", "check.cells"


def counting_resources(workload: Workload, space: str, shells: int) -> Resources:
    """The workload's columns are the dimensions of the space. `plan` scales the counting itself by its pairs."""
    rows, columns, _ = workload
    block_rows = min(rows, Layout.configured().block_rows(columns, shells))
    counting = rows * min(rows, _USUAL_PAIRS) * pair_seconds(columns)
    return Resources(
        task_bytes=_LARGEST_BLOCK * block_rows * bytes_per_query(columns, shells) + 4 * BATCH_BYTES,
        disk_bytes_per_row=5 * (4 * columns + 12) + 64,
        seconds=ladder_step_seconds(space, rows, columns) | {f"count.{space}": counting},
        most_rows={"radii": 20_000, **dict.fromkeys(_NOT_BY_ROWS, 1)},
    )
