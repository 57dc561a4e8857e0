"""What a million rows cost in S3 requests, from the server's own log."""

import re
from collections import Counter

import pytest
from clusters import servers
from helpers import run, wavy_frame

pytestmark = pytest.mark.deploy


def test_requests_for_a_million_rows(tmp_path, capsys):
    wavy_frame(1_000_000).to_parquet(tmp_path / "table.parquet", row_group_size=125_000)
    log = tmp_path / "s3.log"
    with servers.s3(log) as (s3, env):
        s3.upload_file(str(tmp_path / "table.parquet"), "bucket", "table.parquet")
        before = len(log.read_text())
        flags = "--label=y", "--output=s3://bucket/run.zarr", "--workers=2", "--json"
        done = run("analyze", "s3://bucket/table.parquet", *flags, env=env)
    assert done.returncode == 0, done.stderr
    requests = re.findall(r"(GET|HEAD|PUT|POST|DELETE) (/\S*) HTTP", log.read_text()[before:])
    counts = Counter("LIST" if "list-type" in path else method for method, path in requests)
    with capsys.disabled():
        print(f"\nS3 requests for 1,000,000 rows: {counts.total():,} {dict(counts)}")
    assert 100 < counts.total() < 20_000
