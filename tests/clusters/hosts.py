"""Workers on loopback that stand for other hosts: each can be made blind to a folder, outdated or small."""

from contextlib import contextmanager

from distributed import Client, LocalCluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}

# What a worker reads and writes below the folder goes to a folder of its own, as on another host's disk.
_PRIVATE_DISK = """
from unittest.mock import patch
from daskcomplexity.storage.files import Files
real = Files.__init__
patch.object(Files, "__init__", lambda files, url: real(files, url.replace({folder!r}, {private!r}, 1))).start()
"""


@contextmanager
def cluster_of_two():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def patched(client, code, workers=None):
    client.run(exec, f"from unittest.mock import patch\n{code}", {}, workers=workers)
    try:
        yield
    finally:
        client.run(exec, "from unittest.mock import patch; patch.stopall()", {})


def with_own_disks(client, folder, private, workers=None):
    return patched(client, _PRIVATE_DISK.format(folder=str(folder), private=str(private)), workers)


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)
