"""Whole runs from Parquet on local worker processes: time, memory, resuming and `plan`."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from common import COMMAND, measure, run_parts, write_parquet

import daskcomplexity as dc

FIELDS = ("mri", "mri_error", "hardness", "region", "variation", "cohesiveness", "neighbors", "rivals")


def one_run(table, store, workers, memory, options):
    """What the command line does, in a process of its own, printing the run's inner timings."""
    from daskcomplexity.analysis import pipeline
    from daskcomplexity.clusters.launch import cluster
    from daskcomplexity.clusters.spec import ClusterSpec
    from daskcomplexity.engine.executor import Executor
    from daskcomplexity.ingest.selection import select
    from daskcomplexity.pipeline.running import carry_out
    from daskcomplexity.settings import split_options

    settings, reading = split_options({"label": "y", **json.loads(options)})
    with cluster(ClusterSpec(workers=int(workers), memory_limit=memory)) as connect:
        executor = Executor(connect)
        addresses = set(executor.client.nthreads())
        carry_out(pipeline, executor, settings, select(table, None, reading), store, False)
        lost = len(addresses - set(executor.client.nthreads()))
        counters = executor.client.run(lambda: psutil.Process().io_counters()).values()
    moved = {"read": sum(own.read_chars for own in counters), "written": sum(own.write_chars for own in counters)}
    print("RESULT", json.dumps({"stages": executor.seconds, "costs": executor.costs, "workers_lost": lost, **moved}))


def inner_figures(run):
    return json.loads(run.output.partition("RESULT ")[2].splitlines()[0])


def size_of(folder):
    sizes = 0
    for path in Path(folder).rglob("*"):
        try:
            sizes += path.stat().st_size if path.is_file() else 0
        except OSError:
            continue
    return sizes


def timed(table, store, workers=2, memory="2GB", stop_after=None, **options):
    disk, over = [0], threading.Event()

    def watch_disk():
        while not over.wait(5):
            try:
                disk.append(size_of(store))
            except OSError:
                continue

    threading.Thread(target=watch_disk, daemon=True).start()
    run = measure([sys.executable, __file__, "--one", table, store, workers, memory, json.dumps(options)], stop_after)
    over.set()
    if stop_after:
        return run
    assert run.code == 0, run.output
    inner, rows = inner_figures(run), pq.read_metadata(table).num_rows
    total = {
        key: sum(cost[key] for cost in inner["costs"].values())
        for key in ("seconds", "reading_seconds", "bytes_read", "pairs")
    }
    print(
        f"{rows:,} rows, {workers} worker(s): {run.seconds:.1f} s; peak {run.peak_total / 1e6:,.0f} MB in all, "
        f"{run.peak_child / 1e6:,.0f} MB a worker; workers lost {inner['workers_lost']}; disk "
        f"{max(disk) / 1e9:.2f} GB at "
        f"most, {size_of(store) / 1e9:.2f} GB at the end\n    outside counting "
        f"{1 - inner['stages']['count'] / run.seconds:.0%}; "
        f"reading pages {total['reading_seconds'] / total['seconds']:.1%} of counting, "
        f"{total['bytes_read'] / rows:,.0f} bytes "
        f"and {total['pairs'] / rows:,.0f} pairs a row\n    stages:",
        {stage: round(seconds, 1) for stage, seconds in inner["stages"].items()},
    )
    return run


def planned(table, *flags):
    plan = measure([*COMMAND, "plan", table, "--label", "y", "--json", *flags])
    plan = json.loads(plan.output[plan.output.index("{") :])
    print(
        f"    plan: {plan['core_hours'] * 3600 / 2:.0f} s on two cores, "
        f"{plan['memory_per_worker'] / 1e6:,.0f} MB a worker, "
        f"{plan['disk_bytes'] / 1e9:.2f} GB of disk"
    )


def tenfold(data, scratch):
    runs = []
    for rows in (600_000, 6_000_000):
        runs.append(timed(write_parquet(scratch / "table.parquet", rows), scratch / f"{rows}.zarr"))
        planned(scratch / "table.parquet")
    print(
        f"{runs[1].seconds / runs[0].seconds:.1f}× the time, {runs[1].peak_total / runs[0].peak_total:.2f}× the memory"
    )


def killed(data, scratch):
    table = write_parquet(scratch / "table.parquet", 1_500_000)
    whole = timed(table, scratch / "whole.zarr")
    assert timed(table, scratch / "killed.zarr", stop_after=0.7 * whole.seconds).code is None
    rerun = timed(table, scratch / "killed.zarr")
    first, second = dc.open_result(scratch / "whole.zarr"), dc.open_result(scratch / "killed.zarr")
    same = all((getattr(first, field) == getattr(second, field)).all().compute() for field in FIELDS)
    print(f"the rerun took {rerun.seconds / whole.seconds:.0%} of a full run; identical: {same}")
    first.report(scratch / "report.html")
    print(f"its report is {(scratch / 'report.html').stat().st_size / 1e6:.2f} MB")


def workers(data, scratch):
    table = write_parquet(scratch / "table.parquet", 3_000_000)
    one, two = (timed(table, scratch / f"{count}.zarr", count) for count in (1, 2))
    print(f"two workers are {one.seconds / two.seconds:.2f}× as fast as one")
    # Cores that share caches, a disk and the client's work cannot double anything. This shows what they can do.
    with ThreadPoolExecutor(2) as pool:
        both = max(run.seconds for run in pool.map(lambda name: timed(table, scratch / f"{name}.zarr", 1), "ab"))
    print(f"two separate one-worker runs at once do {2 * one.seconds / both:.2f}× the work of one")


def larger_than_memory(data, scratch):
    table = write_parquet(scratch / "table.parquet", 2_000_000, 200)
    timed(table, scratch / "run.zarr", memory="750MB", measures="mrca")
    planned(table, "--measures", "mrca")


def project_a_billion(rows, tenth, whole):
    """Each tenfold in rows is taken to add as much to a row's cost as the last one did."""

    def per_row(run, count):
        inner = inner_figures(run)
        return np.array([2 * sum(inner["stages"].values()), inner["read"], inner["written"]]) / count

    small, large = per_row(tenth, rows // 10), per_row(whole, rows)
    seconds, read, written = 10**9 * (large + np.maximum(large - small, 0) * np.log10(10**9 / rows))
    for count, (spent, *moved) in ((rows // 10, small), (rows, large)):
        print(f"a row of {count:,}: {1e6 * spent:.1f} core-µs, {moved[0]:,.0f} bytes read, {moved[1]:,.0f} written")
    print(
        f"10⁹, projected: {seconds / 3600:.1f} core-hours, {read / 1e12:.1f} TB read, {written / 1e12:.1f} TB written"
    )
    for cores in (100, 1000):
        print(f"{cores:,} cores: {seconds / cores / 60:.1f} min at {(read + written) * cores / seconds / 1e9:.0f} GB/s")


def thirty_million(data, scratch):
    rows = 30_000_000
    tenth = timed(write_parquet(scratch / "table.parquet", rows // 10), scratch / "tenth.zarr")
    project_a_billion(rows, tenth, timed(write_parquet(scratch / "table.parquet", rows), scratch / "run.zarr"))
    result, table = dc.open_result(scratch / "run.zarr"), pq.read_table(scratch / "table.parquet")
    chosen = np.sort(np.random.default_rng(0).choice(rows, 500, replace=False))
    X, y = np.column_stack([table[f"c{k}"] for k in range(5)]), table["y"].to_numpy()
    X -= X.mean(axis=0)
    # With all five components, any whitening gives the probe space's distances.
    X = X @ np.linalg.cholesky(np.linalg.inv(X.T @ X / (rows - 1))) / (result.radii[0] * (1 + 1e-5))
    from peers import numba_loop

    counts = numba_loop(X, y, 30)(chosen).cumsum(axis=2)
    weights = 1 - np.arange(30) / 30
    error = result.mri[chosen].compute() - counts[:, 1] / counts.sum(axis=1) @ weights / weights.sum()
    inside = np.mean(np.abs(error) <= 2 * result.mri_error[chosen].compute() + 1e-9)
    print(f"MRI against brute force on 500 rows: {np.sqrt(np.mean(error**2)):.4f} rms, {inside:.1%} within two errors")
    print({space: own["reference_share"] for space, own in result.summary["sampling"].items()})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        one_run(*sys.argv[2:])
    else:
        run_parts(__doc__, [tenfold, killed, workers, larger_than_memory, thirty_million])
