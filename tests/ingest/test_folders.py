"""Folders, globs, partitions and tables with a log."""

import gzip
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import deltalake
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from ingest.stored import cells, raw, stored, stored_like

import daskcomplexity as dc
from daskcomplexity import InputError
from daskcomplexity.ingest import readers
from daskcomplexity.ingest.readers import open_source, parquet, source
from daskcomplexity.settings import Reading

FRAME = pd.DataFrame({"a": np.arange(12) / 4, "y": list("pq") * 6, "k": np.arange(12) // 4})
ROWS = cells(FRAME)
SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "arrow": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
}


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    SAVERS[path.suffix[1:]](frame, path)


def partitioned(folder, suffix, frame=FRAME):
    for key, part in frame.groupby("k"):
        save(part.drop(columns="k"), folder / f"k={key}" / f"part-0.{suffix}")
    return folder


def opened(path):
    return open_source(path, Reading())


@pytest.mark.parametrize("suffix", SAVERS)
def test_partitions_below_the_input_are_columns(tmp_path, suffix):
    folder = partitioned(tmp_path / "day=1" / "all[1]", suffix)
    assert cells(stored(folder, label="y")[list(FRAME)]) == ROWS
    assert raw(folder / "k=*" / f"*.{suffix}") == raw(folder)
    assert opened(folder / "k=1").names == opened(folder / "k=1" / "*").names == ["a", "y"]


@pytest.mark.parametrize("protocol", ["", "memory:/"])
@pytest.mark.parametrize("name", ["t[1]", "t*", "t?"])
@pytest.mark.parametrize("suffix", [*SAVERS, "zarr"])
def test_a_name_that_exists_is_never_a_pattern(tmp_path, protocol, name, suffix):
    for stem, frame in (("t1", FRAME[:3]), (name, FRAME)):
        path = tmp_path / stem / f"{stem}.{suffix}"
        if suffix == "zarr":
            zarr.save_array(path, frame[["a", "k"]].to_numpy())
        else:
            save(frame[["a", "k"]], path)
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        fsspec.filesystem("memory").pipe_file(str(path), path.read_bytes())
    folder = f"{protocol}{tmp_path}/{name}"
    for url in [f"{folder}/{name}.{suffix}", *([] if suffix == "zarr" else [folder, f"{folder}/*.{suffix}"])]:
        assert np.array(raw(url), float).tolist() == cells(FRAME[["a", "k"]])


def test_a_local_zarr_path_is_no_chain_of_urls(tmp_path):
    zarr.save_array(tmp_path / "a::b.zarr", np.eye(2))
    assert raw(tmp_path / "a::b.zarr") == [[1, 0], [0, 1]]


def test_a_glob_with_the_separator_of_windows(tmp_path, monkeypatch):
    partitioned(tmp_path, "parquet")
    monkeypatch.setattr(readers, "os", SimpleNamespace(sep="\\", PathLike=os.PathLike))
    assert raw(rf"{tmp_path}\k=*\*.parquet") == ROWS


@pytest.mark.parametrize("name", ["t[1]", "a b#c"])
def test_a_delta_table_in_a_folder_with_an_odd_name(tmp_path, name):
    deltalake.write_deltalake(tmp_path / "t1", FRAME[:3])
    deltalake.write_deltalake(tmp_path / "plain", FRAME)
    assert raw((tmp_path / "plain").rename(tmp_path / name)) == ROWS


def test_new_rows_from_one_partition(tmp_path):
    old, new = partitioned(tmp_path / "all", "parquet"), partitioned(tmp_path / "one", "parquet", FRAME[4:8])
    assert cells(stored_like(old, new, {"label": "y"})[list(FRAME)]) == ROWS[4:8]


def test_escaped_and_missing_partition_values(tmp_path):
    for folder in ("k=1/town=New%20York", "k=__HIVE_DEFAULT_PARTITION__/town=Oslo"):
        save(FRAME[["a"]][:1], tmp_path / folder / "0.parquet")
    assert raw(tmp_path) == [[0, 1, "New York"], [0, None, "Oslo"]]
    save(FRAME[["a"]][:1], tmp_path / "k=2" / "0.parquet")
    with pytest.raises(InputError, match='has "town"'):
        raw(tmp_path)


def test_linked_partitions_are_read_once(tmp_path):
    partitioned(tmp_path / "elsewhere", "parquet")
    folder = partitioned(tmp_path / "table", "parquet", FRAME[:8])
    (folder / "k=2").symlink_to(tmp_path / "elsewhere" / "k=2")
    (folder / "current").symlink_to(folder / "k=1")
    (folder / "k=0" / "up").symlink_to(folder)
    assert raw(folder) == ROWS


def test_leftovers_are_skipped(tmp_path):
    for name in ("part-1.csv", "_temporary/part-1.csv", ".part-1.csv"):
        save(FRAME, tmp_path / name)
    (tmp_path / "part-0.csv").touch()
    (tmp_path / "part-0.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "part-2.csv.gz").write_bytes(gzip.compress(b""))
    (tmp_path / "_SUCCESS").write_text('{"committer": "magic"}')
    for pattern in ("", "*", "**/*.csv", "_temporary/*", "_temp*/*.csv"):
        assert raw(tmp_path / pattern) == cells(FRAME.astype(str))


def test_our_own_store_inside_the_input(tmp_path):
    save(FRAME, tmp_path / "t.parquet")
    dc.analyze(tmp_path, label="y", measures="variation", output=tmp_path / "run")
    assert raw(tmp_path) == ROWS


def test_small_files_share_tasks_and_the_client_opens_one(tmp_path, monkeypatch):
    for number in range(300):
        pq.write_table(pa.table({"a": [number]}), tmp_path / f"{number}.parquet")
    opens, real = [], pq.ParquetFile
    monkeypatch.setattr(parquet.pq, "ParquetFile", lambda *args, **options: opens.append(1) or real(*args, **options))
    parts = opened(tmp_path).parts
    assert (len(opens), len(parts)) == (1, 3)
    batches = [batch for part in parts for batch in part(["a"])]
    assert (len(batches), pa.concat_tables(batches)["a"].to_pylist()) == (3, list(range(300)))


def test_large_parquet_files_are_cut_between_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 16)
    for number, rows in enumerate((range(500), range(0), range(500, 2000))):
        pq.write_table(pa.table({"a": pa.array(rows, pa.int64())}), tmp_path / f"{number}.parquet", 20 + 100 * number)
    assert len(opened(tmp_path).parts) > 10
    assert raw(tmp_path) == [[row] for row in range(2000)]


def test_a_delta_table_has_only_its_live_rows(tmp_path, monkeypatch):
    frame = FRAME.assign(town=["New York", "a/b%"] * 6)
    for mode in ("error", "overwrite"):
        deltalake.write_deltalake(tmp_path, frame[["k", "town", "a", "y"]], mode=mode, partition_by=["k", "town"])
    deltalake.DeltaTable(tmp_path).delete("a = 0")
    deltalake.write_deltalake(tmp_path, frame[:1].assign(late=1.0), mode="append", schema_mode="merge")
    table = stored(tmp_path, label="y").sort_values("a")
    assert cells(table[[*frame, "late"]]) == cells(frame.assign(late=[1.0] + [None] * 11))
    assert opened(tmp_path).rows == 12
    for inside in ("k=1", "*/*/*.parquet"):
        with pytest.raises(InputError, match="Delta format.*Give that folder itself"):
            opened(tmp_path / inside)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"install daskcomplexity\[delta\]"):
        opened(tmp_path)


def test_delta_features_that_change_the_files_meaning_are_refused(tmp_path):
    deltalake.write_deltalake(tmp_path, FRAME, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(InputError, match="deletionVectors"):
        opened(tmp_path)


@pytest.mark.parametrize("name, log", [("Hudi", ".hoodie/hoodie.properties"), ("Iceberg", "metadata/v1.metadata.json")])
def test_other_tables_with_a_log_are_refused_by_name(tmp_path, name, log):
    save(FRAME, tmp_path / "t" / "data" / "0.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).write_text("{}")
    for path in ("", "t", "t/data", "t/*/*.parquet"):
        with pytest.raises(InputError, match=name):
            opened(tmp_path / path)
