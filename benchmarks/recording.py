"""Record a run as a graph: Dask's tasks from its task stream, and the client's own work between its waits."""

import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from unittest.mock import patch

from distributed import Client, get_task_stream
from distributed.client import futures_of
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.worker import thread_state

from daskcomplexity.engine.executor import Executor
from daskcomplexity.storage.files import Files, joined_ranges


@dataclass
class Node:
    name: str
    on_client: bool
    seconds: float = 0
    requests: int = 0
    round_trips: int = 0
    """Requests that are made together count once."""
    after: set = field(default_factory=set)
    priority: tuple = ()


def _side_by_side(requests):
    return len(requests), min(len(requests), 1)


# The requests and the round trips behind each call. Removing a folder lists it first.
REQUESTS = {
    **dict.fromkeys(("read", "write", "names", "_kind", "keys_below"), lambda *_: (1, 1)),
    **dict.fromkeys(("remove", "remove_all"), lambda *_: (2, 2)),
    **dict.fromkeys(("read_all", "read_ranges", "write_all"), _side_by_side),
    "read_into": lambda ranges: _side_by_side(joined_ranges(ranges)),
}


def counting_requests(node_now):
    """Patches that add each request to the store to the node that made it."""
    inside = threading.local()

    def counted(name, call):
        def wrapper(files, *arguments):
            if getattr(inside, "call", False):
                return call(files, *arguments)
            node, (requests, trips) = node_now(), REQUESTS[name](*arguments[:1])
            node.requests, node.round_trips, inside.call = node.requests + requests, node.round_trips + trips, True
            try:
                return call(files, *arguments)
            finally:
                inside.call = False

        return wrapper

    return [patch.object(Files, name, counted(name, getattr(Files, name))) for name in REQUESTS]


def _count_on_worker(dask_worker):
    dask_worker.nodes = defaultdict(lambda: Node("", False))
    dask_worker.patches = counting_requests(lambda: dask_worker.nodes[getattr(thread_state, "key", None)])
    for patcher in dask_worker.patches:
        patcher.start()


class _Edges(SchedulerPlugin):
    name = "edges"

    def __init__(self):
        self.tasks = {}

    async def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *_, **__):
        if finish == "processing":
            task = self.scheduler.tasks[key]
            self.tasks[key] = task.prefix.name, {other.key for other in task.dependencies}, task.priority


class _ClientWork:
    """Each of the client's threads is a chain of nodes. A new node begins after the thread submits or waits."""

    def __init__(self):
        self.nodes, self.local, self.submitted, self.shared = {}, threading.local(), [], {}

    def now(self):
        return self.nodes[self.local.key] if hasattr(self.local, "key") else Node("", True)

    def cut(self, after=()):
        """End this thread's current node and start the next. Returns the key of the one that ended."""
        ended, clock, key = getattr(self.local, "key", None), time.thread_time(), object()
        if ended is not None:
            self.nodes[ended].seconds = clock - self.local.clock
        self.nodes[key] = Node("client", True, after={*after, ended} - {None})
        self.local.key, self.local.clock = key, clock
        return ended

    def patches(self):
        submit, gather, fork, share = Client._graph_to_futures, Client.gather, Executor.side_by_side, Executor.shared

        def submitting(*arguments, **options):
            futures = submit(*arguments, **options)
            self.submitted.append((self.cut(), list(futures)))
            return futures

        def gathering(client, futures, *arguments, **options):
            values = gather(client, futures, *arguments, **options)
            self.cut(future.key for future in futures_of(futures))
            return values

        def forking(executor, *branches):
            parent, ends = self.cut(), []

            def follow(branch):
                self.cut([parent])
                value = branch()
                ends.append(self.cut())
                return value

            values = fork(executor, *(partial(follow, branch) for branch in branches))
            self.cut(ends)
            return values

        def sharing(executor, need, run):
            value = share(executor, need, run)
            self.cut([self.shared.setdefault(need, self.cut())])
            return value

        return [
            patch.object(Client, "_graph_to_futures", submitting),
            patch.object(Client, "gather", gathering),
            patch.object(Executor, "side_by_side", forking),
            patch.object(Executor, "shared", sharing),
            *counting_requests(self.now),
        ]


@contextmanager
def recorded(client):
    """Yields a dict that is filled, on leaving, with a Node for each task and each stretch of the client's work."""
    work = _ClientWork()
    client.register_plugin(_Edges())
    client.run(_count_on_worker)
    with ExitStack() as stack:
        stream = stack.enter_context(get_task_stream(client))
        for patcher in work.patches():
            stack.enter_context(patcher)
        work.cut()
        yield work.nodes
        work.cut()
    counted = {}
    for worker_nodes in client.run(lambda dask_worker: dict(dask_worker.nodes)).values():
        counted |= worker_nodes
    for key, (name, after, priority) in client.cluster.scheduler.plugins["edges"].tasks.items():
        node = work.nodes[key] = counted.get(key, Node("", False))
        node.name, node.after, node.priority = name, set(after), priority
    for task in stream.data:
        spans = [span["stop"] - span["start"] for span in task["startstops"] if span["action"] == "compute"]
        work.nodes.get(task["key"], Node("", False)).seconds += sum(spans)
    handed = set()
    for segment, keys in work.submitted:
        while keys:
            if (key := keys.pop()) in work.nodes and key not in handed:
                handed.add(key)
                keys += work.nodes[key].after
                work.nodes[key].after.add(segment)
