"""A review list goes out, is filled in, and comes back."""

import csv
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import small_blocks

import daskcomplexity as dc
from daskcomplexity.cli import main

CLASSES = np.array(["=cat", "007", "é dog"])
QUICK = {"label": "y", "measures": "duplicates"}


def table(rows=600):
    """Three plain classes with a tenth of the labels flipped, and the true labels."""
    rng = np.random.default_rng(0)
    true = rng.integers(3, size=rows)
    given = np.where(rng.random(rows) < 0.1, (true + rng.integers(1, 3, rows)) % 3, true)
    frame = pd.DataFrame(3.5 * np.eye(3)[true] + rng.standard_normal((rows, 3)) * 0.7, columns=["a", "drop", "c"])
    spellings = ["{:05}", "1234567890123456{:03}", "=A{}", "'{}", "{}E2", "MAR{}", "k{}"]
    ids = [spellings[row % len(spellings)].format(row) for row in range(rows)]
    return frame.assign(id=ids, note="@" + pd.Series(rng.choice(["x", "y"], rows)), y=CLASSES[given]), CLASSES[true]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    frame, truth = table()
    output = tmp_path_factory.mktemp("reviews") / "run.zarr"
    return frame, truth, analyze(frame, label="y", id="id", measures="model", output=output), output


def labels(result):
    return result.to_dataframe().compute()["label"].to_numpy(object, na_value=None)


def as_a_spreadsheet_would(cell):
    assert not re.match(r"[=+@]|-\D", cell), f"{cell} would run as a formula"
    return f"{float(cell):.11g}" if re.fullmatch(r"[\d.]+(E\d)?", cell) else cell


def fill_in(path, answer):
    """Without `row`, so that only the ids can match the lines."""
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        names = [cell.value for cell in book.active[1]]
        assert not any(cell.data_type == "f" for sheet in book for line in sheet for cell in line)
        for line in book.active.iter_rows(min_row=2):
            assert line[names.index("label")].value is line[names.index("drop")].value is None
            line[names.index("label")].value = answer(line[0].value)
            line[names.index("label")].data_type = "s"
        rows = [line[0].value for line in book.active.iter_rows(min_row=2)]
        book.active.delete_cols(1)
        book.save(path)
        return rows
    names, *lines = csv.reader(path.read_text("utf-8-sig").splitlines())
    lines = [list(map(as_a_spreadsheet_would, line)) for line in lines]
    for line in lines:
        assert line[names.index("label")] == line[names.index("drop")] == ""
        line[names.index("label")] = answer(int(line[0])).replace("007", "7")
    with path.open("w", encoding="cp1252", newline="") as file:
        csv.writer(file, delimiter=";").writerows(line[1:] for line in [names, *lines])
    return [int(line[0]) for line in lines]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_list_survives_a_spreadsheet(first, tmp_path, suffix):
    frame, truth, result, _ = first
    result.export(path := tmp_path / f"list{suffix}", review=40)
    rows = fill_in(path, lambda row: str(truth[row]))
    expected = frame["y"].to_numpy(object).copy()
    expected[rows] = truth[rows]
    with small_blocks():
        reviewed = analyze(frame[::-1], id="id", reviews=path, **QUICK)
    assert list(labels(reviewed)[::-1]) == list(expected)
    assert reviewed.summary["reviews"]["corrected"] == (truth[rows] != frame["y"][rows]).sum() > 35
    with pytest.raises(dc.InputError, match="would be replaced"):
        analyze(result, reviews=path).export(path, review=1)


def test_rounds_add_up_and_never_ask_twice(first, tmp_path, capsys):
    frame, truth, _, output = first
    asked, store = [], str(tmp_path / "loop.zarr")
    for number, (source, count) in enumerate([(str(output), 30), (store, 100)]):
        path = tmp_path / f"{number}.csv"
        assert main(["export", source, "--review", str(count), "--output", str(path)]) == 0
        # The strongest suspect is confirmed, though it is wrong.
        stubborn = pd.read_csv(path)["row"][0] if number == 0 else None
        asked += fill_in(path, lambda row, stubborn=stubborn: frame["y"][row] if row == stubborn else str(truth[row]))
        assert main(["analyze", source, "--reviews", str(path), "--output", store]) == 0
        result = dc.open_result(store)
        assert not result.suspect.compute()[asked].any() and not result.chance_wrong.compute()[asked].any()
        if number == 0:
            left = (labels(result) != truth).sum()
            assert result.summary["reviews"]["worth_another_round"]
            assert result.summary["model"]["wrong_labels"] * len(frame) == pytest.approx(left, abs=6)
            assert result.summary["model"]["suspects"] == pytest.approx(left, abs=4)
    found = result.summary["reviews"]
    assert len(set(asked)) == found["rows"] == 130
    assert (labels(result) != truth).sum() == 1
    assert [entry["rows"] for entry in found["rounds"]] == [30, 100] and found["rounds"][0]["wrong"] == 29
    assert found["worth_another_round"] is False and found["sentence"] in capsys.readouterr().out
    result.report(tmp_path / "report.html")
    assert found["sentence"] in (tmp_path / "report.html").read_text("utf-8")


def small():
    return pd.DataFrame({"id": [5, 6, 7, 7, 9, 10], "a": [0.5, 0.5, 2, 3, 4, 5], "y": ["p", "q", "p", "q", "p", None]})


def test_blank_drop_and_the_last_word():
    earlier = pd.DataFrame({"id": [5, 6, 9, 10], "label": ["q", None, "q", "Q "], "drop": [None, None, None, None]})
    later = pd.DataFrame({"id": [9.0, 7, 6, 99], "row": [None, 3, None, None], "Label": ["p", "p", "", ""]})
    result = analyze(small(), id="id", reviews=[earlier, later.assign(drop=["", "no", "X", "x"])], **QUICK)
    assert list(labels(result)) == ["q", None, "p", "p", "p", "q"]
    found = result.summary["reviews"]
    assert [found[name] for name in ("confirmed", "corrected", "dropped", "newly_labelled")] == [1, 2, 1, 1]
    assert result.summary["duplicates"]["rows"] == result.summary["unlabelled_rows"] == 0
    assert (
        'row 4 (id 9) is "q", then "p"'
        in result.summary["warnings"][result.summary["warning_codes"].index("review_clash")]
    )


@pytest.mark.parametrize(
    ("reviews", "words"),
    [
        ({"id": [5, 44], "label": ["p", "p"]}, 'no row has under "id": "44"'),
        ({"id": ["1.23457E+18"], "drop": ["x"]}, "may have rounded"),
        ({"id": [5], "label": ["r"]}, 'no class of the table: "r"'),
        ({"id": [7], "label": ["p"]}, 'fit several rows: "7"'),
        ({"id": [7], "row": [0], "label": ["p"]}, 'fit several rows: "7"'),
        ({"row": [6], "label": ["p"]}, 'rows that the table lacks: "6"'),
        ({"row": [0], "given": ["q"], "label": ["q"]}, "the table has changed"),
        ({"row": [0], "drop": ["maybe"]}, '"drop" holds "maybe"'),
        ({"label": ["p"]}, "does not say which row"),
        ({"id": [5], "answer": ["p"]}, 'no column "label"'),
        ({"row": [1, 3], "label": ["p", "p"]}, "fewer than two classes"),
    ],
)
def test_faults_are_named(reviews, words):
    with pytest.raises(dc.InputError, match=re.escape(words)):
        analyze(small(), id="id", reviews=pd.DataFrame(reviews), **QUICK)
