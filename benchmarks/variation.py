"""Variation on large, wide tables: each row's error against a brute force, and CPU time against an earlier release.

ROWS_SHARE, such as 0.1, shrinks every table.
"""

import gzip
import os
import shutil
import time

import dask
import numpy as np
import pyarrow as pa
from common import run_parts, write_parquet, write_wide
from datasets import PICTURES, write_flights
from scale import PAPERS, planned, timed
from speed import release_seconds, share_of
from threadpoolctl import threadpool_limits

import daskcomplexity as dc
from daskcomplexity.engine.run import Run
from daskcomplexity.search.geometry import EDGE_TOLERANCE, load_geometry
from daskcomplexity.storage.layout import Layout
from daskcomplexity.storage.table import load_table, read_rows

SHARE = float(os.environ.get("ROWS_SHARE", 1))
CHECKED_ROWS = 1000


def brute_force(result, checked):
    """Variation and cohesiveness of some rows, from all their float64 distances in the run's shell space."""
    store = result._stored.store
    run, geometry = Run(store, store, result.settings, Layout()), load_geometry(store, "shell")
    space, shells = geometry.space, geometry.shells

    def chunks():
        for rows in (read_rows(store, chunk) for chunk in load_table(store).chunks):
            yield rows.row, space.coordinates(run, store, rows), rows.nominal[:, space.nominal].T.copy(), rows.label

    chosen = [(x[keep], codes.T[keep], y[keep]) for row, x, codes, y in chunks() for keep in [np.isin(row, checked)]]
    points, levels, labels = map(np.concatenate, zip(*chosen))
    counts = np.zeros((len(checked), 2 * shells))
    for _, x, codes, y in chunks():
        lengths = np.vecdot(x, x)
        for batch in np.array_split(np.arange(len(checked)), len(checked) // 100):
            for query, products in zip(batch, -2 * points[batch] @ x.T):
                squares = products + lengths + points[query] @ points[query] + sum(codes != levels[query, :, None])
                shell = (np.sqrt(np.abs(squares)) / (geometry.step * (1 + EDGE_TOLERANCE))).astype(int)
                counts[query] += np.bincount(2 * shell + (y != labels[query]), minlength=2 * shells)
    counts[:, 0] -= 1
    neighbors, rivals = counts[:, ::2] + counts[:, 1::2], counts[:, 1::2]
    weights = 0.5 ** np.arange(1, shells + 1) * (neighbors > 0)
    return np.vecdot(weights, rivals / np.maximum(neighbors, 1)) / weights.sum(axis=1), np.vecdot(weights, neighbors)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def measure(title, table, release=None):
    """`release` is the folder of a release whose time on the same Parquet file is given too."""
    began = time.process_time()
    result = dc.analyze(table, label="y", measures="variation")
    seconds, summary = time.process_time() - began, result.summary
    checked = np.sort(np.random.default_rng(0).choice(summary["rows"], CHECKED_ROWS, replace=False))
    variation, cohesiveness = brute_force(result, checked)
    errors, sampling = result.variation.compute()[checked] - variation, summary["sampling"]["shell"]
    print(
        f"{title}, {summary['rows']:,} rows: error {rms(errors):.3f} rms, {errors.mean() / variation.mean():+.1%} on "
        f"the mean; stated {summary['variation_error']:.3f}; cohesiveness "
        f"{rms(result.cohesiveness.compute()[checked] / cohesiveness - 1):.1%} rms\n    {sampling}\n    "
        + share_of(seconds, release and release_seconds(release, table, "variation"))
    )


def flights(data, scratch, release):
    if data:
        measure("flights", write_flights(data, scratch / "flights.parquet", SHARE), release)


def fashion(data, scratch):
    """All 70,000 pictures, as 784 plain columns."""

    def both(kind, offset):
        files = (PICTURES / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate(
            [np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, -1, offset) for file in files]
        )

    pixels, labels = both("images-idx3", 16).reshape(-1, 784), both("labels-idx1", 8)
    table = pa.table({**{f"p{k}": column for k, column in enumerate(pixels.T)}, "y": labels})
    measure("Fashion-MNIST", table[: int(SHARE * len(table))])


def wide(data, scratch, release):
    measure("40 numbers", write_wide(scratch / "wide.parquet", int(SHARE * 1_000_000)), release)


def mixed(data, scratch, release):
    measure("40 mixed columns", write_wide(scratch / "wide.parquet", int(SHARE * 1_000_000), mixed=True), release)


def noise(data, scratch, release):
    """Independent columns, where no search can pass over most rows."""
    measure("40 independent numbers", write_parquet(scratch / "noise.parquet", int(SHARE * 300_000), 40), release)


def tenfold(data, scratch):
    """The papers' measures on two workers of 2 GB."""
    runs = []
    for rows in (int(SHARE * 300_000), int(SHARE * 3_000_000)):
        table = write_wide(scratch / "wide.parquet", rows)
        runs.append(timed(f"{rows:,} × 40", table, scratch / "run.zarr", *PAPERS))
        shutil.rmtree(scratch / "run.zarr")
        planned(table, runs[-1], *PAPERS)
    small, large = runs
    print(f"{large.cpu / small.cpu:.1f}× the CPU, {large.peak_child / small.peak_child:.2f}× a worker's memory")


if __name__ == "__main__":
    with dask.config.set(num_workers=1), threadpool_limits(1):
        warm_up = np.random.default_rng(0).random((9000, 3)), np.arange(9000) % 2
        dc.analyze(*warm_up, measures="variation", method="sampled", min_neighbors=16, max_rung_pairs=1)
        run_parts(__doc__, [flights, fashion, wide, mixed, noise, tenfold])
