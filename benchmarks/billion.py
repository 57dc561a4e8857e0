"""Build every step's tasks for a billion rows × 5, and hand them to a scheduler that has no workers.

The real stage code runs on the client. Each step's outcomes are made up, in the shape that its tasks would return, with
rows spread evenly over all buckets: the worst case for the shuffle's bookkeeping.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import psutil
from common import wavy
from distributed import Client

import daskcomplexity as dc
from daskcomplexity.engine import executor as executor
from daskcomplexity.engine import shuffle
from daskcomplexity.engine.run import Run
from daskcomplexity.pipeline import measures, regions
from daskcomplexity.search import count, index, ladder
from daskcomplexity.storage.layout import Layout
from daskcomplexity.storage.store import Store

ROWS = 10**9


def piece(route, rows, level=0, first=0):
    span = route.spans[level]
    last = min(first + (route.spans[level - 1] if level else route.destinations), route.destinations)
    buckets = list(range(first // span, -(-last // span)))
    return [buckets, [1000 + k for k in buckets], [max(1, rows // len(buckets))] * len(buckets)]


class Rehearsal(executor.Executor):
    def __init__(self, client, scheduler):
        super().__init__(lambda: client)
        self.scheduler_process, self.tasks, self.peaks, self.began = scheduler, 0, [0, 0], time.perf_counter()

    def submit(self, step, send, tasks):
        began, futures = time.perf_counter(), send()
        while (held := self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))) < tasks:
            time.sleep(0.05)
        memory = [process.memory_info().rss for process in (psutil.Process(), self.scheduler_process)]
        self.tasks, self.peaks = self.tasks + held, list(map(max, self.peaks, memory))
        print(
            f"{step}: {held:,} tasks, submitted in {time.perf_counter() - began:.1f} s; MB "
            f"{[m // 10**6 for m in memory]}"
        )
        self.client.cancel(futures)
        while self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
            time.sleep(0.05)

    def step(self, store, step, function, arguments):
        calls = [
            (partial(executor._marked, function, executor.Task(store, f"{step}/{k}")), *own)
            for k, own in enumerate(arguments)
        ]
        self.submit(step, lambda: executor.send_to(self.client, calls, step), len(calls))
        if function is index._scatter:
            return [piece(own[4], 2 * Layout().most_rows) for own in arguments]
        if function is count._count_block:
            return [
                {"piece": piece(own[5], own[3].rows), "shells": [0], "references": 0, "cost": {}} for own in arguments
            ]
        if function is shuffle._relay:
            route, _, level = arguments[0]
            firsts = [bucket * route.spans[level - 1] for bucket in self.buckets]
            return [piece(route, own[1].rows, level, first) for own, first in zip(arguments, firsts)]
        return [None] * len(arguments)

    def once(self, store, step, function):
        return None


def rehearse(client, scheduler, folder):
    small = dc.analyze(*wavy(2000), output=folder)
    # The same store, described as a billion rows, under a new name so that nothing cached is used.
    store = Store(small._store.url, "billion")
    header = {**small._header, "run": store.run}
    small._store.write_attributes("", {"daskcomplexity": header})
    store.write_attributes("table", {**store.attributes("table"), "rows": ROWS, "class_rows": [ROWS // 2] * 2})
    for name in ("probe", "shell"):
        geometry = f"spaces/{name}/geometry"
        store.write_attributes(geometry, {**store.attributes(geometry), "rates": ladder.full_ladder(ROWS, "auto")})

    run, stand_in, loads = Run(store, store, small.settings, Layout()), Rehearsal(client, scheduler), shuffle._loads
    relay = SimpleNamespace(buckets=[], next=0)

    def noting_buckets(segments, most_rows):
        found = loads(segments, most_rows)
        relay.buckets += [relay.next] * len(found)
        relay.next += 1
        stand_in.buckets = relay.buckets
        return found

    def noting_levels(pieces, buckets, by_bucket=shuffle._by_bucket):
        relay.buckets, relay.next = [], 0
        return by_bucket(pieces, buckets)

    shuffle._loads, shuffle._by_bucket = noting_buckets, noting_levels
    indexes = {name: index.build_index(stand_in, run, name) for name in run.spaces}
    measures.write_measures(
        stand_in, run, {name: count.count_space(stand_in, run, name, own) for name, own in indexes.items()}
    )

    chunks = [{"task": f"measures/{k}", "rows": 2**17, "edges": [0, 1, 2, 3]} for k in range(-(-ROWS // 2**17))]
    for step in ("ingest.source", "ingest.chunks", "regions.rank", "regions.assign"):
        stand_in.step(store, step, regions._assign, [(run, *job, np.zeros((3, 30))) for job in enumerate(chunks)])
    k_means_iteration(stand_in, regions.profile_array(run, chunks))
    print(
        f"{stand_in.tasks:,} tasks in {time.perf_counter() - stand_in.began:.0f} s, with one "
        "k-means iteration; at most "
        f"{stand_in.peaks[0] / 1e6:,.0f} MB on the client and {stand_in.peaks[1] / 1e6:,.0f} MB on the scheduler"
    )


def k_means_iteration(stand_in, profiles):
    from dask_ml.cluster import k_means

    def submitted(centres):
        stand_in.submit("regions.kmeans", lambda: stand_in.client.compute([centres]), profiles.npartitions)
        return (np.zeros(centres.shape, np.float32),)

    k_means.compute = submitted
    k_means.k_means(profiles, 3, init=np.zeros((3, 30)), max_iter=1)


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        flags = [
            "--host",
            "127.0.0.1",
            "--port",
            "0",
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            f"{scratch}/s.json",
        ]
        scheduler = psutil.Popen(
            [sys.executable, "-m", "distributed.cli.dask_scheduler", *flags], stderr=subprocess.DEVNULL
        )
        try:
            with Client(scheduler_file=f"{scratch}/s.json", set_as_default=False) as client:
                rehearse(client, scheduler, f"{scratch}/run.zarr")
        finally:
            scheduler.terminate()
