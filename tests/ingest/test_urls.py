"""Inputs behind a web server and S3, both on loopback."""

import gzip
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pandas as pd
import pytest
from clusters import servers
from ingest.stored import cells, raw

from daskcomplexity import InputError
from daskcomplexity.errors import RunError
from daskcomplexity.ingest.readers import open_source, parquet, source, spread
from daskcomplexity.settings import Reading
from daskcomplexity.storage import faults
from daskcomplexity.storage.files import locate

FRAME = pd.DataFrame({"a": np.arange(400) / 4, "y": list("pq") * 200})
TEXT = FRAME.to_csv(index=False).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        body, status = server.files.get(self.path), 200
        if body is None or len(server.sent) >= server.good_replies:
            return self.send_error(404 if body is None else server.fault)
        if server.ranges and (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            body, status = body[int(asked[1]) : int(asked[2]) + 1], 206
        server.sent.append(len(body) if self.command == "GET" else 0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(faults, "_PAUSES", (0,))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        workbook = io.BytesIO()
        FRAME[:9].to_excel(workbook, index=False)
        server.files = {"/t.csv": TEXT, "/t.csv.gz": gzip.compress(TEXT), "/t.parquet": FRAME.to_parquet()}
        server.files["/t.xlsx"] = workbook.getvalue()
        server.sent, server.ranges, server.good_replies, server.fault = [], True, np.inf, 500
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_web_server_with_and_without_ranges(web, ranges, monkeypatch):
    monkeypatch.setattr(spread, "PART_BYTES", 1000)
    web.ranges = ranges
    assert raw(f"{web.url}/t.csv") == raw(f"{web.url}/t.csv.gz") == cells(FRAME.astype(str))
    assert raw(f"{web.url}/t.parquet") == cells(FRAME)
    with pytest.raises(InputError, match="no file at"):
        raw(f"{web.url}/absent.csv")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_fault_at_any_request_is_not_blamed_on_the_file(web, name):
    raw(f"{web.url}/{name}")
    for web.good_replies in range(len(web.sent)):  # noqa: B020
        web.sent = []
        with pytest.raises(RunError, match="500.*Try again"):
            raw(f"{web.url}/{name}")


def test_a_refusal_and_a_server_that_is_gone(web):
    web.good_replies, web.fault = 0, 403
    with pytest.raises(PermissionError, match="403"):
        raw(f"{web.url}/t.csv")
    web.shutdown()
    web.server_close()
    with pytest.raises(RunError, match="Try again"):
        raw(f"{web.url}/t.csv")


@pytest.mark.parametrize("group_rows", [2000, 40_000])
def test_parquet_is_fetched_about_once(web, group_rows, monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 1000)
    monkeypatch.setattr(parquet, "_DECODING_BYTES", 2**22)
    frame = pd.DataFrame(np.random.default_rng(0).random((40_000, 12))).add_prefix("c")
    web.files["/big"] = frame.to_parquet(row_group_size=group_rows)
    found = open_source(f"{web.url}/big", Reading())
    batches = [batch.to_pandas() for part in found.parts for batch in part(found.names)]
    assert pd.concat(batches, ignore_index=True).equals(frame)
    assert sum(web.sent) < 1.2 * len(web.files["/big"]) and len(web.sent) < 20
    web.sent, web.good_replies = [], 1
    with pytest.raises(RunError, match="500"):
        list(found.parts[0](found.names))


@pytest.mark.slow
def test_s3_folders_with_markers(tmp_path, monkeypatch):
    with servers.s3(tmp_path / "s3.log") as (s3, env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setitem(fsspec.config.conf, "s3", {"skip_instance_cache": True})
        for key in ("t/", "t/k=1/", "t/k=1_$folder$", "t/_SUCCESS"):
            s3.put_object(Bucket="bucket", Key=key, Body=b"")
        s3.put_object(Bucket="bucket", Key="t/k=1/0.parquet", Body=FRAME.to_parquet())
        assert raw("s3://bucket/t") == raw("s3://bucket/t/*/*.parquet") == cells(FRAME.assign(k=1))


def test_what_counts_as_a_credential():
    for url in ("abfss://box@account.dfs.core.windows.net/t", "http://127.0.0.1:8000/t@2.csv"):
        assert locate(url) == url
    for url in ("abfss://user:secret@account/t", "https://token@host/t", "s3://key:a/b@bucket/t"):
        with pytest.raises(InputError, match="credentials in the environment"):
            locate(url)
