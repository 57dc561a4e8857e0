"""Values that a format packs or spells in its own way, and inputs that are known to pass a limit."""

import gzip
import json
from datetime import datetime

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from ingest.stored import cells, raw, stored, stored_like
from scipy import sparse

import daskcomplexity as dc
from daskcomplexity import InputError, limits
from daskcomplexity.cli import main
from daskcomplexity.ingest.readers import lines, open_source, open_table, spread
from daskcomplexity.settings import Reading

FRAME = pd.DataFrame({"a": np.arange(40) / 4, "b": ["u", None, "v", "w"] * 10, "y": list("pq") * 20})
ROWS = cells(FRAME)


@pytest.mark.filterwarnings("ignore")
def test_dates_at_the_end_of_time_reach_the_hardest_rows(tmp_path):
    dates = [datetime(2020, 12, 31), datetime(9999, 12, 31, 0, 0, 0, 250_000), datetime.max, None] * 10
    table = pa.table(FRAME).append_column("t", pa.array(dates, pa.timestamp("us")))
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    found = dc.analyze(tmp_path / "t.parquet", label="y", measures="variation").hardest(40).sort_values("row")
    assert found["t"].to_numpy().tolist() == dates


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_values_that_xarray_packed(tmp_path, version):
    columns = {
        "scaled": [10.5, np.nan, 12.0],
        "filled": [np.nan, 0.0, 2.5],
        "counted": [0, 1, 2],
        "day": pd.to_datetime(["1970-01-03", None, "1970-01-05"]),
        "y": [0, 1, 0],
    }
    encoding = {
        "scaled": {"dtype": "int16", "scale_factor": 0.5, "add_offset": 10, "_FillValue": -99},
        "filled": {"_FillValue": -9999.0},
    }
    dataset = xr.Dataset({name: ("station", values) for name, values in columns.items()}, {"station": [7, 8, 9]})
    dataset.to_zarr(tmp_path / "t.zarr", zarr_format=version, encoding=encoding)
    table = stored(tmp_path / "t.zarr", label="y")
    assert sorted(table) == sorted(columns)
    assert cells(table[list(columns)]) == [[10.5, None, 0, 172800, 0], [None, 0, 1, None, 1], [12, 2.5, 2, 345600, 0]]


ARFF = "@relation r\n@attribute a real\n@attribute b {5%,'x % y'} % share\n@attribute y {p,10%}\n@data\n"


@pytest.mark.parametrize("gap", [",", ", ", "\t", " "])
@pytest.mark.parametrize("tail", ["", "%checked", " % don't, trust", ",{2}", " {0.5} % weighed"])
def test_arff_comments_gaps_and_weights(tmp_path, gap, tail):
    rows = [["1", "5%", "p"], ["2", "'x % y'", "10%"]]
    (tmp_path / "t.arff").write_text(ARFF + "".join(gap.join(row) + tail + "\n" for row in rows))
    found = [[cell.strip() for cell in row] for row in raw(tmp_path / "t.arff")]
    assert found == [["1", "5%", "p"], ["2", "x % y", "10%"]]
    codes = [warning.code for warning in open_source(tmp_path / "t.arff", Reading()).warnings]
    assert codes == ["weights_ignored"] * ("{" in tail)


def test_arff_dates_follow_their_format(tmp_path):
    head = "@relation r\n@attribute d date yyyyMMdd\n@attribute t date \"dd/MM/yyyy 'at' HH:mm\"\n@attribute y {p,q}\n"
    text = head + "@data\n19700201,'02/01/1970 at 00:01',p\n?,?,q\n"
    (tmp_path / "t.arff").write_text(text)
    assert cells(stored(tmp_path / "t.arff", label="y")) == [[31 * 86400, 86460, "p"], [None, None, "q"]]
    (tmp_path / "t.arff").write_text(text + "soon,?,p\n")
    with pytest.raises(InputError, match='Line 8 .* "soon" for "d"'):
        raw(tmp_path / "t.arff")


def test_json_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(spread, "PART_BYTES", 900)
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 300)
    days = ["1970-01-02"] * 39 + ["1970-01-02T00:00:00.5"]
    rows = [{"a": a, **({"b": b} if b else {}), "day": day, "v": [a, 1], "y": y} for (a, b, y), day in zip(ROWS, days)]
    text = "".join(json.dumps(row) + "\r\n" for row in rows)
    (tmp_path / "t.txt").write_text("\ufeff" + text + "\n")
    table = stored(tmp_path / "t.txt", label="y")
    assert (cells(table[list(FRAME)]), table["day"].tolist()) == (ROWS, [86400] * 39 + [86400.5])
    assert table.attrs["vectors"] == [[row[0], 1] for row in ROWS]


@pytest.mark.parametrize(
    "text, message",
    [
        ('{"a": 1}\n{"a": 2\n{"a": 3}\n', "Line 2 .* not a whole JSON object"),
        ('{"a": 1}\n2\n', "Line 2 .* not a whole JSON object"),
        ('{"a": 1}\n[2]\n', "Line 2 .* not a whole JSON object"),
        ('[{"a": 1, "y": 0}, {"a": 2, "y": 1}]', "Line 1 .*lines=True"),
        ('[\n {"a": 1, "y": 0},\n {"a": 2, "y": 1}\n]', "Line 1 .*lines=True"),
        ('[1, 2, "p"]\n[3, 4, "q"]\n', "Line 1 .*lines=True"),
    ],
)
def test_other_json_is_never_read_as_csv(tmp_path, text, message):
    (tmp_path / "t").write_text(text)
    with pytest.raises(InputError, match=message):
        raw(tmp_path / "t")


def test_a_key_that_comes_late_is_not_dropped_in_silence(tmp_path):
    (tmp_path / "0.jsonl").write_text('{"a": 1}\n{"a": "few"}\n')
    (tmp_path / "1.jsonl").write_text('{"a": 2, "b": 3}\n')
    with pytest.raises(InputError, match='key "b".*--features'):
        raw(tmp_path)
    assert raw(tmp_path, features="a") == [["1"], ["few"], [2]]


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_files_and_streams(tmp_path, writer, monkeypatch):
    monkeypatch.setattr(spread, "PART_BYTES", 1000)
    with writer(tmp_path / "t", pa.table(FRAME).schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as file:
        file.write_table(pa.table(FRAME), max_chunksize=7)
    assert raw(tmp_path / "t") == ROWS
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes()[:-40])
    with pytest.raises(InputError, match="not a whole Arrow"):
        raw(tmp_path / "t")


def test_a_dict_of_columns():
    table = stored({**FRAME.to_dict("list"), "v": np.ones((40, 2)), "a": FRAME["a"]}, label="y")
    assert (cells(table), table.attrs["vectors"]) == (ROWS, [[1, 1]] * 40)
    with pytest.raises(InputError, match="one length"):
        raw({"a": [1, 2], "y": [0]})


def test_new_libsvm_rows_may_lack_the_first_and_the_last_feature(tmp_path):
    (tmp_path / "old").write_text("0 0:1 1:2 2:3\n1 0:4 1:5 2:6\n")
    (tmp_path / "new").write_text("0 1:7\n1 1:8\n")
    table = stored_like(tmp_path / "old", tmp_path / "new", {})
    assert (cells(table), table.attrs["codes"]) == ([[0, 7, 0, 0], [0, 8, 0, 1]], ["sparse_input"])


def test_plan_says_that_sparse_input_is_made_dense(tmp_path, capsys):
    (tmp_path / "t.svm").write_text("".join(f"{k % 2} 1:{k} 3:{k % 5}\n" for k in range(60)))
    assert main(["plan", str(tmp_path / "t.svm"), "--measures=variation"]) == 0
    assert "sparse, and is made dense: 180 values" in capsys.readouterr().out


def test_what_is_known_to_pass_a_limit_is_refused_on_opening(tmp_path, monkeypatch):
    rows = limits.ROWS + 1
    long = np.broadcast_to(1.0, (rows, 2)), da.ones((rows, 2)), zarr.empty((rows, 2)), sparse.coo_array((rows, 2))
    for data in long:
        with pytest.raises(InputError, match="2,000,000,001 rows, and the limit"):
            open_source(data, Reading())
    (tmp_path / "t.svm").write_text("0 1:1\n1 2000000000:1\n")
    for data in (tmp_path / "t.svm", sparse.csr_array((2, rows))):
        with pytest.raises(InputError, match="columns, and the limit for sparse input is 100,000,000"):
            open_table(data, Reading(), None)
    monkeypatch.setattr(limits, "LIBSVM_BYTES", 1000)
    (tmp_path / "t.svm.gz").write_bytes(gzip.compress(b"1 1:2\n" * 200 + b"not even LIBSVM"))
    with pytest.raises(InputError, match="loaded whole"):
        open_source(tmp_path / "t.svm.gz", Reading())
