"""An output holds a whole run at every moment of its replacement, and takes more measures without losing any."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import analyze, analyze_by_default, findings, small_blocks, wavy

import daskcomplexity as dc
from daskcomplexity.errors import RunError
from daskcomplexity.pipeline.status import store_status
from daskcomplexity.settings import MEASURES
from daskcomplexity.storage.files import Files
from daskcomplexity.storage.work import WorkArea

X, Y = wavy(300, 3)
OLD = {"measures": ("variation", "duplicates")}
NEW = {"measures": "mrca", "n_radii": 4}


@pytest.fixture(autouse=True)
def several_chunks():
    with small_blocks(128):
        yield


def contents(result):
    return result.to_dataframe().compute().to_dict("list"), findings(result), result.hardest(2).to_dict("list")


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if "work" not in path.parts}


@pytest.fixture
def on_each_change(monkeypatch):
    """Calls a function before every write and removal, while no other is under way."""
    lock = threading.RLock()

    def watch(look):
        def watched(real):
            def change(files, key, *parts):
                with lock:
                    look(files, key)
                    real(files, key, *parts)

            return change

        for name in ("write", "remove", "remove_all"):
            monkeypatch.setattr(Files, name, watched(getattr(Files, name)))
        return monkeypatch.undo

    return watch


def test_an_overwrite_killed_at_any_stage_leaves_the_old_run_or_the_new(tmp_path, on_each_change):
    output, moments, seen = tmp_path / "run.zarr", [], set()
    old, new = contents(analyze(X, Y, output=output, **OLD)), analyze(X[:200], Y[:200], output=tmp_path / "new", **NEW)

    def keep_the_disk_as_a_kill_would_leave_it(files, key):
        # Once in each stage of the new run, and at the first change to each member of the output.
        stage = files.url, str(key).partition("/")[0].partition(".")[0], key == "zarr.json" and len(moments)
        if stage not in seen and ("/work/" in files.url or files.url == str(output)):
            seen.add(stage)
            moments.append(shutil.copytree(output, tmp_path / str(len(moments))))

    stop_watching = on_each_change(keep_the_disk_as_a_kill_would_leave_it)
    analyze(X[:200], Y[:200], output=output, overwrite=True, **NEW)
    stop_watching()

    found, expected = [contents(dc.open_result(moment)) for moment in moments], contents(new)
    commit = found.index(expected)
    assert 8 < commit < len(found) - 8 and found == [old] * commit + [expected] * (len(found) - commit)
    assert store_status(moments[4])["replacing"] and not store_status(moments[4])["finished"]
    for moment, overwrite in ((4, True), (5, False), (commit - 1, True), (commit + 3, False), (commit + 5, True)):
        resumed = analyze(X[:200], Y[:200], output=moments[moment], overwrite=overwrite, **NEW)
        assert contents(resumed) == expected and files_in(moments[moment]) == files_in(tmp_path / "new")
    np.testing.assert_array_equal(xr.open_zarr(output, consolidated=False)["mri"], new.mri)


def test_a_result_that_was_opened_during_the_move_outlasts_it(tmp_path, on_each_change):
    analyze(X, Y, output=tmp_path, **OLD)
    opened = []
    on_each_change(
        lambda files, key: files.url == str(tmp_path) and key != "zarr.json" and opened.append(dc.open_result(tmp_path))
    )
    expected = contents(analyze(X, Y, output=tmp_path, overwrite=True, **NEW))
    assert opened[0]._stored.store.moving and contents(opened[0]) == expected


def test_a_refused_overwrite_leaves_the_output_as_it_was(tmp_path):
    old, before = contents(analyze(X, Y, output=tmp_path, **OLD)), files_in(tmp_path)
    for table, options in ((0 * X, {}), (X, {"shell_width": 1e-5})):
        with pytest.raises(dc.InputError):
            analyze(table, Y, output=tmp_path, overwrite=True, **options)
        assert contents(dc.open_result(tmp_path)) == old and files_in(tmp_path) == before


def test_twins_overwrite_together(tmp_path):
    analyze(X, Y, output=tmp_path, **OLD)
    barrier, mark_done, waited = threading.Barrier(2), WorkArea.mark_done, []

    def once_both_have_begun(work, task, outcome):
        if task == "ingest/0":
            waited.append(barrier.wait(60))
        mark_done(work, task, outcome)

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(WorkArea, "mark_done", once_both_have_begun)
        twins = list(pool.map(lambda _: analyze(X, Y, output=tmp_path, overwrite=True, **NEW), range(2)))
    assert len(waited) == 2 and contents(twins[0]) == contents(twins[1]) == contents(analyze(X, Y, **NEW))


@pytest.mark.parametrize("name", ["run[1]", "run*", "r?n1"])
def test_a_path_is_never_a_pattern(name, tmp_path):
    bucket = f"memory://{tmp_path.name}"
    expected = contents(analyze(X, Y, output=f"{bucket}/run1.zarr", **OLD))
    analyze(X, Y, output=f"{bucket}/{name}.zarr", **OLD)
    assert analyze(X[:99], Y[:99], output=f"{bucket}/{name}.zarr", overwrite=True, **NEW).summary["rows"] == 99
    assert contents(dc.open_result(f"{bucket}/run1.zarr")) == expected
    assert not {"variation", "replacement"}.intersection(Files(f"{bucket}/{name}.zarr").names())
    fsspec.filesystem("memory").store.clear()


@pytest.fixture(scope="module")
def with_every_measure():
    with small_blocks(128):
        return analyze_by_default(X, Y, measures=MEASURES)


@pytest.mark.parametrize(
    "first", [*([name] for name in MEASURES), ["mrca", "variation", "model", "duplicates"]], ids="+".join
)
def test_added_measures_have_the_bits_of_a_run_that_had_them(first, with_every_measure, tmp_path, monkeypatch):
    before = analyze_by_default(X, Y, output=tmp_path, measures=first)
    rows_before, written, write = before.to_dataframe().compute(), [], Files.write
    monkeypatch.setattr(Files, "write", lambda files, key, *parts: (written.append(key), write(files, key, *parts)))
    after = analyze_by_default(X, Y, output=tmp_path, measures=MEASURES)
    pd.testing.assert_frame_equal(
        *(run.to_dataframe().compute() for run in (after, with_every_measure)), check_exact=True
    )
    assert findings(after) == findings(with_every_measure)
    steps = {key.partition("/")[0] for key in written if key.endswith(".done")}
    assert not {"ingest.chunks", *(f"measures.{name}" for name in first)} & steps
    assert ("learning.fit" in steps) == {"mrca", "model"}.isdisjoint(first)
    pd.testing.assert_frame_equal(before.to_dataframe().compute(), rows_before)


def test_measures_are_added_only_where_nothing_stored_would_change(tmp_path):
    old = analyze(X, Y, output=tmp_path, measures="variation")
    with pytest.raises(dc.InputError, match="alpha was 1.0 and is now 2.0"):
        analyze(X, Y, output=tmp_path, measures=("variation", "nearest"), alpha=2)
    with pytest.raises(dc.InputError, match="measures was"):
        analyze(X, Y, output=tmp_path, measures="nearest")
    assert analyze(X, Y, output=tmp_path, measures=("variation", "nearest"), n_nearest=3).nearest.shape == (300, 3)
    analyze(X, Y, output=tmp_path, measures="variation", overwrite=True)
    with pytest.raises(RunError, match="taken over"):
        old.variation.compute()
