"""On a cluster that others own and use: placement, workers that are unfit, and leaving all as it was found."""

import asyncio
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from clusters.hosts import LOOPBACK, cluster_of_two, patched, tasks_run, with_own_disks
from distributed import Client, Future, LocalCluster
from helpers import analyze, small_blocks, wait_for, wavy, wavy_frame
from imblearn.pipeline import make_pipeline
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeClassifier

import daskcomplexity as dc
from daskcomplexity.engine.choice import active_client
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.k_means import load_k_means
from daskcomplexity.errors import RunError
from daskcomplexity.pipeline import fallback

X, Y = wavy(400, 3)
OUTDATED = "patch('daskcomplexity.__version__', '0.0.1').start()"
ABSENT = "patch.dict('sys.modules', daskcomplexity=None).start()"
SMALL = "patch('daskcomplexity.engine.requirements.WORKER_BYTES', 2 * 10**9).start()"
# Each counting task waits until the file is gone.
HELD = """
import os, time
from daskcomplexity.storage.work import WorkArea
real = WorkArea.mark_done
def held(work, task, outcome):
    while task.startswith("count") and os.path.exists({flag!r}):
        open({flag!r} + "-reached", "w").close()
        time.sleep(0.02)
    real(work, task, outcome)
patch.object(WorkArea, "mark_done", held).start()
"""

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(scope="module")
def client():
    with cluster_of_two() as connected:
        yield connected


@pytest.fixture(scope="module", autouse=True)
def several_chunks():
    with small_blocks(128):
        yield


def variation(*table, **options):
    result = analyze(*(table or (X, Y)), measures="variation", **options)
    return result.variation.compute(scheduler="sync").tolist()


@pytest.fixture(scope="module")
def expected():
    return variation(client=False)


@pytest.fixture
def no_shared_disk(client, tmp_path, tmp_path_factory, monkeypatch):
    """Yields the workers' own disk. The client's temporary folder and `tmp_path` are not on it."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    private = tmp_path_factory.mktemp("private")
    with with_own_disks(client, tmp_path, private), client.as_current():
        yield private


def test_without_a_shared_disk_a_small_table_runs_on_threads(client, no_shared_disk, expected, tmp_path, monkeypatch):
    assert variation() == dc.ComplexityAnalyzer(measures="variation").fit(X, Y).variation_.tolist() == expected
    on_the_cluster = client.persist(dd.from_pandas(wavy_frame(400, 3), 3))
    assert variation(on_the_cluster, label="y") == expected
    with pytest.raises(dc.InputError, match="cannot see .*run.zarr"):
        variation(output=tmp_path / "run.zarr")
    monkeypatch.setattr(fallback, "_MOST_ROWS", 399)
    for table in ((X, Y), (on_the_cluster.drop(columns="y"), on_the_cluster["y"])):
        with pytest.raises(dc.InputError, match="temporary store. Give an `output`"):
            variation(*table)
    assert not list(no_shared_disk.iterdir())


def test_a_store_on_the_clients_disk_is_read_there(no_shared_disk, tmp_path):
    local = analyze(X, Y, output=tmp_path / "run.zarr", client=False)
    result, rows = dc.open_result(tmp_path / "run.zarr"), local.to_dataframe().compute(scheduler="sync")
    pd.testing.assert_frame_equal(result.hardest(3), local.hardest(3))
    pd.testing.assert_frame_equal(result.to_dataframe().compute(), rows)
    np.testing.assert_array_equal(result.mri.compute(), rows["mri"])
    assert len(result.recluster(2).regions) == 2 and result.score(X[:50], Y[:50]).summary["rows"] == 50
    result.export(tmp_path / "parts", parts=True)
    assert pd.read_parquet(tmp_path / "parts")["mri"].tolist() == rows["mri"].tolist()
    assert not list(no_shared_disk.iterdir())


def test_an_export_in_parts_arrives_or_is_not_marked(client, tmp_path):
    result = analyze(X, Y, output=tmp_path / "run.zarr", client=client, measures="variation")
    with with_own_disks(client, tmp_path / "parts", tmp_path / "private"):
        result.export(tmp_path / "parts", parts=True)
    assert sorted(os.listdir(tmp_path / "parts")) == ["_SUCCESS", *(f"part-00000{k}.parquet" for k in range(4))]
    losing = "import os; real = os.replace; patch('os.replace', lambda a, b: 'part-000002' in b or real(a, b)).start()"
    with patched(client, losing), pytest.raises(RunError, match="1 part .* part-000002"):
        result.export(tmp_path / "lossy", parts=True)
    assert not (tmp_path / "lossy/_SUCCESS").exists()


@pytest.mark.parametrize(("fault", "words"), [(OUTDATED, "has 0.0.1"), (ABSENT, "has none"), (SMALL, "of memory")])
def test_an_unfit_worker_is_avoided_and_named(fault, words, client, expected, tmp_path, caplog):
    unfit = min(client.nthreads())
    with patched(client, fault, [unfit]):
        before = tasks_run(client)
        assert variation(output=tmp_path / "run.zarr", client=client) == expected
        ran = tasks_run(client)[unfit] - before[unfit]
    # A small worker may still take the input's fingerprint.
    assert ran <= (fault == SMALL) and f"Worker {unfit} gets no tasks" in caplog.text and words in caplog.text


def hold_a_run(client, pool, tmp_path, run):
    (tmp_path / "hold").touch()
    running = pool.submit(run)
    wait_for(lambda: (tmp_path / "hold-reached").exists() or running.done())
    return running


def test_an_outdated_worker_that_joins_later_is_avoided(client, expected, tmp_path, caplog):
    cluster, earlier = client.cluster, set(client.nthreads())
    with patched(client, HELD.format(flag=str(tmp_path / "hold"))), ThreadPoolExecutor() as pool:
        running = hold_a_run(client, pool, tmp_path, lambda: variation(output=tmp_path / "run.zarr", client=client))
        spec = cluster.new_spec
        cluster.new_spec = {
            **spec,
            "options": {**spec["options"], "preload": f"from unittest.mock import patch\n{OUTDATED}"},
        }
        cluster.scale(3)
        client.wait_for_workers(3)
        (tmp_path / "hold").unlink()
        assert running.result() == expected
    (newcomer,) = set(client.nthreads()) - earlier
    assert f"Worker {newcomer} gets no tasks, because it has 0.0.1" in caplog.text
    cluster.new_spec = spec
    client.retire_workers([newcomer])


def test_annotations_place_every_task(client, expected, tmp_path):
    first, second = sorted(client.nthreads())

    async def equip(dask_worker):
        await dask_worker.set_resources(audit=1)

    client.run(equip, workers=[second])
    name = client.scheduler_info()["workers"][first]["name"]
    for annotations, spared in (({"workers": [name]}, second), ({"resources": {"audit": 1}}, first)):
        # A worker that is not allowed is not judged either.
        with dask.annotate(**annotations), patched(client, OUTDATED, [spared]):
            before = tasks_run(client)
            assert variation(client=client) == expected and tasks_run(client)[spared] == before[spared]

    def priority():
        import distributed

        worker = distributed.get_worker()
        return -worker.state.tasks[worker.get_current_task()].priority[0]

    with dask.annotate(priority=-7):
        assert Executor(lambda: client).run("priority", [(priority,)]) == [-7]


def test_workers_are_left_as_they_were_found(client, tmp_path):
    def state():
        import threadpoolctl

        from daskcomplexity.storage.table import load_table

        pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}
        return pools, load_table.cache_info().currsize

    variation(client=client)
    client.run(exec, "import threadpoolctl; threadpoolctl.threadpool_limits(2, 'blas')", {})
    variation(client=client)
    assert list(client.run(state).values()) == [({2}, 0)] * 2


@pytest.mark.parametrize("on_the_cluster", [False, True])
def test_k_means_runs_on_our_executor_and_switches_no_scheduler(on_the_cluster, client):
    def refuse(*_, **__):
        raise AssertionError("dask-ml computed on the global scheduler")

    points, before = da.from_array(np.array([[0.0], [2], [10], [14]]), 2), sum(tasks_run(client).values())
    with dask.config.set(scheduler=refuse), Executor(lambda: client if on_the_cluster else None).computing("test"):
        centres = load_k_means()(points, 2, init=np.array([[0.0], [9]]), max_iter=1, tol=0)[1]
        assert dask.config.get("scheduler") is refuse
    assert centres.tolist() == [[1], [12]] and (sum(tasks_run(client).values()) > before) == on_the_cluster


def test_client_false_and_the_scheduler_setting_keep_the_work_local(client, expected):
    before = tasks_run(client)
    with client.as_current():
        assert len(analyze(X, Y, measures="variation", client=False).hardest(2)) == 2
        for scheduler in ("threads", "sync"):
            with dask.config.set(scheduler=scheduler):
                assert variation() == expected
    assert tasks_run(client) == before
    with dask.config.set(scheduler=client):
        assert variation() == expected and tasks_run(client) != before


@pytest.mark.parametrize("way", ["cancel", "close"])
def test_cancelling_or_closing_stops_the_run_and_it_resumes(way, client, expected, tmp_path):
    guest, output = Client(client.scheduler.address, set_as_default=False), tmp_path / "run.zarr"
    with patched(client, HELD.format(flag=str(tmp_path / "hold"))), ThreadPoolExecutor() as pool:
        running = hold_a_run(client, pool, tmp_path, lambda: variation(output=output, client=guest))
        guest.close() if way == "close" else guest.cancel([Future(key, guest) for key in list(guest.futures)])
        with pytest.raises(RunError, match="cancelled.*closed.*resume"):
            running.result(30)
        (tmp_path / "hold").unlink()
    guest.close()
    assert variation(output=output, client=client) == expected


def test_the_filter_works_inside_tasks(client):
    model = make_pipeline(dc.ComplexityFilter(), DecisionTreeClassifier(random_state=0))
    alone, found = cross_val_score(model, X, Y, cv=3), []

    def on_the_cluster():
        with client.as_current(), joblib.parallel_config("dask", client=client):
            found.extend(cross_val_score(model, X, Y, cv=3, n_jobs=-1))

    thread = threading.Thread(target=on_the_cluster, daemon=True)
    thread.start()
    thread.join(300)
    assert found == alone.tolist()
    fit = client.submit(lambda: dc.ComplexityAnalyzer(measures="variation").fit(X, Y).variation_.shape, pure=False)
    assert fit.result(120) == (400,)


def test_an_asynchronous_client_is_named_and_works_from_a_thread(expected):
    async def main():
        async with (
            LocalCluster(n_workers=1, processes=False, protocol="tcp://", asynchronous=True, **LOOPBACK) as cluster,
            Client(cluster, asynchronous=True, set_as_default=False) as asynchronous,
        ):
            with pytest.raises(dc.InputError, match="asynchronous.*to_thread"):
                variation(client=asynchronous)
            return await asyncio.to_thread(variation, client=asynchronous)

    assert asyncio.run(main()) == expected


def test_a_cluster_in_this_process_leaves_no_client_behind(expected):
    with Client(processes=False, n_workers=1, threads_per_worker=2, protocol="tcp://", **LOOPBACK):
        assert variation() == expected
    assert active_client() is None
