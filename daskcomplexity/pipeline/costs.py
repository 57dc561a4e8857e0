"""What a whole run takes: its own stages, and whatever each of its products declares."""

from ..engine.product import Resources, Workload
from ..measures import products_of
from ..storage.layout import CHUNK_BYTES

# For a million rows of five columns.
_SECONDS = {"ingest.source": 0.5, "ingest.chunks": 0.5, "spaces.survey": 0.5, "summary": 0.3}


def resources_of(workload: Workload) -> Resources:
    parts = [_of_the_table(workload), *(product.resources(workload) for product in products_of(workload.settings))]
    return Resources(
        task_bytes=max(part.task_bytes for part in parts) + 2 * CHUNK_BYTES,
        disk_bytes_per_row=sum(part.disk_bytes_per_row for part in parts),
        seconds={step: seconds for part in parts for step, seconds in part.seconds.items()},
        most_rows={step: rows for part in parts for step, rows in part.most_rows.items()},
        exponents={step: power for part in parts for step, power in part.exponents.items()},
    )


def _of_the_table(workload: Workload) -> Resources:
    rows, columns, settings = workload
    return Resources(
        task_bytes=6 * min(CHUNK_BYTES, rows * 8 * max(columns, settings.scores_per_row)),
        disk_bytes_per_row=2 * (8 * columns + 8),
        seconds={step: rate * workload.millions * max(1.0, columns / 5) for step, rate in _SECONDS.items()},
        most_rows={"spaces.columns": 20_000, "ingest.texts.fit": 10_000, "ingest.texts.probe": 1, "tidy": 1},
    )
