import json
import os
from contextlib import ExitStack, contextmanager

import pandas as pd
import pytest
from clusters import servers
from helpers import COMMAND, PAPERS_FLAGS, assert_identical, wait_for

import daskcomplexity as dc
from daskcomplexity.cli import main


@pytest.mark.slow
def test_a_cluster_on_s3_is_killed_and_resumes(tmp_path):
    table, expected = servers.table_and_result(tmp_path, 1500)
    hold, log = servers.Hold(tmp_path), tmp_path / "all.log"
    outputs = {"output": "run.zarr", "report": "run.html", "export": "run.parquet", "summary": "run.json"}
    command = [*COMMAND, "analyze", "s3://bucket/table.parquet", "--label=y", *PAPERS_FLAGS]
    command += [f"--{flag}=s3://bucket/{name}" for flag, name in outputs.items()]

    @contextmanager
    def running(file, env):
        commands = servers.scheduler(file), *[servers.worker(file)] * 2, [*command, f"--scheduler-file={file}"]
        with ExitStack() as stack:
            yield [stack.enter_context(servers.started(each, log, env=env)) for each in commands]

    with servers.s3(tmp_path / "s3.log") as (s3, env):
        s3.upload_file(str(table), "bucket", "table.parquet")
        env = {**os.environ, **env, **servers.SMALL_BLOCKS, **hold.env}
        with running(tmp_path / "first.json", env) as (*cluster, client):
            wait_for(lambda: len(hold.held()) == 2 or client.poll() is not None)
            for process in cluster:
                servers.kill(process)
            assert client.wait(120) == 1, log.read_text()
        assert "error: The scheduler went away" in log.read_text()
        halfway = servers.download(s3, tmp_path / "halfway")
        hold.release()
        with running(tmp_path / "second.json", env) as (*_, client):
            assert client.wait(300) == 0, log.read_text()
        bucket = servers.download(s3, tmp_path / "bucket")

    assert "count.probe: resuming after 2 of" in log.read_text()
    assert_identical(expected, dc.open_result(bucket / "run.zarr"))
    assert json.loads((bucket / "run.json").read_text())["mri"] == expected.summary["mri"]
    assert len(pd.read_parquet(bucket / "run.parquet")) == 1500
    for file in filter(os.path.isfile, (log, bucket / "run.html", *bucket.rglob("*"), *halfway.rglob("*"))):
        assert not any(secret.encode() in file.read_bytes() for secret in servers.CREDENTIALS.values()), file


def test_a_url_with_credentials_is_refused_and_not_repeated(tmp_path, capsys):
    assert main(["analyze", "s3://key:hunter2@bucket/table.parquet", "--label=y"]) == 2
    error = capsys.readouterr().err
    assert "credentials in the environment" in error and "hunter2" not in error
