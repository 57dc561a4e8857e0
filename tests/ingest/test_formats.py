import datetime
import decimal
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from helpers import dataset
from ingest.stored import cells, stored
from scipy import sparse

from daskcomplexity import InputError, limits
from daskcomplexity.errors import RunError
from daskcomplexity.ingest.readers import parquet, source

X = np.arange(150.0).reshape(50, 3) % 7 * 0.25
Y = np.arange(50) % 2
ROWS = np.c_[X, Y].tolist()
FRAME = pd.DataFrame(X, columns=list("abc")).assign(y=Y)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 16)


OBJECTS = {
    "fortran": lambda: np.asfortranarray(X),
    "big-endian": lambda: X.astype(">f4"),
    "objects": lambda: X.astype(object),
    "lists": X.tolist,
    "records": lambda: FRAME[list("abc")].to_records(index=False),
    "pandas": lambda: pd.DataFrame(X),
    "pandas on arrow": lambda: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "pandas sparse": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda: pl.DataFrame(X),
    "polars lazy": lambda: pl.DataFrame(X).lazy(),
    "arrow": lambda: pa.table(FRAME[list("abc")]),
    "sparse": lambda: sparse.coo_matrix(X),
    "dask array": lambda: da.from_array(X, (7, 2)),
    "dask frame": lambda: dd.from_pandas(FRAME[list("abc")], 3),
    "zarr": lambda: zarr.array(X, chunks=(9, 2)),
}


@pytest.mark.parametrize("kind", OBJECTS)
def test_python_objects(kind, small_batches):
    assert cells(stored(OBJECTS[kind](), Y)) == ROWS


@pytest.mark.parametrize(
    "make", [list, pd.Series, pd.Categorical, pl.Series, pa.array, lambda y: da.from_array(y, 11), lambda y: y[:, None]]
)
def test_labels_in_any_container(make, small_batches):
    assert cells(stored(X, make(Y))) == ROWS


def test_column_types():
    frame = pd.DataFrame(
        {
            "whole": pd.array([1, None, 3], "Int8"),
            "flag": pd.array([True, None, False], "boolean"),
            "text": pd.array(["NA", None, "b"], "string"),
            "category": pd.Categorical([10, None, 20]),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-01"], utc=True),
            "date": [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 1)],
            "wait": pd.to_timedelta([60, None, 1], unit="s"),
            "price": [decimal.Decimal("1.25"), None, decimal.Decimal(2)],
            "y": [True, False, True],
        }
    )
    expected = [
        [1, 1, "NA", "10", 86400, 86400, 60, 1.25, True],
        [*[None] * 8, False],
        [3, 0, "b", "20", 0, 0, 1, 2, True],
    ]
    assert cells(stored(frame, label="y")) == expected
    assert cells(stored(pl.from_pandas(frame), label="y", nominal="category")) == expected


def test_masked_values_are_missing():
    assert cells(stored(np.ma.masked_equal([[1, 9], [2, 3]], 9), [0, 1])) == [[1, None, 0], [2, 3, 1]]


def test_nested_values_are_refused_unless_dropped():
    frame = FRAME.assign(tags=[["a", "b"]] * 50)
    with pytest.raises(InputError, match='"tags".*--drop'):
        stored(frame, label="y")
    assert cells(stored(frame, label="y", drop="tags")) == ROWS


@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, order, small_batches):
    np.save(tmp_path / "t.npy", np.array(ROWS, order=order))
    assert cells(stored(tmp_path / "t.npy", label=-1)) == ROWS
    (tmp_path / "t.npy").write_bytes((tmp_path / "t.npy").read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        stored(tmp_path / "t.npy", label=-1)


def test_pickled_npy_is_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array(ROWS, object))
    with pytest.raises(InputError, match="pickled"):
        stored(tmp_path / "t.npy", label=-1)


def test_zarr_array_and_group(tmp_path, small_batches):
    zarr.save_array(tmp_path / "a.zarr", np.array(ROWS))
    zarr.save_group(tmp_path / "g.zarr", X=X, y=Y)
    assert cells(stored(tmp_path / "a.zarr", label=-1)) == ROWS
    assert cells(stored(tmp_path / "g.zarr", label="y")) == ROWS


def test_parquet_file_folder_glob_and_partitions(tmp_path, small_batches):
    FRAME.to_parquet(tmp_path / "one", row_group_size=7)
    dd.from_pandas(FRAME, 12).to_parquet(tmp_path / "many")
    (tmp_path / "many" / "_SUCCESS").touch()
    for path in ("one", "many", "many/*.parquet"):
        assert cells(stored(tmp_path / path, label="y")) == ROWS
    FRAME.to_parquet(tmp_path / "hive", partition_cols=["y"])
    assert cells(stored(tmp_path / "hive", label="y")) == sorted(ROWS, key=lambda row: row[-1])


def test_parquet_in_bands_of_columns(tmp_path, small_batches, monkeypatch):
    monkeypatch.setattr(parquet, "_DECODING_BYTES", 1)
    frame = FRAME.assign(level=pd.Categorical(list("uvwxy") * 10), text=list("pq") * 25)[[*"abc", "level", "text", "y"]]
    frame.to_parquet(tmp_path / "one", row_group_size=7)
    frame.to_parquet(tmp_path / "hive", partition_cols=["y"])
    assert cells(stored(tmp_path / "one", label="y")) == cells(frame)
    assert cells(stored(tmp_path / "hive", label="y")) == cells(frame.sort_values("y", kind="stable"))

    monkeypatch.setattr(parquet.tempfile, "TemporaryFile", lambda: open("/dev/full", "w+b", buffering=0))  # noqa: SIM115
    with pytest.raises(RunError, match="TMPDIR"):
        stored(tmp_path / "one", label="y")


def test_types_that_differ_between_parquet_files(tmp_path):
    pq.write_table(pa.table({"a": [1, 2], "y": [0, 1]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"a": [0.5, None], "y": [1.0, 0.0]}), tmp_path / "1.parquet")
    assert cells(stored(tmp_path, label="y")) == [[1, 0], [2, 1], [0.5, 1], [None, 0]]
    pq.write_table(pa.table({"a": ["x", "y"], "y": [0, 1]}), tmp_path / "2.parquet")
    with pytest.raises(InputError, match='"a" changes its type at row 4'):
        stored(tmp_path, label="y")


ARROW_PEAK = """
import sys
import pyarrow as pa
from daskcomplexity.ingest.readers import open_source
from daskcomplexity.settings import Reading
source = open_source(sys.argv[1], Reading())
print(sum(len(batch) for part in source.parts for batch in part(source.names)), pa.default_memory_pool().max_memory())
"""


@pytest.mark.parametrize(("length", "width"), [(2**20, 24), (2**17, 200)])
def test_a_large_row_group_is_not_held_whole(tmp_path, length, width):
    column = np.random.default_rng(0).random(length)
    pq.write_table(pa.table({f"c{k}": column for k in range(width)}), tmp_path / "t.parquet")
    printed = subprocess.check_output([sys.executable, "-c", ARROW_PEAK, tmp_path / "t.parquet"])
    rows, peak = map(int, printed.split())
    assert rows == length
    assert peak < width * column.nbytes / 2


def test_arff(tmp_path):
    (tmp_path / "t.arff").write_text(
        "% notes\n@RELATION r\n\n@ATTRIBUTE 'the size' NUMERIC\n@attribute code {1,2}\n"
        "@attribute region {NA,'far, east'}\n@DATA\n1.5,1,NA % checked\n% between\n?,2,'far, east'\n3,?,?\n"
    )
    table = stored(tmp_path / "t.arff", label="region")
    assert list(table) == ["the size", "code", "region"]
    assert cells(table) == [[1.5, "1", "NA"], [None, "2", "far, east"], [3, None, None]]


KEEL = "@relation r\n@attribute y {a, b}\n@attribute x real[0.0, 9.0]\n@inputs x\n@outputs y\n@data\na, 1\nb, <null>\n"


def test_keel_knows_its_label_and_its_numbers(tmp_path):
    (tmp_path / "t.dat").write_text(KEEL)
    assert cells(stored(tmp_path / "t.dat")) == [[1, "a"], [None, "b"]]
    (tmp_path / "t.dat").write_text(KEEL + "a, few\n")
    with pytest.raises(InputError, match='must hold numbers, but has "few"'):
        stored(tmp_path / "t.dat")


def test_libsvm_and_the_format_flag(tmp_path):
    (tmp_path / "t").write_text("+1 1:0.5 3:2 \n-1 2:1 # note\n+1\n")
    table = stored(tmp_path / "t")
    assert (list(table), cells(table)) == (["x1", "x2", "x3", "label"], [[0.5, 0, 2, 1], [0, 1, 0, -1], [0, 0, 0, 1]])
    with pytest.raises(InputError, match="not a whole Parquet file"):
        stored(tmp_path / "t", format="parquet")


def test_workbook_with_a_cover_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("Data")
    for row in (["Survey"], [], list(FRAME), *ROWS[:20], [], *ROWS[20:]):
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    table = stored(tmp_path / "t.xlsx", label="y")
    assert (list(table), cells(table)) == (list(FRAME), ROWS)
    assert table.attrs["notes"] == ['Read the sheet "Data", not "Sheet".', 'Skipped above the table: "Survey".']


def test_formats_that_load_whole_have_a_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 100)
    monkeypatch.setattr(limits, "LIBSVM_BYTES", 100)
    FRAME.to_excel(tmp_path / "t.xlsx")
    (tmp_path / "t.svm").write_text("1 1:2\n0 1:3\n" * 50)
    for name in ("t.xlsx", "t.svm"):
        with pytest.raises(InputError, match="over .* MB. Save it as"):
            stored(tmp_path / name, label=0)


@pytest.mark.parametrize(
    "name, label, rows, nominal",
    [
        ("banana.dat", None, 5300, 0),
        ("adult.data", -1, 32_561, 8),
        ("agaricus-lepiota.data", 0, 8124, 22),
        ("mammography.csv", -1, 11_183, 0),
        ("credit-g.arff", "class", 1000, 13),
        ("heart_scale", None, 270, 0),
    ],
)
def test_public_files(name, label, rows, nominal):
    features = stored(dataset(name), label=label).iloc[:, :-1]
    assert (len(features), (features.dtypes != np.float64).sum()) == (rows, nominal)
