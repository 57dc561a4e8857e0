"""Whole runs of the command on Parquet, with local worker processes: CPU, memory, disk, resuming and `plan`."""

import json
import os
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from common import COMMAND, measure, run_parts, wavy, write_parquet, write_wide
from datasets import write_flights

import daskcomplexity as dc

RELEASE_PAPERS = ("--measures", "mrca", "variation", "--space", "pca")
PAPERS = (*RELEASE_PAPERS, "--class-weight", "none", "--scaling", "plain")
FIELDS = ("mri", "mri_error", "hardness", "region", "variation", "cohesiveness", "neighbors", "rivals")
IMPORTS = "import dask.dataframe, distributed, numba, zarr, sklearn.ensemble"
# Runs the command, and prints the seconds of each stage's tasks. Wall time cannot give those, because stages overlap.
WITH_STAGES = """
import collections, json, sys
from daskcomplexity.cli import main
from daskcomplexity.engine.executor import Executor
made, init, stages = [], Executor.__init__, collections.Counter()
Executor.__init__ = lambda self, *rest, **options: made.append(self) or init(self, *rest, **options)
code = main(sys.argv[1:])
for executor in made:
    for step, seconds in executor.seconds.items():
        stages[step.partition(".")[0]] += seconds
print("stages:", json.dumps(stages))
sys.exit(code)
"""


def size_of(folder):
    total = 0
    for path in Path(folder).rglob("*"):
        with suppress(OSError):
            total += path.stat().st_size if path.is_file() else 0
    return total


def timed(title, table, store, *flags, workers=2, stop_after=None, release=None, program=COMMAND):
    disk, over = [0], threading.Event()

    def watch_disk():
        while not over.wait(5):
            with suppress(OSError):
                disk.append(size_of(store))

    threading.Thread(target=watch_disk, daemon=True).start()
    where = {"cwd": str(release), "env": {**os.environ, "PYTHONPATH": str(release)}} if release else {}
    command = [*program, "analyze", table, "--label=y", f"--output={store}", f"--workers={workers}", *flags]
    run = measure([*command, "--memory-limit=2GB"], stop_after, **where)
    over.set()
    if not stop_after:
        assert run.code == 0, run.output
        print(
            f"{title}, {workers} worker(s): {run.seconds:.0f} s, {run.cpu:.0f} s of CPU; peak "
            f"{run.peak_total / 1e9:.2f} GB in all, {run.peak_child / 1e6:,.0f} MB a worker; disk "
            f"{max(disk) / 1e9:.2f} GB at most, {size_of(store) / 1e9:.2f} GB at the end"
        )
    return run


def identical(first, second):
    first, second = dc.open_result(first), dc.open_result(second)
    return all((getattr(first, field) == getattr(second, field)).all().compute() for field in FIELDS)


def planned(table, run, *flags):
    plan = measure([*COMMAND, "plan", table, "--label=y", "--json", *flags]).output
    plan = json.loads(plan[plan.index("{") :])
    seconds = plan["core_hours"] * 3600
    print(
        f"    plan: {seconds:.0f} s of CPU, {seconds / run.cpu:.2f}× the run's; "
        f"{plan['memory_per_worker'] / 1e6:,.0f} MB a worker, {plan['disk_bytes'] / 1e9:.2f} GB of disk"
    )


def command(data, scratch):
    """A small table, with defaults, against importing the libraries."""
    table = write_parquet(scratch / "table.parquet", 1000)
    analyze, cold = [*COMMAND, "analyze", table, "--label=y"], {**os.environ, "NUMBA_CACHE_DIR": str(scratch / "numba")}
    first = measure(analyze, env=cold)
    imports, warm = (
        min(measure(program, env=cold).cpu for _ in range(3)) for program in ([sys.executable, "-c", IMPORTS], analyze)
    )
    assert first.code == 0, first.output
    print(f"the imports: {imports:.1f} s of CPU; the command {warm:.1f} s, {warm / imports:.1f}×")
    print(f"with nothing compiled: {first.cpu:.1f} s, {first.cpu / imports:.1f}×")


def by_default(title, table, scratch, release):
    run = timed(f"{title}, defaults", table, scratch / "default.zarr")
    planned(table, run)
    if release:
        old = timed(f"{title}, the release", table, scratch / "old.zarr", release=release)
        print(f"    {run.cpu / old.cpu:.2f}× the release's CPU, {run.peak_total / old.peak_total:.2f}× its memory")


def six_million(data, scratch, release):
    by_default("6,000,000 × 5", write_parquet(scratch / "table.parquet", 6_000_000), scratch, release)


def flights(data, scratch, release):
    if data:
        by_default("327,346 flights × 15", write_flights(data, scratch / "table.parquet"), scratch, release)


def wide_mixed(data, scratch, release):
    by_default("1,000,000 × 40, mixed", write_wide(scratch / "table.parquet", 1_000_000, mixed=True), scratch, release)


def thirty_million(data, scratch):
    runs, stages, store = [], [], scratch / "run.zarr"
    for rows in (6_000_000, 30_000_000):
        table = write_parquet(scratch / "table.parquet", rows)
        runs.append(timed(f"{rows:,} × 5", table, store, *PAPERS, program=[sys.executable, "-c", WITH_STAGES]))
        stages.append(json.loads(runs[-1].output.partition("stages:")[2].splitlines()[0]))
        shutil.rmtree(store)
    print(f"{runs[1].cpu / runs[0].cpu:.1f}× the CPU, {runs[1].seconds / runs[0].seconds:.1f}× the time")
    for name, seconds in stages[0].items():
        print(f"    {name}: {seconds:.1f} s and {stages[1][name]:.1f} s, {stages[1][name] / seconds:.1f}×")


def workers(data, scratch):
    table = write_parquet(scratch / "table.parquet", 2_000_000)
    one, two = (timed("2,000,000 × 5", table, scratch / f"{count}.zarr", *PAPERS, workers=count) for count in (1, 2))
    print(f"two workers are {one.seconds / two.seconds:.2f}× as fast as one")


def killed(data, scratch):
    table = write_parquet(scratch / "table.parquet", 1_500_000)
    whole = timed("whole", table, scratch / "whole.zarr")
    assert timed("", table, scratch / "killed.zarr", stop_after=0.7 * whole.seconds).code is None
    rerun = timed("after a kill at 70%", table, scratch / "killed.zarr")
    same = identical(scratch / "whole.zarr", scratch / "killed.zarr")
    print(f"the rerun took {rerun.seconds / whole.seconds:.0%} of a full run; identical: {same}")


def plans(data, scratch):
    """`plan` on a wide table and on text. The other parts cover long tables."""
    X, y = wavy(400_000)
    pd.DataFrame(X).add_prefix("c").assign(y=y).to_csv(scratch / "table.csv", index=False)
    for table in (write_parquet(scratch / "table.parquet", 60_000, 200), scratch / "table.csv"):
        shape = pq.read_metadata(table).num_columns - 1 if table.suffix == ".parquet" else 5
        planned(table, timed(f"{table.name}, {shape} columns", table, scratch / f"{shape}.zarr"))


def larger_than_memory(data, scratch):
    table = write_parquet(scratch / "table.parquet", 2_000_000, 200)
    timed("2,000,000 × 200", table, scratch / "run.zarr", "--measures=mrca", "--space=pca")


if __name__ == "__main__":
    parts = command, six_million, thirty_million, workers, killed, plans, larger_than_memory
    run_parts(__doc__, [*parts, flights, wide_mixed])
