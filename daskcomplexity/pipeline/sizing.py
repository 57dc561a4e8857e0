"""The memory that a task needs, from the shape of the table."""

import math

from ..learning.sample import learning_bytes
from ..measures.ho_basu.sampling import task_bytes
from ..search.cells.blocks import searching_bytes
from ..search.pages import BATCH_BYTES
from ..settings import Settings
from ..storage.layout import CHUNK_BYTES, Layout, bytes_per_query


def memory_per_thread(rows: int, columns: int, settings: Settings) -> int:
    """The most that one task holds. It levels off once the table is larger than a chunk and a block."""
    layout = Layout.configured()
    shapes = [(min(settings.n_components or columns, columns), settings.n_radii)] * ("mrca" in settings.measures)
    shapes += [(columns, int(math.sqrt(columns) / (settings.shell_width or 0.1)) + 1)] * (
        "variation" in settings.measures
    )
    # Blocks are cut on a sample, so the largest is above the mean.
    block = max((1.25 * min(rows, layout.block_rows(*shape)) * bytes_per_query(*shape) for shape in shapes), default=0)
    chunk = 6 * min(CHUNK_BYTES, rows * 8 * max(columns, settings.scores_per_row))
    standard = task_bytes(rows, columns) * ("ho_basu" in settings.measures)
    nearest = searching_bytes(rows, columns, settings.n_nearest) * ("nearest" in settings.measures)
    learns = "model" in settings.measures or ("mrca" in settings.measures and settings.space != "pca")
    learner = learning_bytes(rows, columns) * learns
    return int(max(block + 4 * BATCH_BYTES, chunk, standard, nearest, learner) + 2 * CHUNK_BYTES)
