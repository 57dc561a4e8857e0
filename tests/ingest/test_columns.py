"""Vector columns, the group, and new rows under `score`."""

import hashlib

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ingest.stored import cells, stored, stored_like

from daskcomplexity import InputError
from daskcomplexity.ingest.readers import source

BLOCK = np.arange(160, dtype=np.float32).reshape(40, 4) / 8
FRAME = pd.DataFrame({"a": np.arange(40.0) + 0.5, "v": list(BLOCK), "y": np.arange(40) % 2})
LISTS = FRAME.assign(v=BLOCK.tolist())


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 16)


def saved(path, save):
    save(path)
    return path


def dask_objects(_):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(FRAME, 3)


HOLDERS = {
    "arrays": lambda _: FRAME,
    "lists": lambda _: LISTS,
    "mixed cells": lambda _: FRAME.assign(v=[(v, v.astype("f8"), tuple(v))[k % 3] for k, v in enumerate(BLOCK)]),
    "arrow": lambda _: pa.table(LISTS),
    "arrow tensors": lambda _: pa.table(FRAME).set_column(1, "v", pa.FixedShapeTensorArray.from_numpy_ndarray(BLOCK)),
    "polars list": lambda _: pl.from_pandas(LISTS),
    "polars array": lambda _: pl.from_pandas(LISTS).cast({"v": pl.Array(pl.Float32, 4)}),
    "dask objects": dask_objects,
    "dask, which prints its cells": lambda _: dd.from_pandas(FRAME, 3),
    "parquet": lambda path: saved(path, lambda path: FRAME.to_parquet(path, row_group_size=25)),
    "csv": lambda path: saved(path, lambda path: LISTS.to_csv(path, index=False)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_vector_column_is_one_block(holder, tmp_path):
    table = stored(HOLDERS[holder](tmp_path / "t"), label="y")
    assert table.attrs["table"].features == [
        {"name": "a", "kind": "number"},
        {"name": "v", "kind": "vector", "width": 4},
    ]
    assert (table.attrs["vectors"], cells(table)) == (BLOCK.tolist(), cells(FRAME[["a", "y"]]))


def with_cell(row, value):
    return LISTS.assign(v=[value if k == row else cell for k, cell in enumerate(LISTS["v"])])


def test_vectors_alone_side_by_side_and_missing():
    frame = with_cell(20, None).assign(w=[None] * 16 + [[1, None]] * 24).drop(columns="a")
    expected = np.c_[BLOCK, np.r_[[np.nan] * 16, [1] * 24], np.full(40, np.nan)]
    expected[20, :4] = np.nan
    np.testing.assert_array_equal(stored(frame, label="y").attrs["vectors"], expected)


@pytest.mark.parametrize(
    "row, value, message",
    [
        (35, [1.0, 2.0], "2 numbers at row 35, but 4 at row 0"),
        (16, [], "0 numbers at row 16"),
        (17, 3.5, "0 numbers at row 17"),
        (22, [0, 1e300, 0, 0], "float32 .*row 22"),
    ],
)
def test_a_bad_vector_is_named_by_its_row(row, value, message):
    with pytest.raises(InputError, match=f'"v" has .*{message}'):
        stored(with_cell(row, value), label="y")


def test_vectors_that_were_cut_short_in_print_are_refused():
    with pytest.raises(InputError, match="cut short.*convert-string"):
        stored(FRAME.assign(v=[str(np.arange(2000) + k) for k in range(40)]), label="y")


def test_a_label_of_records_is_called_the_label():
    with pytest.raises(InputError, match="The label holds a record"):
        stored(BLOCK[:3], [{"a": 0}, {"a": 1}, {"a": 1}])


def test_new_vectors_must_have_the_stored_width():
    with pytest.raises(InputError, match="3 numbers, but the stored ones have 4"):
        stored_like(FRAME, FRAME.assign(v=list(BLOCK[:, :3])), {"label": "y"})


def test_a_group_has_one_hash_however_it_is_typed(tmp_path):
    keys = [7, 10**15, 7, -3]
    frame = pd.DataFrame({"a": range(4), "y": [0, 1, 0, 1]})
    frame.assign(g=np.array(keys, float)).to_csv(tmp_path / "t.csv", index=False)
    tables = [frame.assign(g=own) for own in (keys, np.array(keys, float), pd.Categorical(list(map(str, keys))))]
    found = [stored(table, label="y", group="g", id="g") for table in (*tables, tmp_path / "t.csv")]
    hashes = found[0].attrs["groups"]
    assert all(list(table) == ["a", "y"] and table.attrs["groups"] == hashes for table in found)
    assert pd.factorize(np.array(hashes))[0].tolist() == [0, 1, 0, 2]
    # Stores keep these numbers, so they may never change.
    assert hashes[0] == 639464881952108352


def test_rows_without_a_group_stand_alone():
    groups = stored(FRAME.assign(g=["p", None] * 20), label="y", group="g").attrs["groups"]
    assert (len(set(groups[::2])), len(set(groups))) == (1, 21)


def test_new_rows_need_no_label_and_no_group():
    frame, options = FRAME.assign(g=np.arange(40) // 4), {"label": "y", "group": "g"}
    bare = stored_like(frame, frame[["v", "a"]], options)
    blank = stored_like(frame, frame.assign(y=np.nan), options)
    for table in (bare, blank):
        assert cells(table) == [[k + 0.5, None] for k in range(40)]
        assert (table.attrs["target"].classes, table.attrs["target"].class_rows) == ([0, 1], [0, 0])
    assert bare.attrs["groups"] is None
    assert blank.attrs["groups"] == stored(frame, **options).attrs["groups"]


def test_binary_ids_and_groups():
    ids = pa.array([hashlib.md5(bytes([k // 2])).digest() for k in range(40)], pa.binary(16))
    table = stored(pa.table(FRAME).append_column("key", ids), label="y", id="key", group="key")
    assert len(set(table.attrs["groups"])) == 20
