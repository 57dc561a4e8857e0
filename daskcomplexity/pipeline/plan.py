"""`plan`: run the pipeline on a sample, and scale what it took up to the whole table."""

import logging
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dask
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor
from ..engine.product import Resources, Workload
from ..engine.progress import log
from ..engine.requirements import WORKER_BYTES
from ..errors import InputError
from ..ingest import values
from ..ingest.readers import memory
from ..ingest.selection import Selection
from ..search import ladder
from ..search.cells.counting import sample_size
from ..search.costs import forecast
from ..search.geometry import load_geometry
from ..settings import Settings
from ..storage.layout import CHUNK_BYTES, Layout
from ..storage.table import Table, stored_width
from ..storage.target import Target
from .costs import resources_of
from .output import Output
from .running import run_table

_SAMPLED_ROWS, _EXACT_ROWS, _WARM_UP_ROWS = 160_000, 30_000, 2_000
_COUNTED_ROWS = 500_000
# A smaller trial would not show how many rows a search in cells needs.
_FEWEST_FOR_CELLS = 20_000
_PARTS_READ = 16
# A client and two workers import their libraries and load compiled code, whatever the table's size.
_START_UP_SECONDS = 20


def plan_run(selection: Selection, settings: Settings, threads: int) -> dict[str, Any]:
    source, columns = selection.source, selection.width
    rows, exact_rows = selection.rows, source.rows is not None
    if not exact_rows and rows < _COUNTED_ROWS:
        rows, exact_rows = sum(len(batch) for part in source.parts for batch in part(selection.features[:1])), True
    if rows < 2:
        raise InputError("The data has under two rows. Give a table with more.")
    rates = ladder.full_ladder(rows, settings.method)
    # The user's own probabilities are not sampled. The quick model stands in for them, and takes longer.
    trial = replace(settings, method="sampled" if rates[1:] else "exact", probabilities=None, reviews=None)
    # The first trial loads the code, and shows the room that text takes once it is stored.
    table = _timed(selection, _sample(selection, _WARM_UP_ROWS)[0], trial)[2]
    if table.texts:
        columns = stored_width(table.features, table.rows)
    most = min(_SAMPLED_ROWS if rates[1:] else _EXACT_ROWS, max(_WARM_UP_ROWS, 2 * CHUNK_BYTES // (8 * columns)))
    # A sample the size of one of the table's rungs has the same rungs below it.
    wanted = max((int(rows * rate) for rate in rates if rows * rate <= most), default=most)
    sample, decoding = _sample(selection, wanted if wanted >= _FEWEST_FOR_CELLS else most)
    executor, tried, table, target = _timed(selection, sample, trial)

    resources = resources_of(Workload(rows, columns, settings))
    seconds = rows * decoding + sum(
        spent * _growth(resources, step, len(sample), rows) for step, spent in executor.seconds.items()
    )
    spaces, disk = {}, int(resources.disk_bytes_per_row) + 16 * columns * source.untyped
    # With sets, each label has a probability and a few bits in every row.
    disk += 5 * len(target.labels)
    for name, counted in executor.costs.items():
        geometry = tried[name]
        far_rows = sample_size(settings.min_neighbors, geometry.space.columns)
        counting = forecast(counted, len(sample), rows, rates, settings.max_rung_pairs, far_rows)
        seconds += counting.seconds - counted.cost.seconds
        blocks = 2 ** Layout.configured().depth(rows, geometry.space.columns, geometry.shells)
        spaces[name] = {"blocks": blocks, "search": counting.search, "rungs": counting.rungs, "reference_share": 1.0}
    lengths = {column["name"]: column["sparse"]["columns"] for column in table.sparse_inputs}
    return {
        "rows": rows,
        "rows_exact": exact_rows,
        "columns": selection.width + sum(lengths[name] - source.widths.get(name, 1) for name in lengths),
        "stays_sparse": bool(lengths),
        "made_dense": source.sparse,
        "method": "sampled" if rates[1:] else "exact",
        "spaces": spaces,
        "threads": threads,
        "memory_per_worker": WORKER_BYTES + threads * int(resources.task_bytes),
        "disk_bytes": rows * disk + 4 * min(CHUNK_BYTES, rows * disk) + 2**20,
        "core_hours": (_START_UP_SECONDS + seconds) / 3600,
    }


def _growth(resources: Resources, step: str, tried: int, rows: int) -> float:
    """How many times longer a step takes on all rows than on those that were tried."""
    bound = next((most for start, most in resources.most_rows.items() if step.startswith(start)), rows)
    power = next((power for start, power in resources.exponents.items() if step.startswith(start)), 1)
    return (max(min(rows, bound), tried) / tried) ** power


def _sample(selection: Selection, rows: int) -> tuple[pa.Table, float]:
    """Rows from the start of parts that are spread over the table, and the CPU seconds that decoding a row took."""
    parts, columns = (
        selection.source.parts,
        [*selection.features, *(selection.label_columns or filter(None, [selection.label]))],
    )
    chosen = np.unique(np.linspace(0, len(parts) - 1, _PARTS_READ).astype(int))
    batches: list[pa.Table] = []
    began, decoded = time.process_time(), 0
    for done, number in enumerate(chosen, 1):
        for batch in parts[number](columns):
            decoded += len(batch)
            batches.append(batch.slice(0, rows * done // len(chosen) - sum(map(len, batches))))
            batches[-1] = batches[-1].take(np.arange(len(batches[-1])))  # Frees the rest of the batch.
            if sum(map(len, batches)) >= rows * done // len(chosen):
                break
    decoding = (time.process_time() - began) / max(decoded, 1)
    sample = pa.concat_tables([batch.select(columns) for batch in batches], promote_options="permissive")
    return sample.take(np.random.default_rng(0).permutation(len(sample))), decoding


def _timed(
    selection: Selection, sample: pa.Table, settings: Settings
) -> tuple[Executor, dict[str, Any], Table, Target]:
    source = replace(selection.source, parts=memory.read(sample).parts, rows=len(sample), files=[], index={})
    trial = replace(selection, source=source, carried=[], group=None, time=None)
    # The learners' cost depends on the labels. But the top of a sorted file may hold one class, and a sample of very
    # many classes looks like an id, so then they are made up.
    if selection.label or selection.label_columns:
        with suppress(InputError):
            return _run_trial(trial, settings)
    given = sample[selection.label].combine_chunks() if selection.label else pa.repeat(0, len(sample))
    codes = pc.dictionary_encode(values.plain(given)).indices.fill_null(0).to_numpy()
    labels = memory.read(codes if 1 <= codes.max() < len(sample) / 2 - 1 else np.arange(len(sample)) % 2)
    reading = replace(selection.reading, task="classification")
    return _run_trial(replace(trial, labels=labels, label=labels.names[0], label_columns=[], reading=reading), settings)


def _run_trial(trial: Selection, settings: Settings) -> tuple[Executor, dict[str, Any], Table, Target]:
    executor, level = Executor(lambda: None), log.level
    log.setLevel(logging.WARNING)
    try:
        with dask.config.set(num_workers=1):
            finished = run_table(executor, settings, trial, Output(None, False))
    finally:
        log.setLevel(level)
    geometries = {name: load_geometry(finished.stored.store, name) for name in executor.costs}
    return executor, geometries, finished.stored.table, finished.stored.target
