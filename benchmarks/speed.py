"""Counting and whole runs against the fastest peer, in CPU time on one thread."""

import time
from functools import partial

import dask
import numpy as np
import peers
from common import run_parts, wavy
from threadpoolctl import threadpool_limits

import daskcomplexity as dc
from daskcomplexity.analysis import pipeline
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.run import Run
from daskcomplexity.ingest.selection import select
from daskcomplexity.pipeline.running import carry_out
from daskcomplexity.settings import split_options
from daskcomplexity.spaces.space import load_space
from daskcomplexity.spaces.survey import join_rows
from daskcomplexity.storage.table import load_table, read_rows


def cpu_seconds(function):
    began = time.process_time()
    value = function()
    return time.process_time() - began, value


def peer_times(result, space, counted):
    """Microseconds a row for each peer's counting, on the same coordinates. Building its index is not charged."""
    store = result._store
    rows = join_rows([read_rows(store, chunk) for chunk in load_table(store).chunks])
    points, (numeric, mismatch) = space.points(Run(store, store, result.settings, None), rows), space.metric
    levels = [np.sqrt(mismatch / 2) * (codes == code) for codes in points.T[numeric:] for code in np.unique(codes)]
    points = np.column_stack([points[:, :numeric], *levels]).astype(np.float32)
    queries = np.random.default_rng(0).choice(len(points), min(512, 10**8 // len(points)), replace=False)
    times = {}
    for peer in peers.ALL:
        count = peer(points, rows.label, space.shells)
        count(queries[:2])
        chosen = queries if cpu_seconds(partial(count, queries[:4]))[0] * len(queries) / 4 < 3 else queries[:128]
        seconds, counts = min((cpu_seconds(partial(count, chosen)) for _ in range(2)), key=lambda pair: pair[0])
        ours = result.neighbors[chosen].sum().compute() / len(chosen) if counted else len(points) - 1
        assert abs(counts.sum() / len(chosen) - 1 - ours) < 0.02 * ours, f"{peer.__name__} counted other pairs"
        times[peer.__name__] = 1e6 * seconds / len(chosen)
    return times


def race(title, data, y=None, **options):
    settings, reading = split_options({"method": "exact", "measures": "mrca", **options})
    executor = Executor(lambda: None)
    whole, result = cpu_seconds(lambda: carry_out(pipeline, executor, settings, select(data, y, reading), None, False))
    ((name, cost),), rows = executor.costs.items(), result.summary["rows"]
    times = peer_times(result, load_space(result._store, name), name == "probe")
    best, counting = min(times.values()), 1e6 * cost["kernel_seconds"] / rows
    print(
        f"{title}: counting {counting:.1f} µs a row = {best / counting:.0f}× the peer; whole run {whole:.1f} s = "
        f"{best * rows / 1e6 / whole:.1f}×; {cost['pairs'] / rows:,.0f} pairs a row\n    peers: "
        + ", ".join(f"{peer} {micros:,.0f}" for peer, micros in times.items())
    )


def exact(data, scratch):
    for kind in ("normal", "skewed", "heavy-tailed", "sorted"):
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
    executor, (settings, reading) = Executor(lambda: None), split_options({})
    ours = min(cpu_seconds(lambda: dc.analyze(X, y))[0] for _ in range(3))
    theirs = min(cpu_seconds(lambda: MFE(groups=["concept"]).fit(X, y).extract())[0] for _ in range(3))
    carry_out(pipeline, executor, settings, select(X, y, reading), None, False)
    print(
        f"1,000 rows: {ours:.2f} s, pymfe {theirs:.2f} s; ours:", {k: round(v, 3) for k, v in executor.seconds.items()}
    )


if __name__ == "__main__":
    with dask.config.set(num_workers=1):
        dc.analyze(*wavy(9000), method="sampled")
        with threadpool_limits(1):
            run_parts(__doc__, [exact, narrow, wide, sampled, small])
