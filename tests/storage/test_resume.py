import errno
import gc
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from helpers import PAPERS, analyze, assert_identical, findings, small_blocks, wait_for, wavy

import daskcomplexity as dc
from daskcomplexity.errors import RunError
from daskcomplexity.pipeline.status import STAGES, store_status
from daskcomplexity.storage.files import Files
from daskcomplexity.storage.store import Store
from daskcomplexity.storage.work import WorkArea

X, Y = wavy(700, 3)


@pytest.fixture(scope="module", autouse=True)
def undisturbed():
    with small_blocks(256, 4):
        yield analyze(X, Y)


@pytest.fixture
def marked(monkeypatch):
    """Lists the tasks that finish. Setting `stop` interrupts the run in that step."""

    class Marks(list):
        stop = None

    marks, mark_done, lock = Marks(), WorkArea.mark_done, threading.Lock()

    def watched(work, task, outcome):
        with lock:
            if marks.stop and task.startswith(marks.stop) and (task.endswith("/1") or marks.stop == "radii"):
                raise KeyboardInterrupt
            mark_done(work, task, outcome)
            marks.append(task)

    monkeypatch.setattr(WorkArea, "mark_done", watched)
    return marks


def stop_at(marked, step, output):
    marked.stop = step
    with pytest.raises(KeyboardInterrupt):
        analyze(X, Y, output=output)
    marked.stop = None


@pytest.mark.parametrize("step", ["ingest.chunks", *STAGES[1:]])
def test_a_run_stopped_in_any_stage_resumes(step, tmp_path, marked, undisturbed):
    stop_at(marked, step, tmp_path)
    with pytest.raises(dc.InputError, match="not finished"):
        dc.open_result(tmp_path)
    states = {stage["name"]: stage["state"] for stage in store_status(tmp_path)["stages"]}
    assert states[step.partition(".")[0]] == "begun"
    assert (states["ingest"] == "done") == (step != "ingest.chunks") and (states["summary"] == "waiting") == (
        step != "summary"
    )

    resumed = analyze(X, Y, output=tmp_path)
    assert len(marked) == len(set(marked)), "a finished task ran again"
    assert_identical(undisturbed, resumed)
    assert findings(resumed) == findings(undisturbed)


def test_a_finished_store_is_returned_refused_or_replaced(tmp_path, marked, undisturbed):
    old = analyze(X, Y, output=tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    assert not list(tmp_path.glob("work/*/count*")) and not list(tmp_path.glob("work/*/index.scatter*"))
    marked.clear()
    assert_identical(undisturbed, analyze(da.from_array(X, 99), Y, output=tmp_path))
    assert not marked
    with pytest.raises(dc.InputError, match="n_radii was 30 and is now 5.*--overwrite"):
        analyze(X, Y, output=tmp_path, n_radii=5)
    with pytest.raises(dc.InputError, match="the input has changed"):
        analyze(X[::-1], Y, output=tmp_path)
    with pytest.raises(dc.InputError, match="one class"):
        analyze(X, 0 * Y, output=tmp_path, overwrite=True)
    assert_identical(undisturbed, dc.open_result(tmp_path))

    lazy = old.mri
    assert analyze(X[:400], Y[:400], output=tmp_path, overwrite=True, n_radii=5).neighbors.shape == (400, 5)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    with pytest.raises(RunError, match="taken over"):
        lazy.compute()


def test_a_folder_that_is_not_ours_is_never_touched(tmp_path):
    (tmp_path / "zarr.json").write_text('{"attributes": {}}')
    for target in (tmp_path, tmp_path / "zarr.json"):
        with pytest.raises(dc.InputError, match="not a daskcomplexity store"):
            analyze(X, Y, output=target, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["zarr.json"]


def test_bad_input_does_not_block_the_corrected_call(tmp_path):
    with pytest.raises(dc.InputError, match="No column varies"):
        analyze(0 * X, Y, output=tmp_path)
    assert analyze(X, Y, output=tmp_path, measures="variation").summary["rows"] == 700


def test_twin_runs_share_a_store(tmp_path, undisturbed):
    def late(delay):
        time.sleep(delay)
        return dc.analyze(X, Y, output=tmp_path, **PAPERS)

    with ThreadPoolExecutor() as pool:
        for result in list(pool.map(late, (0, 0, 0.7))):
            assert_identical(undisturbed, result)


@pytest.mark.parametrize("call", ["remove", "rmdir"])
def test_clearing_a_folder_outlasts_a_twin_that_writes_to_it_meanwhile(call, tmp_path, monkeypatch):
    files, real = Files(str(tmp_path)), getattr(os, call)

    def after_the_twin(*arguments, **options):
        files.write("step/late", b"")
        real(*arguments, **options)

    # A folder that the twin has already cleared looks like a file to remove, until it writes there again.
    if call == "rmdir":
        files.write("step/early", b"")
    with monkeypatch.context() as patch:
        patch.setattr(os, call, after_the_twin)
        files.remove("step")
    assert files.names("step") == ["late"]


def test_a_run_that_loses_its_store_stops(tmp_path, marked, monkeypatch):
    write_chunk, rival = Store.write_chunk, []

    def taken_over(store, start, arrays):
        if "mri" in arrays and start == 0 and not rival:
            rival.append(None)
            rival.append(analyze(X, 1 - Y, output=tmp_path, overwrite=True, coverage=0.3))
        write_chunk(store, start, arrays)

    monkeypatch.setattr(Store, "write_chunk", taken_over)
    with pytest.raises(RunError, match="taken over"), dask.config.set(num_workers=1):
        analyze(X, Y, output=tmp_path)
    assert_identical(analyze(X, 1 - Y, coverage=0.3), dc.open_result(tmp_path))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


def test_damaged_working_files_are_rebuilt(tmp_path, marked, undisturbed, caplog):
    stop_at(marked, "count.probe", tmp_path)
    for marker in tmp_path.glob("work/*/count.probe/*.done"):
        flip_a_bit(marker)
    flip_a_bit(next(tmp_path.glob("work/*/index.pages.probe/1")))
    next(tmp_path.glob("work/*/index.pages.probe/2")).unlink()
    assert_identical(undisturbed, analyze(X, Y, output=tmp_path))
    assert "checksum" in caplog.text and "is missing" in caplog.text


def test_a_damaged_or_missing_chunk_is_never_a_result(tmp_path):
    result = analyze(X, Y, output=tmp_path)
    flip_a_bit(tmp_path / "mri/c/1")
    (tmp_path / "hardness/c/0").unlink()
    for field, cause in (("mri", "checksum"), ("hardness", "missing")):
        with pytest.raises(RunError, match=cause):
            getattr(result, field).compute()


def test_a_full_disk_is_explained_and_resumes(tmp_path, monkeypatch, undisturbed):
    write = Files.write

    def until_full(files, key, *parts):
        if key == "count.shell/2":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), files.path(key))
        write(files, key, *parts)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="no room left.*resume"):
        patch.setattr(Files, "write", until_full)
        analyze(X, Y, output=tmp_path)
    assert_identical(undisturbed, analyze(X, Y, output=tmp_path))


@pytest.mark.slow
def test_a_worker_killed_in_mid_count(tmp_path, client):
    data = wavy(6000, 3)
    with small_blocks(512, 128), ThreadPoolExecutor() as pool:
        expected = analyze(*data)
        victim = min(client.run(os.getpid).values())
        running = pool.submit(dc.analyze, *data, output=tmp_path, client=client, **PAPERS)
        wait_for(lambda: list(tmp_path.glob("work/*/count.probe/*.done")) or running.done())
        assert not running.done()
        os.kill(victim, 9)
        assert_identical(expected, running.result())


def test_a_temporary_store_lasts_while_anything_refers_to_it():
    result = analyze(X, Y, measures="variation")
    folder, lazy = Path(result._stored.url), result.variation
    del result
    gc.collect()
    assert np.isfinite(lazy.compute()).all()
    del lazy
    gc.collect()
    assert not folder.exists()


def test_xarray_opens_the_result(undisturbed):
    dataset = xr.open_zarr(undisturbed._stored.url, consolidated=False)
    assert dataset["neighbors"].dims == ("row", "radius")
    np.testing.assert_array_equal(dataset["mri"], undisturbed.mri)
    np.testing.assert_array_equal(dataset["region"], undisturbed.region)
