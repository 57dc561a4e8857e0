"""A scheduler that something else started, here with TLS, and the checks that come before any work."""

import json
import subprocess
import sys

import dask
import pytest
from clusters import servers
from distributed import Client, LocalCluster
from distributed.security import Security
from helpers import PAPERS_FLAGS, assert_identical, small_blocks, wait_for

import daskcomplexity as dc
from daskcomplexity.cli import main


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return servers.table_and_result(tmp_path_factory.mktemp("local"))


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The scheduler file of a cluster with one worker, and the client's TLS settings."""
    folder, keys = tmp_path_factory.mktemp("cluster"), Security.temporary()
    file, cert, key = folder / "scheduler.json", folder / "cert.pem", folder / "key.pem"
    cert.write_text(keys.tls_client_cert)
    key.write_text(keys.tls_client_key)
    tls = f"--tls-ca-file={cert}", f"--tls-cert={cert}", f"--tls-key={key}"
    settings = {"ca-file": str(cert), "client": {"cert": str(cert), "key": str(key)}}
    with (
        servers.started(servers.scheduler(file, *tls), folder / "log", cwd=folder),
        servers.started(servers.worker(file, "--protocol=tls", *tls), folder / "log", cwd=folder),
    ):
        wait_for(lambda: file.exists() and file.read_text())
        yield file, {"distributed.comm.require-encryption": True, "distributed.comm.tls": tls_config(settings)}


def tls_config(settings):
    return {**dask.config.get("distributed.comm.tls"), **settings}


@pytest.fixture
def admin(secured):
    with dask.config.set(secured[1]), Client(scheduler_file=secured[0], set_as_default=False) as client:
        client.wait_for_workers(1)
        yield client


@pytest.fixture
def analyze(local, tmp_path, monkeypatch, capsys):
    """Run with relative paths, in a folder that is not the worker's."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.parquet").write_bytes(local[0].read_bytes())

    def run(*flags):
        with small_blocks(512, 128):
            status = main(["analyze", "table.parquet", "--label=y", "--output=run.zarr", *PAPERS_FLAGS, *flags])
        return status, capsys.readouterr().err

    return run


@pytest.mark.parametrize("way", ["flag", "file", "environment"])
@pytest.mark.slow
def test_an_existing_scheduler_gives_the_local_numbers(way, local, secured, admin, analyze, monkeypatch):
    address = json.loads(secured[0].read_text())["address"]
    assert address.startswith("tls://")
    if way == "environment":
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", address)
    flags = {"flag": [f"--scheduler={address}"], "file": [f"--scheduler-file={secured[0]}"], "environment": []}

    def executed():
        return sum(admin.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = executed()
    status, log = analyze(*flags[way])
    assert status == 0, log
    assert executed() > before + 10
    assert_identical(local[1], dc.open_result("run.zarr"))


@pytest.mark.slow
def test_tls_without_its_settings_is_explained(secured, analyze):
    status, log = analyze(f"--scheduler-file={secured[0]}", "--worker-timeout=2")
    assert status == 1 and "TLS settings" in log


def test_a_scheduler_that_is_not_there(analyze):
    status, log = analyze("--scheduler-file=never.json", "--worker-timeout=0.2")
    assert status == 1 and "No scheduler wrote its address to never.json" in log
    status, log = analyze(f"--scheduler=tcp://127.0.0.1:{servers.free_port()}", "--worker-timeout=0.2")
    assert status == 1 and "Cannot reach the scheduler" in log


def test_no_worker_arrives(analyze):
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        status, log = analyze(f"--scheduler={empty.scheduler_address}", "--worker-timeout=2")
    assert status == 1 and "No worker arrived within 2 s" in log


@pytest.mark.parametrize(
    ("where", "fault", "message"),
    [
        ("run", "patch('daskcomplexity.__version__', '0.0.1')", "has 0.0.1"),
        ("run", "patch.dict('sys.modules', daskcomplexity=None)", "has none"),
        ("run_on_scheduler", "patch.dict('sys.modules', daskcomplexity=None)", "the scheduler has none"),
        ("run", "patch('fsspec.implementations.local.LocalFileSystem.info', side_effect=OSError)", "see {}/table"),
        ("run", "patch('daskcomplexity.storage.files.Files.read', side_effect=OSError)", "see {}/run.zarr"),
        ("run", "patch('os.replace', side_effect=PermissionError)", "cannot write to {}/run.zarr"),
    ],
)
@pytest.mark.slow
def test_a_cluster_that_cannot_do_the_job(where, fault, message, secured, admin, analyze, tmp_path):
    getattr(admin, where)(exec, f"from unittest.mock import patch; {fault}.start()", {})
    try:
        status, log = analyze(f"--scheduler-file={secured[0]}")
    finally:
        getattr(admin, where)(exec, "from unittest.mock import patch; patch.stopall()", {})
    assert status == 2 and message.format(tmp_path) in log
    assert not list(tmp_path.glob("run.zarr/**/*.done"))


@pytest.mark.slow
def test_kernels_compile_with_nowhere_to_cache_and_apart_for_each_cpu(tmp_path):
    (tmp_path / "kernel.py").write_text(
        "from daskcomplexity.jit import jit\n@jit\ndef double(x):\n    return 2 * x\nprint(double(21))\n"
    )
    # Root can write anywhere, but nobody can make a folder where a file is.
    (tmp_path / "__pycache__").touch()
    shared = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for env in ({}, shared, {**shared, "NUMBA_CPU_NAME": "generic"}):
        env = {"HOME": str(tmp_path / "__pycache__/home"), **env}
        assert subprocess.check_output([sys.executable, tmp_path / "kernel.py"], env=env) == b"42\n"
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
