"""A client, a scheduler, three workers and SeaweedFS's S3, each on a host of its own.

DASKCOMPLEXITY_HOSTS_SCALE, a number up to 1, makes the tables smaller and the kills fewer.
"""

import os
import time
from collections import Counter

import pytest
from deploy.hosts import WORKERS, hosts_in
from helpers import wait_for

pytestmark = pytest.mark.deploy
SCALE = float(os.environ.get("DASKCOMPLEXITY_HOSTS_SCALE", 1))


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with hosts_in(tmp_path_factory.mktemp("hosts")) as running:
        yield running


@pytest.fixture(scope="module")
def medium(hosts):
    """The bits of a local run."""
    hosts.call("write_table", "medium", int(300_000 * SCALE))
    return hosts.call("run", "medium", "medium", True)


def markers(hosts, output):
    return [name for name in hosts.traffic()["markers"] if f"/{output}.zarr/" in name]


def after_more_tasks(hosts, output, client, count):
    wanted = len(markers(hosts, output)) + count
    wait_for(lambda: time.sleep(0.2) or len(markers(hosts, output)) >= wanted or client.poll() is not None, 1800)
    assert client.poll() is None, (hosts.folder / "client.log").read_text()[-6000:]


def test_the_readmes_first_example_needs_no_shared_disk(hosts):
    assert hosts.call("first_use_with_no_output") == [3, 569, 0]


def test_a_whole_job_from_s3_to_s3_has_the_bits_of_a_local_run(hosts):
    hosts.call("write_table", "large", int(1_000_000 * SCALE))
    hosts.call("write_table", "new", int(20_000 * SCALE), 1)
    assert hosts.call("whole_job", False) == hosts.call("whole_job", True)
    assert all("Registered to" in (hosts.folder / f"{host}.log").read_text() for host in WORKERS)


def test_the_same_call_resumes_after_the_scheduler_is_killed(hosts, medium):
    client = hosts.begin("run", "medium", "resumed")
    after_more_tasks(hosts, "resumed", client, 50)
    hosts.kill("scheduler")
    assert client.wait(300) == 1 and "run the same command again to resume" in (hosts.folder / "client.log").read_text()
    for host in WORKERS:
        hosts.kill(host)
    hosts.start_scheduler()
    for host in WORKERS:
        hosts.start_worker(host)
    before = len(markers(hosts, "resumed"))
    assert hosts.call("run", "medium", "resumed") == medium
    written = Counter(markers(hosts, "resumed"))
    assert len(written) > before and max(written.values()) == 1


def test_a_small_run_killed_at_any_stage(hosts, capsys):
    hosts.call("write_table", "small", 2000)
    expected = hosts.call("run", "small", "small", True)
    stages, found = hosts.call("kill_again_and_again", int(100 * SCALE))
    with capsys.disabled():
        print(f"\n{sum(stages.values())} kills in {len(found)} runs, by the latest stage that had begun: {stages}")
    assert found == [expected] * len(found) and len(stages) > 3


def cost_of(hosts, table, output):
    before, seconds = hosts.traffic(), hosts.call("seconds_of_run", table, output)
    time.sleep(1)
    return [hosts.traffic()[name] - before[name] for name in ("requests", "bytes_read")], seconds


def test_traffic_for_each_row_grows_by_at_most_half(hosts, capsys):
    per_row = []
    for rows in (int(300_000 * SCALE), int(3_000_000 * SCALE)):
        hosts.call("write_table", f"rows-{rows}", rows)
        (requests, read), _ = cost_of(hosts, f"rows-{rows}", f"rows-{rows}")
        per_row.append((requests / rows, read / rows))
        with capsys.disabled():
            print(f"\n{rows:,} rows: {requests:,} requests, and {read / rows:,.0f} bytes read for each row")
    assert all(large <= 1.5 * small for small, large in zip(*per_row))


def test_slow_requests_change_only_the_time(hosts, medium, capsys):
    seconds = {}
    for delay in (0.02, 0):
        hosts.delay_requests(delay)
        seconds[delay] = cost_of(hosts, "medium", f"delayed-{delay}")[1]
        assert hosts.call("run", "medium", f"delayed-{delay}") == medium
    with capsys.disabled():
        print(f"\nSeconds on the clock, by the seconds added to each request: {seconds}")


def test_a_worker_killed_another_cut_off_and_s3_restarted(hosts, medium):
    """It comes last, because SeaweedFS can keep a core busy after a restart."""
    client = hosts.begin("run", "medium", "faults")
    after_more_tasks(hosts, "faults", client, 15)
    hosts.kill("w1")
    after_more_tasks(hosts, "faults", client, 10)
    hosts.connect("w2", up=False)
    time.sleep(20)
    assert client.poll() is None
    hosts.processes["s3"].terminate()
    hosts.processes["s3"].wait(120)
    hosts.start_s3()
    time.sleep(40)
    hosts.connect("w2", up=True)
    assert hosts.answer(client) == medium
