"""Values keep their meaning, whichever program wrote them."""

import datetime
import decimal
import io
import json
import subprocess
import sys

import fsspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest.stored import cells, raw, stored
from pyarrow import feather

from daskcomplexity import InputError
from daskcomplexity.ingest.readers import lines, open_source, source, spread
from daskcomplexity.settings import Reading

FRAME = pd.DataFrame({"a": np.arange(12) % 5 / 4, "y": list("pq") * 6})
TABLE = pa.table(FRAME)


def stream(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, 5)
    return sink.getvalue()


@pytest.fixture(params=["memory", "parquet", "feather", "stream"])
def saved(request, tmp_path):
    """Gives an Arrow table back as each kind of input that keeps its metadata."""

    def save(table):
        path = tmp_path / "table"
        if request.param == "parquet":
            pq.write_table(table, path, row_group_size=5)
        elif request.param == "feather":
            feather.write_feather(table, path, chunksize=5)
        elif request.param == "stream":
            path.write_bytes(stream(table))
        return table if request.param == "memory" else path

    return save


def jsonl(folder, rows):
    (folder / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "t.jsonl"


@pytest.mark.parametrize("remote", [False, True])
def test_joined_streams_give_all_their_rows(tmp_path, remote):
    url = f"memory:/{tmp_path}/t.arrow" if remote else f"{tmp_path}/t.arrow"
    fs, path = fsspec.url_to_fs(url)
    fs.pipe_file(path, stream(TABLE[:0]) + stream(TABLE[:7]) + stream(TABLE[7:].select(["y", "a"])))
    assert raw(url) == cells(FRAME)
    fs.pipe_file(path, stream(TABLE) + stream(TABLE.select(["a"])))
    with pytest.raises(InputError, match='several Arrow streams, and only some have "y"'):
        raw(url)
    fs.pipe_file(path, stream(TABLE) + stream(TABLE)[:-40])
    with pytest.raises(InputError, match="not a whole Arrow"):
        raw(url)


@pytest.mark.parametrize("write", [FRAME.to_feather, pl.from_pandas(FRAME).write_ipc, FRAME.to_parquet])
def test_joined_files_with_a_footer_are_refused(tmp_path, write):
    write(tmp_path / "t")
    assert raw(tmp_path / "t") == cells(FRAME)
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes() * 2)
    with pytest.raises(InputError, match="files joined into one"):
        raw(tmp_path / "t")


@pytest.mark.parametrize("first", [2**63 - 3, 2**64, -(2**70), 10**40])
def test_long_json_integers_keep_every_digit(tmp_path, monkeypatch, first):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 100)
    path = jsonl(tmp_path, ({"key": first + k, "a": k % 5, "y": first + 2 + k % 2} for k in range(12)))
    assert [str(row[0]) for row in raw(path)] == [str(first + k) for k in range(12)]
    assert list(map(str, stored(path, label="y", id="key")["y"])) == [str(first + 2), str(first + 3)] * 6


def test_long_json_integers_beside_other_numbers(tmp_path):
    path = jsonl(tmp_path, [{"whole": 2**53 + 1, "real": 2**64}, {"whole": 2.0, "real": 0.5}])
    assert raw(path) == [[2**53 + 1, 2.0**64], [2, 0.5]]


@pytest.mark.parametrize("values, classes", [([True, False], {"true", "false"}), ([1.0, 2.0], {"1", "2"})])
def test_a_json_value_has_one_spelling_in_every_block(tmp_path, monkeypatch, values, classes):
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 100)
    path = jsonl(tmp_path, ({"a": k % 7, "y": "maybe" if k == 30 else values[k % 2]} for k in range(40)))
    assert set(stored(path, label="y")["y"]) == {*classes, "maybe"}


@pytest.mark.parametrize("nested", [False, True])
def test_json_rows_with_different_keys_take_little_memory(tmp_path, nested):
    rows = ({"a": k % 7, "y": k % 2, **({"more": {f"k{k}": 1}} if nested else {f"k{k}": 1})} for k in range(30_000))
    path = jsonl(tmp_path, rows)
    pool = pa.proxy_memory_pool(previous := pa.default_memory_pool())
    pa.set_memory_pool(pool)
    try:
        if not nested:
            with pytest.raises(InputError, match="over 20,000 different keys"):
                open_source(path, Reading())
        parts = open_source(path, Reading(features=("a",))).parts
        assert sum(len(batch) for part in parts for batch in part(["a", "y"])) == 30_000
    finally:
        pa.set_memory_pool(previous)
    assert 0 < pool.max_memory() < 50e6


def test_pandas_categoricals_periods_and_intervals(saved):
    frame = pd.DataFrame(
        {
            "postcode": pd.Categorical([10001, 94110, 10001]),
            "month": pd.PeriodIndex(["1970-02", None, "1969-12"], freq="M"),
            "band": pd.arrays.IntervalArray.from_breaks([0, 1, 5, 9]),
            "y": list("pqp"),
        }
    )
    expected = [
        ["10001", 31 * 86400, "(0, 1]", "p"],
        ["94110", None, "(1, 5]", "q"],
        ["10001", -31 * 86400, "(5, 9]", "p"],
    ]
    assert cells(stored(saved(pa.table(frame)), label="y")) == expected


def test_periods_where_pandas_has_not_registered_their_type(tmp_path):
    pd.DataFrame({"year": pd.PeriodIndex(["2024"], freq="Y")}).to_parquet(tmp_path / "t.parquet")
    script = "import sys; from ingest.stored import raw; print(raw(sys.argv[1])[0][0])"
    script = f"import sys; sys.path[:] = {sys.path}; {script}"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.parquet"]).startswith(b"2024-01-01")


@pytest.mark.parametrize("rows", [slice(3, None), slice(None, None, -2)])
def test_the_index_of_a_sliced_frame(saved, rows, monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 1)
    monkeypatch.setattr(spread, "PART_BYTES", 100)
    frame = FRAME.rename_axis("case")[rows]
    data = saved(pa.Table.from_pandas(frame))
    assert [row[-1] for row in raw(data)] == list(frame.index)
    assert list(open_source(data, Reading()).index.values()) == ["case"]
    # Slicing an Arrow table keeps metadata that no longer fits it.
    assert open_source(saved(pa.Table.from_pandas(frame)[1:]), Reading()).names == ["a", "y"]


def with_class_labels(codes, names):
    features = {"a": {"dtype": "float64", "_type": "Value"}, "y": {"names": names, "_type": "ClassLabel"}}
    table = pa.table({"a": FRAME.a[: len(codes)], "y": codes})
    return table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})


@pytest.mark.parametrize(
    "names, labels",
    [
        (["neg", "unused", "pos"], ["pos", None, "neg", "pos"]),
        (["crane", "dog", "crane"], ["crane (2)", None, "crane (0)", "crane (2)"]),
        (["0", "1", "2"], [2, None, 0, 2]),
    ],
)
def test_hugging_face_class_labels(saved, names, labels):
    assert stored(saved(with_class_labels([2, -1, 0, 2], names)), label="y")["y"].tolist() == labels
    with pytest.raises(InputError, match='"y" has the class code 3'):
        raw(saved(with_class_labels([0, 3], names)))


SPARK = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
RECORDS = [
    {"type": 0, "size": 3, "indices": [1], "values": [2.0]},
    {"type": 1, "values": [1.0, 0.0, 3.0]},
    None,
    {"type": 0, "size": 3, "indices": [], "values": []},
    {"type": 0, "size": 3, "indices": [0, 2], "values": [4.0, 5.0]},
] * 2
VECTORS = [[[0, 2, 0]], [[1, 0, 3]], [None], [[0, 0, 0]], [[4, 0, 5]]] * 2


def test_spark_vectors(saved):
    data = saved(pa.table({"v": pa.array(RECORDS, SPARK)}))
    assert (raw(data), open_source(data, Reading()).widths) == (VECTORS, {"v": 3})
    for record, message in (
        ({"indices": [3]}, "do not fit"),
        ({"indices": []}, "do not fit"),
        ({"size": 2**30}, "limit"),
    ):
        with pytest.raises(InputError, match=f'"v" .*{message}'):
            raw(saved(pa.table({"v": pa.array([RECORDS[0] | record], SPARK)})))


def test_spark_vectors_in_json_and_pandas(tmp_path):
    assert raw(jsonl(tmp_path, ({"v": record} for record in RECORDS))) == VECTORS
    assert raw(jsonl(tmp_path, [{"v": RECORDS[1]}])) == VECTORS[1:2]
    assert raw(pa.table({"v": pa.array(RECORDS, SPARK)}).to_pandas()) == VECTORS


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["u", "v", "w"]), pl.String])
def test_polars_text_as_an_id_and_a_group(tmp_path, dtype):
    frame = pl.from_pandas(FRAME).with_columns(pl.Series("site", list("uvw") * 4, dtype))
    frame.write_ipc(tmp_path / "t.arrow")
    expected = stored(FRAME.assign(site=list("uvw") * 4), label="y", group="site").attrs["groups"]
    for data in (frame, tmp_path / "t.arrow"):
        assert stored(data, label="y", id="site", group="site").attrs["groups"] == expected


def test_a_type_that_we_do_not_take_in_a_pandas_frame():
    frame = FRAME.assign(runs=pd.arrays.ArrowExtensionArray(ODD_COLUMNS["run ends"]))
    assert cells(stored(frame, label="y", drop="runs")) == cells(FRAME)
    with pytest.raises(InputError, match='"runs" holds run_end_encoded'):
        stored(frame, label="y")


def test_polars_types_that_arrow_lacks(tmp_path):
    frame = pl.from_pandas(FRAME).with_columns(pl.Series("wide", range(12), pl.Int128))
    assert cells(stored(frame, label="y", drop="wide")) == cells(FRAME)
    frame.write_ipc(tmp_path / "t.arrow")
    frame.write_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.arrow", tmp_path / "t.parquet"):
        with pytest.raises(InputError, match='"wide" .*Int128'):
            stored(data, label="y")


BITS = [0, 1, 1] * 4
ODD_COLUMNS = {
    "run ends": pa.compute.run_end_encode(pa.array(BITS)),
    "interval": pa.array([(bit, 1, 0) for bit in BITS], pa.month_day_nano_interval()),
    "union": pa.UnionArray.from_sparse(pa.array(BITS, pa.int8()), [pa.array(BITS), pa.array(list("abc") * 4)]),
    "map": pa.array([[("k", bit)] for bit in BITS], pa.map_(pa.string(), pa.int8())),
    "record": pa.array([{"k": bit} for bit in BITS]),
    "lists of text": pa.array([[str(bit)] for bit in BITS], pa.list_(pa.string_view())),
    "list views": pa.array([[bit, 1] for bit in BITS], pa.list_view(pa.int8())),
    "bytes": pa.array([bytes([bit]) for bit in BITS], pa.binary_view()),
    "categories of bytes": pa.array([bytes([200 + bit]) for bit in BITS]).dictionary_encode(),
    "categories of lists": pa.DictionaryArray.from_arrays(BITS, [[1], [2]]),
    "uuid": pa.array([bytes([bit] * 16) for bit in BITS], pa.uuid()),
    "bool8": pa.array(BITS, pa.int8()).cast(pa.bool8()),
    "half": pa.array(np.array(BITS, np.float16)),
    "decimal": pa.array(map(decimal.Decimal, BITS), pa.decimal256(50)),
    "time": pa.array([datetime.time(bit) for bit in BITS]),
    "duration": pa.array(BITS, pa.duration("s")),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((12, 2, 2))),
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_any_arrow_type_is_read_or_refused_by_name(tmp_path, kind):
    table = TABLE.append_column("odd", ODD_COLUMNS[kind])
    (tmp_path / "t.arrow").write_bytes(stream(table))
    assert cells(stored(table, label="y", drop="odd")) == cells(FRAME)
    for data in (table, tmp_path / "t.arrow"):
        for options in ({}, {"id": "odd", "group": "odd"}, {"label": "odd"}):
            try:
                assert len(stored(data, **{"label": "y", **options})) == 12
            except InputError as error:
                assert '"odd"' in str(error) or "The label holds a record" in str(error)
