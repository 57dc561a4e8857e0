import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def client():
    """Two real worker processes. It is not the default client, so other runs stay on local threads."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", **loopback) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture(autouse=True)
def no_scheduler_is_left_chosen():
    """Dask's choice is global, so one that outlives its client would break the caller's next `compute`."""
    yield
    assert dask.config.get("scheduler", None) is None
