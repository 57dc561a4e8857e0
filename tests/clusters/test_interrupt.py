"""A terminal's Ctrl-C, which goes to the client and to every worker."""

import os
import signal

import psutil
import pytest
from clusters import servers
from helpers import COMMAND, wait_for, wavy_frame


@pytest.mark.parametrize("moment", ["starting", "working"])
@pytest.mark.slow
def test_ctrl_c_prints_one_line_and_leaves_no_process(moment, tmp_path):
    wavy_frame(500).to_parquet(tmp_path / "table.parquet")
    command, log = [*COMMAND, "analyze", "table.parquet", "--label=y", "--workers=1"], tmp_path / "log"
    with servers.started(command, log, cwd=tmp_path, start_new_session=True) as client:

        def importing():
            """The workers that have come as far as NumPy."""
            workers = [own for own in psutil.Process(client.pid).children() if "spawn_main" in str(own.cmdline())]
            return [own for own in workers if any("numpy" in part.path for part in own.memory_maps())]

        workers = wait_for(importing)
        if moment == "working":
            wait_for(lambda: "local worker" in log.read_text())
        os.killpg(client.pid, signal.SIGINT)
        assert client.wait(120) == 130
    said = [line for line in log.read_text().splitlines() if "local worker" not in line]
    assert len(said) == 1 and "Stopped." in said[0], said
    assert not any(worker.is_running() for worker in workers)
