"""Storage that fails now and then, denies deletes, lacks hard links, is read-only or is full."""

import errno
import os
import random
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import aiohttp
import botocore.exceptions
import distributed
import fsspec
import pandas as pd
import pytest
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem
from helpers import analyze, analyze_by_default, assert_identical, findings, small_blocks, wavy, wavy_frame
from sklearn.preprocessing import FunctionTransformer
from storage.test_format import TABLE

import daskcomplexity as dc
from daskcomplexity.engine import executor
from daskcomplexity.errors import RunError
from daskcomplexity.search import count
from daskcomplexity.storage import faults, files

X, Y = wavy(600, 3)


class Flaky(MemoryFileSystem):
    """One call in fifty fails, and then works when it is made again."""

    protocol, root_marker = "flaky", "/"
    store, pseudo_dirs = {}, [""]
    dice, local, lock, failures = random.Random(0), threading.local(), threading.RLock(), []

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))


def _flaky(name):
    def call(self, *arguments, **options):
        with self.lock:
            inner, again = getattr(self.local, "inside", False), getattr(self.local, "failed", False)
            if not inner:
                self.local.failed = not again and self.dice.random() < 0.02
                if self.local.failed:
                    self.failures.append(name)
                    raise OSError(errno.EIO, "Service unavailable")
            self.local.inside = True
            try:
                return getattr(MemoryFileSystem, name)(self, *arguments, **options)
            finally:
                self.local.inside = inner

    return call


for _name in ("cat_file", "pipe_file", "ls", "info", "rm"):
    setattr(Flaky, _name, _flaky(_name))
fsspec.register_implementation("flaky", Flaky, clobber=True)


def test_a_run_outlasts_calls_that_fail_once():
    with small_blocks(256, 4):
        expected, found = analyze_by_default(X, Y), analyze_by_default(X, Y, output="flaky://bucket/run.zarr")
    assert len(Flaky.failures) > 10 and {"cat_file", "pipe_file"} <= set(Flaky.failures)
    assert_identical(expected, found)
    assert findings(found) == findings(expected)


def test_dask_tries_a_task_again(tmp_path, client):
    flag = tmp_path / "fail"

    def first_two(rows):
        if flag.exists() and hasattr(distributed.worker.thread_state, "key"):
            flag.unlink(missing_ok=True)
            raise ConnectionResetError("reset by peer")
        return rows[:, :2]

    flag.touch()
    found = analyze(X, Y, projection=FunctionTransformer(first_two), client=client)
    assert not flag.exists()
    assert_identical(analyze(X, Y, projection=FunctionTransformer(first_two)), found)


def test_an_overwrite_needs_neither_deletes_nor_hard_links(tmp_path, monkeypatch):
    def refused(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refused)
    analyze(X, Y, output=tmp_path)
    monkeypatch.setattr(files.LocalFileSystem, "rm", refused)
    options = {"n_radii": 5, "measures": "mrca"}
    found = analyze(X[:300], Y[:300], output=tmp_path, overwrite=True, **options)
    assert (found.neighbors == analyze(X[:300], Y[:300], **options).neighbors).all().compute()
    dataset = xr.open_zarr(tmp_path, consolidated=False)
    assert dataset["neighbors"].shape == (300, 5) and "variation" not in dataset


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_read_only_disk_is_named_and_a_finished_store_on_it_is_returned(tmp_path, monkeypatch):
    finished = analyze(X, Y, output=tmp_path / "done", measures="variation")
    monkeypatch.setattr(files, "replacing", failing(errno.EROFS))
    with pytest.raises(dc.InputError, match="new.* is on a read-only disk"):
        analyze(X, Y, output=tmp_path / "new")
    assert analyze(X, Y, output=tmp_path / "done", measures="variation").summary == finished.summary


def test_the_disk_that_is_full_is_the_one_that_is_blamed(tmp_path, monkeypatch):
    monkeypatch.setattr(count, "count_plainly", failing(errno.ENOSPC))  # As when compiled code is being cached.
    with pytest.raises(RunError, match="NUMBA_CACHE_DIR") as caught:
        analyze(X, Y, output=tmp_path / "run")
    assert str(tmp_path) not in str(caught.value)
    monkeypatch.setattr(files, "replacing", failing(errno.ENOSPC))
    with pytest.raises(RunError, match=f"no room left to write {tmp_path}"):
        analyze(X, Y, output=tmp_path / "other")


def test_no_answer_replaces_the_input(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("a.csv", "b.csv"):
        wavy_frame(50).to_csv(tmp_path / "data" / name, index=False)
    (tmp_path / "link").symlink_to(tmp_path / "data")
    analyze(tmp_path / "data", label="y", output=tmp_path / "run.zarr", measures="variation")
    result, before = dc.open_result(tmp_path / "run.zarr"), (tmp_path / "data/b.csv").read_bytes()
    for write in (result.export, result.report):
        with pytest.raises(dc.InputError, match="is the input"):
            write(tmp_path / "link/b.csv")
    assert (tmp_path / "data/b.csv").read_bytes() == before


def test_export_in_parts(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "old.zarr")
    with small_blocks(32, 4):
        results = dc.open_result(tmp_path / "old.zarr"), analyze(TABLE, label="y", id="key")
    for number, result in enumerate(results):
        result.export(tmp_path / f"{number}.parquet")
        result.export(tmp_path / f"parts{number}", parts=True)
        pd.testing.assert_frame_equal(*(pd.read_parquet(tmp_path / n) for n in (f"parts{number}", f"{number}.parquet")))
    assert len(list(tmp_path.glob("parts1/*.parquet"))) == 3
    with pytest.raises(dc.InputError, match="not an empty folder"):
        result.export(f"{tmp_path}/parts0/")


@pytest.mark.parametrize(
    "error",
    [
        botocore.exceptions.EndpointConnectionError(endpoint_url="http://127.0.0.1"),
        botocore.exceptions.ReadTimeoutError(endpoint_url="http://127.0.0.1"),
        aiohttp.ClientPayloadError("cut short"),
    ],
    ids=lambda error: type(error).__name__,
)
def test_a_clients_connection_errors_are_retried_and_explained(error, tmp_path, monkeypatch):
    write, failures = files.Files.write, [6]

    def interrupted(folder, key, *parts):
        def request():
            if key == "count.shell/0" and failures[0]:
                failures[0] -= 1
                raise error
            write(folder, key, *parts)

        faults.patiently(request)

    expected = findings(analyze(X, Y, measures="variation"))
    monkeypatch.setattr(files.Files, "write", interrupted)
    monkeypatch.setattr(faults, "_PAUSES", (0,))
    monkeypatch.setattr(executor, "_OUTAGE_PAUSES", (0.01,))
    # Six failures outlast the retries of the request and of its task, and the run begins again.
    assert findings(analyze(X, Y, measures="variation")) == expected and not failures[0]
    failures[0] = 100
    with pytest.raises(RunError, match="kept failing.*resume"):
        analyze(X, Y, measures="variation", output=tmp_path)


def test_importing_and_running_change_no_global_setting_of_blosc_or_csv(tmp_path):
    wavy_frame(50).to_csv(tmp_path / "t.csv", index=False)
    program = """
import csv, sys, numcodecs.blosc as blosc, dask.array
blosc.use_threads, limit = True, csv.field_size_limit()
import daskcomplexity as dc
dc.analyze(sys.argv[1], label="y", measures="duplicates").duplicates().compute()
assert blosc.use_threads is True and csv.field_size_limit() == limit
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "t.csv"], check=True)
