"""Every way to write sets of labels gives the same sets, and what is ambiguous is refused."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, dataset, small_blocks
from label_sets.tagged import GENRES, as_lists, as_members, films
from scipy import sparse

from daskcomplexity import InputError, limits

FRAME, MEMBERS, _ = films(120)
LISTS = as_lists(MEMBERS)


def read(data, y=None, **options):
    return analyze_by_default(data, y, measures="duplicates", client=False, **options)


def sets_of(result):
    return [None if labels is pd.NA else labels for labels in result.to_dataframe().compute(scheduler="sync")["label"]]


def saved(frame, path):
    writers = {".csv": {"index": False}, ".parquet": {}, ".json": {"orient": "records", "lines": True}}
    getattr(frame, f"to_{path.suffix[1:]}")(path, **writers[path.suffix])
    return path.rename(path.with_suffix(".jsonl")) if path.suffix == ".json" else path


WRITTEN = {
    "lists": LISTS,
    "sets": list(map(frozenset, LISTS)),
    "pipes": ["|".join(labels) for labels in LISTS],
    "commas": [", ".join(reversed(labels)) for labels in LISTS],
    "printed by NumPy": [str(np.array(labels)) for labels in LISTS],
}


@pytest.mark.parametrize("form", WRITTEN)
def test_a_column_of_sets(form):
    assert sets_of(read(FRAME.assign(genres=WRITTEN[form]), label="genres")) == LISTS


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".json"])
def test_lists_in_a_file_come_back_in_a_cleaned_table(suffix, tmp_path):
    with small_blocks(64):
        result = read(saved(FRAME.assign(genres=LISTS), tmp_path / f"films{suffix}"), label="genres")
    result.export(tmp_path / "clean.csv", cleaned=True)
    assert sets_of(result) == sets_of(read(tmp_path / "clean.csv", label="genres")) == LISTS


@pytest.mark.parametrize("y", [MEMBERS, MEMBERS.astype(int).tolist(), sparse.csr_array(MEMBERS)], ids=type)
def test_a_matrix_has_its_positions_for_labels(y):
    assert sets_of(read(FRAME, y)) == [np.flatnonzero(row).tolist() for row in MEMBERS]


@pytest.mark.parametrize("label", [list(GENRES), ",".join(GENRES), "-4:"])
def test_a_column_for_each_label(label, tmp_path):
    action, comedy, drama, science = MEMBERS.T
    flags = {"Action": action.astype(int), "Comedy": comedy, "Drama": np.where(drama, "yes", "no")}
    table = FRAME.assign(**flags, **{"Sci Fi": np.where(science, "x", None)})
    result = read(saved(table, tmp_path / "films.csv"), label=label)
    assert sets_of(result) == LISTS and result.summary["reading"]["numeric"] == list(FRAME)[:4]
    result.export(tmp_path / "clean.csv", cleaned=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "clean.csv"), pd.read_csv(tmp_path / "films.csv"))


def test_a_row_that_misses_a_label_column_has_no_set_but_keeps_its_other_cells(tmp_path):
    table = FRAME.join(pd.DataFrame(MEMBERS, columns=GENRES, dtype="Int64"))
    table.loc[3, "Drama"] = None
    result = read(table, label=list(GENRES))
    assert sets_of(result)[3] is None and result.summary["unlabelled_rows"] == 1
    result.export(tmp_path / "clean.parquet", cleaned=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "clean.parquet")[GENRES].astype("Int64"), table[GENRES])


def test_a_missing_set_is_not_the_empty_set(tmp_path):
    table = FRAME.assign(genres=["NA", "", *WRITTEN["pipes"][2:]])
    result = read(saved(table, tmp_path / "films.csv"), label="genres")
    assert any('read as sets of 4 labels, with "|"' in note for note in result.summary["reading"]["notes"])
    result.export(tmp_path / "clean.csv", cleaned=True)
    assert sets_of(result) == sets_of(read(tmp_path / "clean.csv", label="genres")) == [None, [], *LISTS[2:]]


def test_spellings_of_a_label_are_joined():
    lists = [[label.upper() + " " for label in labels] if row < 9 else labels for row, labels in enumerate(LISTS)]
    assert (as_members(sets_of(read(FRAME, lists))) == MEMBERS).all()


def test_meka_says_which_attributes_are_labels(tmp_path):
    head = "@relation 'films: -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute x numeric\n@data\n"
    (tmp_path / "films.arff").write_text(head + "1,0,0.5\n1,1,1.5\n0,0,2.5\n")
    assert sets_of(read(tmp_path / "films.arff")) == [["a"], ["a", "b"], []]


def test_emotions():
    classes = read(dataset("emotions.arff"), label="-6:").summary["classes"]
    assert [label["rows"] for label in classes] == [173, 166, 264, 148, 168, 189]


@pytest.mark.parametrize(
    "classes",
    [
        ["Portland, OR", "Salem, OR", "Austin, TX"],
        ["good", "very good", "bad", "very bad"],
        ["(0, 5]", "[5, 9]", "[9, 12]"],
    ],
)
def test_classes_with_marks_in_their_names_stay_classes(classes):
    assert read(FRAME, classes * (120 // len(classes))).summary["reading"]["task"] == "classification"


def test_task_decides_what_the_values_leave_open():
    slashed = ["/".join(labels) or "Drama" for labels in LISTS]
    with pytest.raises(InputError, match="--task classification or --task multilabel"):
        read(FRAME, slashed)
    assert read(FRAME, slashed, task="multilabel").summary["reading"]["labels"] == list(GENRES)
    assert len(read(FRAME, slashed, task="classification").summary["classes"]) == len(set(slashed))


REFUSED = {
    'The label column "stunts" holds .* two values': ({"label": ["stunts", "jokes"]}, None),
    'task is "classification"': ({"task": "classification"}, LISTS),
    "same set of labels": ({}, [["Drama", "Action"]] * 120),
    "the limit is 1,000": ({}, [[f"tag {row} {k}" for k in range(limits.LABELS // 100)] for row in range(120)]),
    "Labels go in y": ({"label": [0, 1, 0, 1]}, None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_no_set_is_refused(message):
    options, y = REFUSED[message]
    with pytest.raises(InputError, match=message):
        read(FRAME, y, **options)
