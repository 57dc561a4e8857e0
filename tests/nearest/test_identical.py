"""Identical means identical as given, whatever the type. Empty rows are no copies."""

import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import analyze, small_blocks

import daskcomplexity as dc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW, RANDOM = np.arange(300), np.random.default_rng(0)
LABELS = ROW % 2
REPEATED = np.minimum(ROW, 297)  # Only the last three rows are copies.
CLOSE = {
    "integers": 7 * 10**17 + REPEATED,
    "unsigned": np.uint64(2**63) + REPEATED.astype(np.uint64),
    "times": pd.to_datetime(17 * 10**17 + 20 * REPEATED),
    "durations": pd.to_timedelta(10**17 + REPEATED),
    "decimals": [Decimal(f"1.{row:025}1") for row in REPEATED],
    "wide decimals": [Decimal(10**25 + int(row)) for row in REPEATED],
}


def copies(data, **options):
    return analyze(data, label="y", measures="duplicates", **options)


def found(result):
    return result.summary["duplicates"]


@pytest.mark.parametrize("kind", CLOSE)
def test_values_that_float64_confuses_are_no_copies(kind):
    frame = pd.DataFrame({"v": CLOSE[kind], "flag": ROW < 100, "y": LABELS})
    with small_blocks():
        result = copies(frame[100:].assign(flag=ROW[100:] < 200), features=["v", "flag"])
        assert (found(result)["rows"], found(result)["groups"]) == (3, 1)
        assert found(result.score(frame.assign(flag=ROW < 200)))["rows_in_reference"] == 200


@pytest.mark.parametrize("kind", ["integers", "unsigned", "times", "decimals", "wide decimals"])
def test_the_same_holds_in_a_text_file(kind, tmp_path):
    frame = pd.DataFrame({"v": CLOSE[kind], "flag": ROW < 200, "y": LABELS})
    frame[100:].to_csv(tmp_path / "t.csv", index=False)
    result = copies(tmp_path / "t.csv", features=["v", "flag"])
    assert (found(result)["rows"], found(result.score(frame))["rows_in_reference"]) == (3, 200)


def typed_rows():
    """Sixty rows in the types that the release of format 2 rounded badly, and in others."""
    random = np.random.default_rng(1)
    times = pd.to_datetime(17 * 10**11 + random.integers(0, 10**10, 60), unit="ms")
    prices = [f"{value:.2f}" for value in random.normal(size=60)]
    accounts = 7 * 10**17 + 1000 * random.permutation(60) + 1
    first = {"at": times.as_unit("ns"), "price": list(map(Decimal, prices)), "account": accounts, "y": LABELS[:60]}
    second = {"at": times.as_unit("ms"), "price": list(map(float, prices)), "account": accounts * 1.0, "y": LABELS[:60]}
    return pa.table(first), pa.table(second)


def test_rows_are_known_again_in_other_types(tmp_path):
    first, second = typed_rows()
    first.to_pandas().to_csv(tmp_path / "t.csv", index=False)
    single = second.set_column(1, "price", second["price"].cast(pa.float32()))
    for stored in (first, single):
        result = copies(stored)
        for new in (first, second, single, tmp_path / "t.csv"):
            assert found(result.score(new))["rows_in_reference"] == 60


def test_rows_are_known_again_by_a_store_of_format_2(tmp_path):
    """types-2.zip holds `typed_rows()[0]`, with a counter and two spellings of a level, and how it scored them."""
    shutil.unpack_archive(Path(__file__).with_name("types-2.zip"), tmp_path)
    result, (first, second) = dc.open_result(tmp_path / "run.zarr"), map(with_old_features, typed_rows())
    scored = result.score(first)
    np.testing.assert_allclose(np.asarray(scored.confidence), np.load(tmp_path / "confidence.npy"), atol=1e-6)
    assert found(scored)["rows_in_reference"] == found(result.score(second))["rows_in_reference"] == 60
    close = first.take([0, 0]).set_column(2, "account", pa.array([7 * 10**17, 7 * 10**17 + 1]))
    assert found(result.score(close))["rows"] == 0


def with_old_features(table):
    table = table.append_column("n", pa.array(ROW[:60]))
    return table.append_column("c", pa.array(["red", "Red", "blue"] * 20))


def test_different_words_for_a_missing_number_are_different_rows():
    words = {0: "unknown", 1: "unknown", 2: "-", 3: None}
    frame = pd.DataFrame({"a": [words.get(row, f"{row}.5") for row in range(300)], "b": ROW // 9, "y": LABELS})
    assert found(copies(frame))["rows"] == 2


@pytest.mark.parametrize("kind", ["values", "vector", "vector beside a level"])
def test_empty_rows_are_counted_and_are_no_copies(kind):
    empty = (ROW < 140) | (ROW == 200)
    columns = {"v": [None if gap else [row, 1.0] for row, gap in zip(REPEATED, empty)]}
    if kind == "values":
        columns = {"a": np.where(empty, np.nan, REPEATED), "c": np.where(empty, None, "x")}
    elif kind != "vector":
        columns["c"] = "x"
    frame = pd.DataFrame({**columns, "y": LABELS})
    with small_blocks():
        result = copies(frame)
        scored = result.score(frame)
    assert (found(result)["rows"], found(result)["empty_rows"], result.summary["reading"]["empty_rows"]) == (
        3,
        141,
        141,
    )
    assert (found(scored)["rows_in_reference"], found(scored)["empty_rows"]) == (159, 141)
    assert found(result.score(frame[:9]))["rows_in_reference"] == 0
