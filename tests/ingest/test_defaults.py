"""Words among numbers, numbers and dates as text, keys, and spellings."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks
from ingest.stored import cells, stored, stored_like

from daskcomplexity import InputError
from daskcomplexity.ingest import sketches
from daskcomplexity.ingest.readers import source
from daskcomplexity.storage.missing import word_codes

ROW, RANDOM = np.arange(200), np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RANDOM.normal(size=200).round(3), "b": RANDOM.normal(size=200).round(3)})
FRAME["y"] = np.where(FRAME["a"] > 0, "yes", "no")
AGES = RANDOM.integers(18, 90, 200)
DAYS = pd.date_range("2020-01-01", periods=200)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 64)


@pytest.fixture(params=["frame", "csv", "parquet"])
def held(request, tmp_path):
    def hold(frame):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{request.param}"
        if request.param == "frame":
            return frame
        getattr(frame, f"to_{request.param}")(path, index=False)
        return path

    return hold


def with_text(values, texts):
    return [texts.get(row, str(value)) for row, value in enumerate(values)]


def described(table, name):
    return next(column for column in table.attrs["table"].features if column["name"] == name)


def words_in(table, name):
    words, codes = described(table, name)["words"], word_codes(table[name].to_numpy())
    return {int(row): words[codes[row] - 1] for row in np.flatnonzero(codes)}


def notes(table):
    return " ".join(table.attrs["notes"])


def test_words_among_numbers_are_missing_and_remembered(held):
    words = {3: "unknown", 150: "-", 199: "unknown", 70: "-inf"}
    table = stored(held(FRAME.assign(a=with_text(FRAME["a"], words | {9: "NA"}))), label="y")
    np.testing.assert_array_equal(table["a"], FRAME["a"].mask(np.isin(ROW, [9, *words])))
    assert words_in(table, "a") == words and table.attrs["codes"] == []
    assert '"unknown", "-", in 3 cells' in notes(table) and "infinite numbers are read as missing, in 1 cell" in notes(
        table
    )


@pytest.mark.parametrize("words, kind", [(10, "number"), (11, "nominal")])
def test_numbers_must_fill_95_percent(words, kind, held):
    table = stored(held(FRAME.assign(a=with_text(FRAME["a"], dict.fromkeys(range(5, 5 + words), "x")))), label="y")
    assert described(table, "a")["kind"] == kind


@pytest.mark.parametrize("text", ["<5", "12 kg", "1-3"])
def test_text_with_a_digit_among_numbers_is_refused(text, held):
    data = held(FRAME.assign(a=with_text(FRAME["a"], {5: "unknown", 130: text})))
    with pytest.raises(InputError, match=f'"a" .*"{text}" at row 130.*--nominal a'):
        stored(data, label="y")
    assert stored(data, label="y", nominal="a")["a"][130] == text


def test_words_among_dates_and_printed_vectors(held):
    vectors = with_text([[1, 2, row] for row in range(200)], {8: "failed"})
    table = stored(held(FRAME.assign(day=with_text(DAYS.date, {7: "never"}), v=vectors)), label="y")
    assert words_in(table, "day") == {7: "never"} and table["day"][1] == DAYS[1].timestamp()
    assert np.flatnonzero(np.isnan(table.attrs["vectors"]).any(axis=1)).tolist() == [8]


def test_a_label_keeps_its_words(held):
    assert set(stored(held(FRAME.assign(y=with_text(ROW % 2, {4: "unknown"}))), label="y")["y"]) == {
        "0",
        "1",
        "unknown",
    }


def test_new_rows_keep_the_stored_words_and_may_bring_others():
    old = FRAME.assign(a=with_text(FRAME["a"], {3: "refused"}))
    new = FRAME[:6].assign(a=["refused"] * 4 + ["0.5", "gone"], b=["-", "1", "2", "3", "4", "5"])
    table = stored_like(old, new, {"label": "y"})
    assert described(table, "a")["words"] == ["refused", "gone"] and words_in(table, "b") == {0: "-"}
    with pytest.raises(InputError, match='"a" must hold numbers, but has "low"'):
        stored_like(old, new.assign(a=["low", "high"] * 3), {"label": "y"})


def test_a_nan_from_another_program_is_no_word():
    marked = np.array([0x7FF8000000000001], np.uint64).view(np.float64)[0]
    table = stored({"a": np.r_[marked, np.inf, FRAME["a"][2:]], "y": FRAME["y"]}, label="y")
    assert words_in(table, "a") == {1: "inf"}


def test_infinite_numbers_are_missing_and_counted():
    vectors = np.ones((200, 3))
    vectors[4, 1] = -np.inf
    data = {**FRAME.assign(b=FRAME["b"].mask(ROW < 3, np.inf)), "v": vectors}
    reading = analyze(data, label="y", measures="duplicates").summary["reading"]
    assert reading["missing"] == {"b": 3, "v": 1} and len(reading["notes"]) == 2


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%B %d, %Y"])
def test_dates_and_decimals_as_text_are_read_as_in_a_text_file(form, held):
    table = stored(held(FRAME.assign(b=[f" {value}" for value in FRAME["b"]], day=DAYS.strftime(form))), label="y")
    assert cells(table) == cells(stored(FRAME.assign(day=DAYS), label="y")) and table.attrs["codes"] == []


@pytest.mark.parametrize(
    "text, cure", [("{},5", "--decimal"), ("${}.50", "plain numbers"), ("0{}/02/2024", "two ways")]
)
def test_text_with_two_readings_is_refused_as_in_a_text_file(text, cure, held):
    with pytest.raises(InputError, match=cure):
        stored(held(FRAME.assign(b=[text.format(1 + row % 9) for row in ROW])), label="y")


@pytest.mark.parametrize(
    "values, kind",
    [
        (with_text(AGES, {}), "nominal"),
        (with_text(AGES, {5: "unknown"}), "number"),
        (with_text(ROW % 7, {5: "unknown"}), "nominal"),
        (with_text(AGES + 10_000, {5: "unknown"}), "nominal"),
        (with_text([f"0{age}" for age in AGES * 2], {5: "unknown"}), "nominal"),
        ([f"1.{row % 3}.{row % 5}" for row in ROW], "nominal"),
    ],
)
def test_whole_numbers_as_text_stay_codes_unless_a_word_explains_the_text(values, kind):
    assert described(stored(FRAME.assign(b=values), label="y"), "b")["kind"] == kind


@pytest.mark.parametrize("rows", [[5], [5, 150]])
def test_numbers_that_share_a_column_with_a_word_are_no_codes(rows, tmp_path):
    frame = FRAME.assign(b=pd.Series(AGES + 1900, dtype=object).mask(np.isin(ROW, rows), "unknown"))
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for data in (frame, frame[:60], frame.to_dict("list"), tmp_path / "t.jsonl"):
        assert stored(data, label="y")["b"][4:6].fillna(0).tolist() == [AGES[4] + 1900, 0]


KEYS = {
    "n": 7 + 3 * ROW,
    "long": 7 * 10**17 + ROW,
    "shuffled": RANDOM.permutation(200),
    "CustomerId": RANDOM.choice(10**9, 200, replace=False),
    "hash_id": np.uint64(2**63) + ROW.astype(np.uint64),
    "Unnamed: 0": ROW % 120,
    "code": [f"K{value:x}" for value in RANDOM.choice(10**9, 200, replace=False)],
    "repeated": [f"K{min(row, 195)}" for row in ROW],
}
NO_KEYS = {
    "income": np.sort(RANDOM.choice(10**6, 200, replace=False)),
    "quarters": ROW / 4,
    "almost": ROW + (ROW == 64) * 10**4,
    "day": DAYS,
    "month": pd.period_range("1990-01", periods=200, freq="M").astype(str),
    "review": [f"order {row} came rather late" for row in ROW],
    "shop": [f"S{row % 100}" for row in ROW],
    "rare": [f"K{row}" if row % 2 else None for row in ROW],
}


def test_counters_and_keys_are_carried(held):
    data = held(FRAME.assign(**KEYS, **NO_KEYS))
    with small_blocks():
        result = analyze(data, label="y", measures="duplicates")
    reading, rows = result.summary["reading"], result.to_dataframe().compute()
    assert reading["keys"] == list(KEYS) and {*reading["numeric"], *reading["nominal"], *reading["text"]} == {
        "a",
        "b",
        *NO_KEYS,
    }
    assert cells(rows[list(KEYS)]) == cells(pd.DataFrame(KEYS).astype({"hash_id": str}))
    assert sum("is carried and is no feature" in note for note in reading["notes"]) == len(KEYS)


def test_keys_are_found_from_a_sample_of_many_values(monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 3000)
    rows = np.arange(3 * sketches._SIZE)
    text = {"key": rows, "pairs": rows % 6000, "common": np.where(rows % 3, rows, 0)}
    frame = pd.DataFrame({name: [f"K{value}" for value in values] for name, values in text.items()})
    assert stored(frame.assign(y=rows % 2), label="y").attrs["features"] == ["pairs", "common"]


def test_an_index_that_was_saved_after_a_filter_is_carried(tmp_path):
    FRAME.set_axis(np.sort(RANDOM.choice(10**4, 200, replace=False))).to_csv(tmp_path / "t.csv")
    assert stored(tmp_path / "t.csv", label="y").attrs["features"] == ["a", "b"]


def test_keys_that_are_asked_for_or_alone_stay_features():
    frame = FRAME.assign(n=ROW)
    assert stored(frame, label="y", features=["a", "n"]).attrs["features"] == ["a", "n"]
    assert stored(frame.assign(a=1.5, b=None), label="y").attrs["features"] == ["a", "b", "n"]
    assert stored(frame[["a", "n"]].to_numpy(), frame["y"]).attrs["features"] == ["x0", "x1"]


def test_a_counter_is_recorded():
    found = [stored(FRAME.assign(n=ROW), label="y", **options).attrs["table"].counter for options in ({}, {"id": "n"})]
    assert (
        found == ["n", "n"] and stored(FRAME.assign(n=KEYS["shuffled"])[5:], label="y").attrs["table"].counter is None
    )


def test_new_rows_may_have_the_keys_or_lack_them():
    old = FRAME.assign(n=ROW)[["a", "n", "b", "y"]]
    result = analyze(old, label="y", measures="duplicates")
    for new in (old[:5], old[:5].drop(columns="n"), old[:5].drop(columns="y").to_numpy()):
        assert result.score(new).summary["duplicates"]["rows_in_reference"] == 5
    assert result.score(old[9:12]).to_dataframe().compute()["n"].tolist() == [9, 10, 11]
    assert "n" in stored_like(old, old, {"label": "y", "features": ["a", "n"]}).attrs["features"]


def respelled(values):
    return [
        (value, value, value.upper(), f"{value.title()} ", f"{value}.")[row % 5] for row, value in enumerate(values)
    ]


def test_spellings_are_joined(held):
    colours = np.array(["red", "dark blue"])[ROW % 2]
    data = held(FRAME.assign(c=respelled(colours), y=respelled(FRAME["y"])))
    table = stored(data, label="y")
    assert (table["c"].tolist(), table["y"].tolist()) == (list(colours), list(FRAME["y"]))
    assert '"RED" as "red"' in notes(table) and '"NO" as "no"' in notes(table) and table.attrs["codes"] == []
    assert stored(data, label="y", keep_spellings=True)[["c", "y"]].nunique().tolist() == [8, 8]


def test_digits_keep_the_spaces_between_them():
    spelled = ["<=50K", "<=50K", "<= 50K.", "1 2", "12", "10²", "102", "."]
    assert set(stored(FRAME.assign(y=np.resize(spelled, 200)), label="y")["y"]) == set(spelled) - {"<= 50K."}


def test_case_that_carries_meaning_is_kept():
    genes = np.where(FRAME["y"] == "yes", np.array(["AA", "Aa", "Aa "])[ROW % 3], "aa")
    frame = FRAME.assign(letter=np.array(["a", "A", "a "])[ROW % 3], gene=genes, other=np.array(["Bb", "BB"])[ROW % 2])
    table = stored(frame.drop(columns="y"), frame["y"].to_numpy())
    assert [sorted(set(table[name])) for name in ("letter", "gene", "other")] == [
        ["A", "a"],
        ["AA", "Aa", "aa"],
        ["BB", "Bb"],
    ]
    assert "stay apart, because their labels differ" in notes(table)
    with pytest.raises(InputError, match="only one class.*keep_spellings"):
        stored(frame, label="gene")


def test_codes_among_many_levels_keep_their_case():
    codes = [f"{'k' if row % 2 else 'K'}{row // 2 % 300}" for row in range(1200)]
    table = stored({"c": codes, "y": np.arange(1200) % 7}, label="y")
    assert table["c"].tolist() == codes and table.attrs["codes"] == ["similar_spellings"]


def test_new_spellings_take_the_stored_level_and_class():
    old = FRAME.assign(c=np.array(["red", "blue", "a", "A"])[ROW % 4])
    new = FRAME[:5].assign(c=["RED ", "a ", "Green", "green", "green"], y=["Yes", "NO.", "no", "Maybe", "maybe "])
    table = stored_like(old, new, {"label": "y"})
    assert table["c"].tolist() == ["red", "a", "green", "green", "green"]
    assert table["y"].tolist() == ["yes", "no", "no", "Maybe", "Maybe"]
    assert cells(stored_like(old, new, {"label": "y", "keep_spellings": True})[["c", "y"]]) == cells(new[["c", "y"]])


@pytest.mark.parametrize("keep", [False, True])
def test_codes_that_gain_or_lose_a_gap_are_the_stored_codes(held, keep):
    whole = FRAME.assign(shop=np.array([1, 2, 10**15])[ROW % 3])
    gappy = whole.assign(shop=whole["shop"].where(ROW > 0))
    for old, new in ((whole, gappy), (gappy, whole)):
        table = stored_like(held(old), held(new), {"label": "y", "nominal": "shop", "keep_spellings": keep})
        assert described(table, "shop")["levels"] == 3
