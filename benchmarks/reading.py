"""The CPU time of getting a table into the store, on one thread, against pyarrow reading the same file."""

import sys
import time

import dask
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import measure, run_parts, wavy
from pyarrow import csv as arrow_csv

from daskcomplexity.engine.choice import executor_for
from daskcomplexity.ingest.copying import ingest
from daskcomplexity.ingest.selection import select
from daskcomplexity.pipeline.output import Output
from daskcomplexity.pipeline.running import run_table
from daskcomplexity.settings import Reading, Settings

WIDTH = 384


def ingested(data):
    def only_ingest(*arguments):
        ingest(*arguments)
        return {}

    selection = select(data, None, Reading(label="y"))
    with dask.config.set(num_workers=1):
        run_table(executor_for(None), Settings(), selection, Output(None, False), None, only_ingest)


def cpu_seconds(function):
    """The lesser of two runs, so that imports and a cold disk do not count."""
    times = []
    for _ in range(2):
        began = time.process_time()
        function()
        times.append(time.process_time() - began)
    return min(times)


def compare(what, data, peer_name, peer):
    theirs, ours = cpu_seconds(peer), cpu_seconds(lambda: ingested(data))
    print(f"{what}: {ours:.2f} s, and {peer_name} {theirs:.2f} s. Ratio {ours / theirs:.2f}")


def numbers(rows, columns):
    X, y = wavy(rows, columns)
    return pa.table([*X.T, y], [*(f"c{k}" for k in range(columns)), "y"])


def write_vectors(path, rows, group_rows, **options):
    schema = pa.schema([("v", pa.list_(pa.float32())), ("y", pa.int64())])
    block = np.random.default_rng(0).standard_normal((25_000, WIDTH), np.float32)
    lists = pa.ListArray.from_arrays(np.arange(len(block) + 1) * WIDTH, block.ravel())
    group = pa.concat_tables([pa.table([lists, np.arange(len(block)) % 5], schema=schema)] * (group_rows // len(block)))
    with pq.ParquetWriter(path, schema, **options) as writer:
        for _ in range(rows // group_rows):
            writer.write_table(group, group_rows)
    return path


def text(_, scratch):
    path = scratch / "t.csv"
    arrow_csv.write_csv(numbers(1_010_000, 10), path)
    options = arrow_csv.ReadOptions(use_threads=False)
    compare(
        f"{path.stat().st_size / 1e6:.0f} MB of CSV", path, "pyarrow.csv", lambda: arrow_csv.read_csv(path, options)
    )


def vectors(_, scratch):
    path = write_vectors(scratch / "t.parquet", 100_000, 100_000)
    compare(f"100,000 vectors of {WIDTH}", path, "pyarrow", lambda: pq.read_table(path, use_threads=False))


def small_files(_, scratch):
    table = numbers(200_000, 5)
    for number in range(2000):
        pq.write_table(table.slice(100 * number, 100), scratch / f"part-{number}.parquet")
    compare("2,000 Parquet files", scratch, "pyarrow", lambda: pq.read_table(scratch, use_threads=False))


def vector_memory(_, scratch):
    """In a process of its own, with row groups of up to a million vectors, as pyarrow writes them by default."""
    code = "import sys; sys.path.insert(0, sys.argv[1]); import reading; reading.ingested(sys.argv[2])"
    for rows in (200_000, 2_000_000):
        path = write_vectors(scratch / "t.parquet", rows, min(rows, 10**6), use_dictionary=False)
        run = measure([sys.executable, "-c", code, sys.path[0], path])
        print(f"{rows:,} vectors of {WIDTH}: peak {run.peak_total / 1e6:.0f} MB, exit {run.code} {run.output[-300:]}")


if __name__ == "__main__":
    pa.set_cpu_count(1)
    run_parts(__doc__, [text, vectors, small_files, vector_memory])
