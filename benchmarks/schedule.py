"""How well a run could keep a large cluster busy: its measured tasks, replayed on simulated workers."""

import heapq
import os
from collections import Counter, defaultdict
from itertools import count

from common import PAPERS, run_parts, write_parquet
from distributed import Client, LocalCluster
from recording import recorded

import daskcomplexity as dc

SECONDS_PER_REQUEST = 0.030
# Dask's overhead for each task, on its worker and on the scheduler. The scheduler shares the client's one core.
SECONDS_TO_START, SECONDS_TO_SCHEDULE = 0.004, 0.001


def measured(rows, scratch):
    table = write_parquet(scratch / "table.parquet", rows)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    workers = int(os.environ.get("WORKERS", 2))
    with LocalCluster(n_workers=workers, threads_per_worker=1, **loopback) as cluster, Client(cluster) as client:
        for _ in range(2):  # Imports and compiled code are loaded once in a worker's life.
            dc.analyze(write_parquet(scratch / "warm.parquet", 300_000), label="y", **PAPERS)
        with recorded(client) as nodes:
            dc.analyze(table, label="y", output=scratch / "run.zarr", **PAPERS)
    return nodes


def replay(nodes, workers, waits):
    """Seconds from start to end, and each node's end. A free worker takes the ready task that Dask ranked first."""
    dependents, missing, order = defaultdict(list), {}, count()
    for key, node in nodes.items():
        missing[key] = len(known := node.after & nodes.keys())
        for earlier in known:
            dependents[earlier].append(key)
    ready, running, ends, now, client_free, free = [], [], {}, 0.0, 0.0, workers

    def release(key):
        nonlocal client_free
        node = nodes[key]
        if not node.on_client:
            return heapq.heappush(ready, (node.priority, next(order), key))
        # The client's threads share one core, but wait for the storage concurrently.
        handed = sum(not nodes[dependent].on_client for dependent in dependents[key])
        client_free = max(client_free, now) + node.seconds + SECONDS_TO_SCHEDULE * handed
        heapq.heappush(running, (client_free + SECONDS_PER_REQUEST * waits(node), next(order), key))

    for key in [key for key in nodes if not missing[key]]:
        release(key)
    while running or ready:
        while free and ready:
            key, free = heapq.heappop(ready)[2], free - 1
            took = SECONDS_TO_START + nodes[key].seconds + SECONDS_PER_REQUEST * waits(nodes[key])
            heapq.heappush(running, (now + took, next(order), key))
        now, _, key = heapq.heappop(running)
        ends[key] = now
        if not nodes[key].on_client:
            free += 1
        for dependent in dependents[key]:
            missing[dependent] -= 1
            if not missing[dependent]:
                release(dependent)
    assert len(ends) == len(nodes)
    return now, ends


def longest_chain(nodes, ends):
    """The seconds that each step adds to the chain of dependencies that ends last."""
    key, chain = max(ends, key=ends.get), Counter()
    while key is not None:
        earlier = max(nodes[key].after & ends.keys(), key=ends.get, default=None)
        chain[nodes[key].name] += ends[key] - ends.get(earlier, 0)
        key = earlier
    return ", ".join(f"{name} {seconds:.1f}" for name, seconds in chain.most_common(14))


def describe(nodes):
    tasks = [node for node in nodes.values() if not node.on_client]
    work, longest, totals = sum(node.seconds for node in tasks), {}, Counter()
    for node in tasks:
        longest[node.name] = max(longest.get(node.name, 0), node.seconds)
        totals[node.name] += node.seconds
    print(f"{len(tasks):,} tasks, {work:.0f} s of work, {sum(node.requests for node in nodes.values()):,} requests")
    print("seconds by step:", ", ".join(f"{name} {seconds:.1f}" for name, seconds in totals.most_common(14)))
    shares = (f"{name} 1/{work / longest[name]:.0f}" for name in sorted(longest, key=longest.get, reverse=True)[:6])
    print("the longest tasks, as shares of the work:", ", ".join(shares))


def million(data, scratch):
    describe(measured(1_000_000, scratch))


def simulation(data, scratch):
    describe(nodes := measured(int(os.environ.get("ROWS", 6_000_000)), scratch))
    for title, waits in (
        ("30 ms for each request, one after another", lambda node: node.requests),
        ("30 ms for each request, concurrent where the code allows", lambda node: node.round_trips),
    ):
        alone = replay(nodes, 1, waits)[0]
        print(f"{title}: 1 simulated worker {alone:.0f} s")
        for workers in (16, 64, 256):
            seconds, ends = replay(nodes, workers, waits)
            print(
                f"    {workers}: {seconds:.1f} s, 1/{alone / seconds:.1f}. Longest chain: {longest_chain(nodes, ends)}"
            )


if __name__ == "__main__":
    run_parts(__doc__, [million, simulation])
