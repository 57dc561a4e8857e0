"""Counting and whole runs against the fastest peer and against an earlier release, in CPU time on one thread.

To measure without AVX-512, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma,+bmi,+bmi2,+popcnt, and hold
the peers to the same: OPENBLAS_CORETYPE=Haswell, FAISS_OPT_LEVEL=avx2 and NPY_DISABLE_CPU_FEATURES=X86_V4.
ROWS sets the size of the part `exact`.
"""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import dask
import numpy as np
import peers
import pyarrow as pa
import pyarrow.parquet as pq
from common import PAPERS, run_parts, wavy, write_parquet
from threadpoolctl import threadpool_limits

import daskcomplexity as dc
from daskcomplexity.analysis import analyze_on
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.run import Run
from daskcomplexity.result import Result
from daskcomplexity.search import count
from daskcomplexity.search.geometry import load_geometry
from daskcomplexity.storage.layout import Layout
from daskcomplexity.storage.table import join_rows, load_table, read_rows

IN_RELEASE = """
import json, sys, time, warnings, dask, numpy, daskcomplexity
warnings.simplefilter("ignore")
dask.config.set(num_workers=1)
daskcomplexity.analyze(numpy.random.default_rng(0).random((9000, 5)), numpy.arange(9000) % 2, method="sampled")
began = time.process_time()
daskcomplexity.analyze(sys.argv[1], label="y", measures=json.loads(sys.argv[2]))
print(time.process_time() - began)
"""


class Measured(NamedTuple):
    """CPU seconds of a whole run, of its kernels, and of the kernels plus their reading, and each space's pairs."""

    result: Result
    whole: float
    kernels: float
    with_reading: float
    pairs: dict[str, int]


def cpu_seconds(function):
    began = time.process_time()
    value = function()
    return time.process_time() - began, value


def measured_run(data, y=None, **options):
    executor, seconds = Executor(lambda: None), Counter()

    def timed(name, function, *arguments):
        began = time.thread_time()
        value = function(*arguments)
        seconds[name] += time.thread_time() - began
        return value

    with ExitStack() as stack:
        for name in ("_climb", "count_directly", "count_by_products", "products_pay_for", "boxes_in_reach"):
            stack.enter_context(patch.object(count, name, partial(timed, name, getattr(count, name))))
        whole, result = cpu_seconds(lambda: analyze_on(executor, data, y, {"space": "pca", **options}, None, False))
    with_reading = seconds.pop("_climb")
    return Measured(
        result, whole, seconds.total(), with_reading, {k: costs[0].pairs for k, costs in executor.costs.items()}
    )


def release_seconds(release, path, measures):
    """The CPU seconds of a warm run of the release on a Parquet file."""
    command = [sys.executable, "-c", IN_RELEASE, str(path), json.dumps(measures)]
    environment = {**os.environ, "PYTHONPATH": str(release.resolve()), "OMP_NUM_THREADS": "1"}
    return float(subprocess.run(command, cwd=release, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def peer_times(result, name):
    """Microseconds a row for each peer's counting, on the same coordinates. Building its index is not charged."""
    store, counted = result._stored.store, name == "probe"
    rows, space = join_rows([read_rows(store, chunk) for chunk in load_table(store).chunks]), load_geometry(store, name)
    points, (numeric, mismatch) = space.points(Run(store, store, result.settings, Layout()), store, rows), space.metric
    levels = [np.sqrt(mismatch / 2) * (codes == code) for codes in points.T[numeric:] for code in np.unique(codes)]
    points = np.column_stack([points[:, :numeric], *levels]).astype(np.float32)
    queries = np.random.default_rng(0).choice(len(points), min(512, 10**8 // len(points)), replace=False)
    times = {}
    for peer in peers.ALL:
        count_for = peer(points, rows.label, space.shells)
        count_for(queries[:2])
        chosen = queries if cpu_seconds(partial(count_for, queries[:4]))[0] * len(queries) / 4 < 3 else queries[:128]
        seconds, counts = min((cpu_seconds(partial(count_for, chosen)) for _ in range(2)), key=lambda pair: pair[0])
        ours = result.neighbors[chosen].sum().compute() / len(chosen) if counted else len(points) - 1
        assert abs(counts.sum() / len(chosen) - 1 - ours) < 0.02 * ours, f"{peer.__name__} counted other pairs"
        times[peer.__name__] = 1e6 * seconds / len(chosen)
    return times


def race(title, data, y=None, **options):
    run = measured_run(data, y, **{"method": "exact", "measures": "mrca", **options})
    ((name, pairs),), rows = run.pairs.items(), run.result.summary["rows"]
    times = peer_times(run.result, name)
    best, counting = min(times.values()), 1e6 * run.kernels / rows
    print(
        f"{title}: counting {counting:.1f} µs a row = {best / counting:.0f}× the peer; whole run {run.whole:.1f} s = "
        f"{best * rows / 1e6 / run.whole:.1f}×; {pairs / rows:,.0f} pairs a row\n    peers: "
        + ", ".join(f"{peer} {micros:,.0f}" for peer, micros in times.items())
    )


def exact(data, scratch):
    rows = int(os.environ.get("ROWS", 200_000))
    race(f"{rows:,} × 5", *wavy(rows))


def uneven(data, scratch):
    for kind in ("skewed", "heavy-tailed", "sorted"):
        race(f"200,000 × 5, {kind}", *wavy(200_000, kind=kind))


def narrow(data, scratch):
    race("200,000 × 2", *wavy(200_000, 2))
    if data:
        race("Skin_NonSkin.txt", data / "Skin_NonSkin.txt", label="skin")


def wide(data, scratch):
    race("100,000 × 50, shells", *wavy(100_000, 50), measures="variation")
    if data:
        race("adult.data, shells", data / "adult.data", label=-1, measures="variation")


def sampled(data, scratch):
    race("2,000,000 × 5, sampled against the peer's exact", *wavy(2_000_000), method="sampled")


def small(data, scratch):
    from pymfe.mfe import MFE

    X, y = wavy(1000)
    ours = min(cpu_seconds(lambda: dc.analyze(X, y, **PAPERS))[0] for _ in range(3))
    theirs = min(cpu_seconds(lambda: MFE(groups=["concept"]).fit(X, y).extract())[0] for _ in range(3))
    print(f"1,000 rows: {ours:.2f} s = {ours / theirs:.1f}× pymfe's {theirs:.2f} s")


def share_of(seconds, before):
    return f"{seconds:.1f} s" + (f" = {seconds / before:.2f} of the release's {before:.1f} s" if before else "")


def embeddings(rows, scratch, release):
    """Variation on 384 columns. The release has no vector columns, so it gets plain ones in both comparisons."""
    plain, vector, (X, y) = scratch / "plain.parquet", scratch / "vector.parquet", wavy(rows, 384)
    X = X.astype(np.float32)
    pq.write_table(pa.table({**{f"c{k}": column for k, column in enumerate(X.T)}, "y": y}), plain)
    pq.write_table(pa.table({"v": pa.FixedSizeListArray.from_arrays(X.ravel(), 384), "y": y}), vector)
    dc.analyze(X[:300], y[:300], measures="variation")
    before = release and release_seconds(release, plain, "variation")
    product = partial(np.matmul, X[:2048], X[2048:6144].T, out=np.empty((2048, 4096), np.float32))
    for title, path in (("plain columns", plain), ("a vector column", vector)):
        run = measured_run(path, label="y", measures="variation")
        bare = min(cpu_seconds(product)[0] for _ in range(9)) * run.pairs["shell"] / (2048 * 4096)
        print(
            f"{rows:,} × 384, {title}: whole run {share_of(run.whole, before)}; counting {run.kernels:.1f} s = "
            f"{run.kernels / bare:.2f}× a bare product, and {run.with_reading / bare:.2f}× with its reading"
        )


def long(rows, scratch, release):
    path = write_parquet(scratch / "long.parquet", rows)
    before = release and release_seconds(release, path, PAPERS["measures"])
    run = measured_run(path, label="y", **PAPERS)
    print(
        f"{rows:,} × 5: whole run {share_of(run.whole, before)}; counting {run.kernels:.1f} s, "
        f"and {run.with_reading:.1f} s with its reading"
    )


def wide_20k(data, scratch, release):
    embeddings(20_000, scratch, release)


def wide_100k(data, scratch, release):
    embeddings(100_000, scratch, release)


def long_2m(data, scratch, release):
    long(2_000_000, scratch, release)


def long_6m(data, scratch, release):
    long(6_000_000, scratch, release)


if __name__ == "__main__":
    with dask.config.set(num_workers=1):
        dc.analyze(*wavy(60_000), **PAPERS)
        with threadpool_limits(1):
            run_parts(__doc__, [exact, uneven, narrow, wide, sampled, small, wide_20k, wide_100k, long_2m, long_6m])
