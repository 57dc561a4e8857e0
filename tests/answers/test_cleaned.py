"""The cleaned table: the user's own columns, with only the changes that were asked for."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import small_blocks

import daskcomplexity as dc
from daskcomplexity.cli import main

QUICK = {"label": "y", "measures": "duplicates"}


def typed_table(rows=300):
    rng = np.random.default_rng(0)
    few, gaps = rng.integers(5, size=rows), rng.random(rows) < 0.1
    nanoseconds = 1_700_000_000 * 10**9 + rng.integers(10**16, size=rows)
    columns = {
        "small": few.astype("i1"),
        "y": pd.Categorical.from_codes(few % 2, ["low", "high"], ordered=True),
        "long": 2**62 + few,
        "gappy": pd.arrays.IntegerArray(2**60 + few, gaps),
        "single": rng.random(rows, "f4"),
        "double": np.where(gaps, np.nan, np.where(few == 0, np.inf, rng.random(rows))),
        "flag": few > 2,
        "maybe": pd.arrays.BooleanArray(few > 1, gaps),
        "moment": pd.to_datetime(nanoseconds, utc=True).tz_convert("Europe/Paris").where(~gaps),
        "day": [datetime.date(2024, 1, 1 + k) for k in few],
        "wait": pd.to_timedelta(nanoseconds % 10**13),
        "price": [Decimal(f"{k}.10") for k in few],
        "size": pd.Categorical.from_codes(np.where(gaps, -1, few % 3), ["S", "M", "L"], ordered=True),
        "code": pd.Categorical(few * 10),
        "word": pd.Series(np.array(["=a", "b", "c", "d", "e"])[few]).where(~gaps),
        "aged": ["unknown" if row == 7 else f"{k}.50" for row, k in enumerate(few)],
        "vector": list(rng.random((rows, 3), "f4")),
        "id": 2**62 + 7 * rng.permutation(rows),
        "site": few * 3,
        "remark": pd.arrays.IntegerArray(few, gaps),
        "seen": few == 1,
    }
    return pd.DataFrame(columns).set_axis(pd.Index(rng.permutation(rows) + 5, name="position"))


def test_the_users_own_columns_and_types_come_back(tmp_path):
    frame = typed_table()
    with small_blocks():
        result = analyze(
            frame.assign(unused=1), id="id", group="site", carry=["remark", "seen"], drop="unused", **QUICK
        )
    assert not {"remark", "seen"} & {*result.summary["reading"]["numeric"], *result.summary["reading"]["nominal"]}
    assert list(result.to_dataframe().compute()["seen"]) == list(frame["seen"])
    changes = result.export(tmp_path / "clean.parquet", cleaned=True)
    assert changes["rows"] == len(frame) and 'lacks "unused"' in changes["sentence"]
    assert result.export(f"{tmp_path}/parts/", cleaned=True)["rows"] == len(frame)
    frame.to_parquet(tmp_path / "given.parquet")
    for path in ("clean.parquet", "parts"):
        found, given = pd.read_parquet(tmp_path / path), pd.read_parquet(tmp_path / "given.parquet")
        pd.testing.assert_frame_equal(found, given, check_exact=True)
    result.export(tmp_path / "clean.csv", cleaned=True)
    text = pd.read_csv(tmp_path / "clean.csv", dtype=str)
    assert list(text["gappy"].dropna()) == list(frame["gappy"].dropna().astype(str))
    assert set(text["word"].dropna()) == {"'=a", "b", "c", "d", "e"}


def test_a_text_file_comes_back_as_it_was_written(tmp_path, capsys):
    lines = ["id,count,y,ratio,long,when,age,zip"]
    for k in range(60):
        age, count = "unknown" if k == 3 else 20 + k % 7, "" if k == 5 else k % 4
        lines.append(f"{k:03},{count},{k % 2},{k % 5}.0,{10**18 + k % 3},{13 + k % 9}/02/2024,{age},0{k % 3}1")
    (tmp_path / "in.csv").write_text("\n".join(lines))
    (tmp_path / "r.csv").write_text("id,label,drop\n002,1,\n004,,x\n")
    store, out = str(tmp_path / "run.zarr"), tmp_path / "out.csv"
    options = ["--label=y", "--id=id", "--measures=duplicates", f"--reviews={tmp_path}/r.csv"]
    assert main(["analyze", str(tmp_path / "in.csv"), "--output", store, *options]) == 0
    assert main(["export", store, "--cleaned", "--output", str(out)]) == 0
    lines[3] = lines[3].replace("002,2,0", "002,2,1")
    assert out.read_text().splitlines() == lines[:5] + lines[6:]
    assert "Wrote 59 of 60 rows" in (said := capsys.readouterr().out) and "1 relabelled by a review, 1 dropped" in said


def test_one_row_of_each_family_with_the_reviewed_label_or_the_majoritys(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"a": rng.integers(200, size=700) / 7, "y": rng.choice(["p", "q", "r"], 700)})
    reviews = pd.DataFrame({"row": rng.choice(700, 60, replace=False), "label": rng.choice(["p", "q", "r", ""], 60)})
    reviews["drop"] = reviews["label"] == ""
    with small_blocks():
        result = analyze(frame, reviews=reviews, **QUICK)
        changes = result.export(tmp_path / "clean.parquet", cleaned=True, copies="drop")
    frame.loc[reviews["row"], "y"] = reviews["label"].to_numpy()
    expected = []
    for value, family in frame[frame["y"] != ""].groupby("a", sort=False):
        reviewed = family[family.index.isin(reviews["row"])]
        voters = list((reviewed if len(reviewed) else family)["y"])
        is_settled = family.index[0] in reviewed.index
        expected.append((value, voters[0] if is_settled else max(voters, key=voters.count)))
    assert list(pd.read_parquet(tmp_path / "clean.parquet").itertuples(index=False, name=None)) == expected
    assert changes["dropped_copies"] == 700 - reviews["drop"].sum() - len(expected)


def test_rows_with_different_keys_are_no_copies_unless_asked(tmp_path):
    frame = pd.DataFrame({"customer_id": [f"c{k}" for k in [0, *range(59)]], "a": np.arange(60) // 2 / 7})
    result = analyze(frame.assign(y=np.arange(60) // 30), **QUICK)
    changes = result.export(tmp_path / "a.csv", cleaned=True, copies="drop")
    assert (changes["rows"], changes["kept_for_their_keys"]) == (59, 29) and "ignore_keys" in changes["sentence"]
    assert result.export(tmp_path / "a.csv", cleaned=True, copies="drop", ignore_keys=True)["rows"] == 30
    for options, words in [
        ({"copies": "drop"}, "Add cleaned=True"),
        ({"cleaned": True, "suspects": 5}, "suspects is 5"),
        ({"cleaned": True, "suspects": "drop"}, '"model" was not among'),
    ]:
        with pytest.raises(dc.InputError, match=words):
            result.export(tmp_path / "b.csv", **options)


def test_suspects_are_dropped_or_relabelled_only_on_request(tmp_path):
    rng = np.random.default_rng(2)
    truth = np.arange(400) % 2
    frame = pd.DataFrame(rng.standard_normal((400, 2)) + 6 * truth[:, None], columns=["a", "b"])
    frame["y"] = np.where(np.arange(400) < 30, 1 - truth, truth)
    result = analyze(frame, label="y", measures="model", reviews=pd.DataFrame({"row": [0], "label": [1]}))
    expected = {None: frame, "drop": frame.drop(range(1, 30)), "relabel": frame.assign(y=np.r_[1, truth[1:]])}
    for action, table in expected.items():
        result.export(tmp_path / "clean.parquet", cleaned=True, suspects=action)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet"), table.reset_index(drop=True))
