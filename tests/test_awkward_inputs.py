import json
import tracemalloc
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks, warned, wavy, wavy_frame
from ingest.stored import stored

from daskcomplexity import InputError, limits

SCORES = ("mri", "hardness", "variation", "cohesiveness")
X, Y = wavy(200, 3)
# On a grid of 2⁻¹⁰, so that float16 and a shift by 1.7e9 lose nothing.
X = np.clip(np.round(X * 512), -2000, 2000) / 1024


@pytest.fixture(scope="module")
def plain():
    return arrays(analyze(X, Y))


def assert_same_scores(result, expected):
    found = arrays(result)
    for name in ("neighbors", "rivals", "region"):
        np.testing.assert_array_equal(found[name], expected[name], err_msg=name)
    for name in SCORES:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-6, err_msg=name)


def assert_finite(result):
    assert all(np.isfinite(values).all() for values in arrays(result, SCORES).values())
    json.dumps(result.summary, allow_nan=False)


FEATURES = {
    "tiny": X * 1e-12,
    "huge": X * 1e12,
    "timestamps": X + 1.7e9,
    "float16": X.astype(np.float16),
    "int16": (X * 1024).astype(np.int16),
    "constant and empty columns": np.c_[np.full(200, 0.1), X, np.full(200, np.nan)],
}


@pytest.mark.parametrize("kind", FEATURES)
def test_features_score_as_the_plain_ones(kind, plain):
    assert_same_scores(analyze(FEATURES[kind], Y), plain)


@pytest.mark.parametrize("names", [("yes", "no"), (False, True), (-1, -7), (5, 99)])
def test_labels_score_alike_and_come_back_as_given(names, plain):
    labels = np.array(names)[Y]
    result = analyze(X, labels)
    assert_same_scores(result, plain)
    assert list(map(repr, result.to_dataframe()["label"].compute().tolist())) == list(map(repr, labels.tolist()))


def test_two_clean_far_apart_classes():
    labels = np.arange(200) % 2
    result = analyze(X[:, :2] + 100 * labels[:, None], labels)
    assert result.summary["mri"] == 0
    assert len(result.regions) == 1
    assert warned(result, "region")
    assert_finite(result)


def test_a_class_of_one_row_and_classes_missing_from_chunks():
    labels = np.r_[np.zeros(130), np.ones(69), 2]
    with small_blocks(64):
        result = analyze(da.from_array(X, (50, 3)), da.from_array(labels, 50))
    assert [own["rows"] for own in result.summary["classes"]] == [130, 69, 1]
    assert_finite(result)


def test_the_hard_region_holds_the_two_classes_that_overlap():
    labels = np.arange(1000) % 5
    centres = np.array([[0, 0], [30, 0], [0, 30], [30, 30], [30, 30]])
    region = analyze(wavy(1000, 2)[0] + centres[labels], labels, measures="mrca").region.compute()
    assert set(labels[region == region.max()]) == {3, 4}
    assert (region[labels < 3] == 0).all()


def test_identical_rows_with_both_labels():
    features, labels = wavy(1000, 3)
    result = analyze(np.r_[features, np.full((50, 3), 40.0)], np.r_[labels, np.arange(50) % 2], measures="mrca")
    found = arrays(result, ("neighbors", "rivals"))
    assert (found["neighbors"][-50:, 0] == 49).all()
    assert (found["rivals"][-50:, 0] == 25).all()


@pytest.mark.parametrize("rows, columns, components", [(3, 8, 2), (40, 5000, 5)])
def test_very_few_rows(rows, columns, components):
    result = analyze(wavy(rows, columns)[0], np.arange(rows) % 2)
    assert result.summary["sampling"]["probe"]["dimensions"] == components
    assert_finite(result)


def test_random_labels_in_many_dimensions_are_noise():
    labels = np.random.default_rng(1).integers(0, 2, 1000)
    summary = analyze(wavy(1000, 200)[0], labels, n_components=None, measures="mrca").summary
    assert summary["hardness"] == pytest.approx(0.5, abs=0.05)
    assert "noise" in summary["verdict"].values()


def test_many_classes_take_no_more_memory_than_two(plain):
    features, peaks = wavy(20_000, 2)[0], []
    for classes in (2, 1000):
        with dask.config.set(num_workers=1):
            tracemalloc.start()
            analyze(features, np.arange(20_000) % classes, coverage=0.01, task="classification")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] <= 1.2 * peaks[0]


def test_traps_are_named():
    frame = wavy_frame(300, 2).assign(
        number=np.arange(300) + 1000,
        key=[f"k{k}" for k in range(300)],
        dose=["few", *map(str, np.arange(299) % 9)],
        outcome=lambda frame: frame["y"] * 7,
    )
    result = analyze(frame, label="y", features=list(frame.columns.drop("y")))
    assert warned(result, '"number", "key"', "row id", "--id")
    assert warned(result, '"dose"', '"few" at row 0', "--na-values")
    assert warned(result, '"outcome"', "copies the label")
    assert warned(result, '"key"', "pooled")


def test_a_clean_table_gets_no_warning():
    assert analyze(wavy_frame(300, 2), label="y", measures="variation").summary["warnings"] == []


def test_columns_are_chosen_by_name_or_position():
    frame = wavy_frame(30, 4).assign(c3=np.arange(30) % 3)
    assert list(stored(frame, label=-1, drop="c0,c2")) == ["c1", "c3", "y"]
    table = stored(frame, label="y", features=[0, "c3"], nominal="c3")
    assert list(table) == ["c0", "c3", "y"]
    assert set(table["c3"]) == {"0", "1", "2"}


def test_the_summary_says_how_the_table_was_read():
    frame = wavy_frame(60, 2).assign(town=["a", "b", None] * 20, same=1, note="x")
    frame.loc[:3, "c0"] = frame.loc[59, "y"] = np.nan
    summary = analyze(frame, label="y", drop="note", measures="variation").summary
    expected = {"nominal": ["town"], "left_out": ["note"], "constant": ["same"], "missing": {"c0": 4, "town": 20}}
    assert {key: summary["reading"][key] for key in expected} == expected
    assert summary["unlabelled_rows"] == 1


INDEXES = {
    "unsorted": pd.Index(np.arange(40)[::-1] // 2 + 2**60, name="key"),
    "text": pd.Index([f"r{k}" for k in range(40)]),
    "times": pd.date_range("2024-03-30", periods=40, freq="h", tz="Europe/Oslo", name="at"),
    "two levels": pd.MultiIndex.from_product([["a", "b"], range(20)], names=["shop", None]),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_pandas_index_survives(kind):
    result = analyze(wavy_frame(40, 2).set_axis(INDEXES[kind]), label="y", measures="variation")
    index = result.to_dataframe().compute().index
    assert (index.tolist(), index.names) == (INDEXES[kind].tolist(), INDEXES[kind].names)
    assert result.summary["reading"]["numeric"] == ["c0", "c1"]


@pytest.mark.parametrize("ids", [[f"{k:03}" for k in range(40)], [2**62 + k for k in range(40)]])
def test_an_id_is_carried_and_is_no_feature(tmp_path, ids):
    wavy_frame(40, 2).assign(key=ids).to_csv(tmp_path / "t.csv", index=False)
    result = analyze(tmp_path / "t.csv", label="y", id="key", measures="variation")
    assert result.to_dataframe()["key"].compute().tolist() == ids
    hardest = result.hardest(3)
    assert hardest["key"].tolist() == [ids[row] for row in hardest["row"]]
    assert result.summary["reading"]["numeric"] + result.summary["reading"]["nominal"] == ["c0", "c1"]


def test_a_small_table_may_have_a_class_for_each_row():
    assert stored(X[:100], np.arange(100), task="classification")["label"].nunique() == 100


CLASSES = {"task": "classification"}
BAD = {
    "There is no file": ("absent.csv", None, {"label": "y"}),
    'Did you mean "churn"': (pd.DataFrame({"a": [1, 2], "churn": [0, 1]}), None, {"label": "chrun"}),
    "No label was given": (X, None, {}),
    "only one class": (X, np.zeros(200), {}),
    "no rows": (X[:0], Y[:0], {}),
    "200 rows and y has 199": (X, Y[1:], {}),
    "X has 100 rows and y has 200": (da.from_array(X)[da.arange(200) < 100], Y, {}),
    "(?i)no column varies": (np.ones((30, 3)), Y[:30], {}),
    "must hold finite numbers": (X, np.where(Y, np.inf, 0.5), {}),
    "101 distinct values in 200 rows.*--task regression": (X, np.arange(200) % 101, CLASSES),
    "one-hot": (X, np.eye(2)[Y], {}),
    "3 dimensions": (np.ones((4, 2, 2)), Y[:4], {}),
    "coverage is 2": (X, Y, {"coverage": 2}),
    "n_radii is 1001.*to 1,000": (X, Y, {"n_radii": limits.RADII + 1}),
    "limit is 20,000": (np.ones((2, limits.COLUMNS + 1)), [0, 1], {}),
    "limit of 100,000 classes": (np.ones(2 * limits.CLASSES + 2), np.arange(2 * limits.CLASSES + 2) // 2, CLASSES),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause_and_leaves_no_store(message, tmp_path):
    data, labels, options = BAD[message]
    with pytest.raises(InputError, match=message):
        analyze(data, labels, output=tmp_path / "run.zarr", **options)
    assert not list(tmp_path.glob("run.zarr/*"))


def test_a_folder_that_is_not_a_store_is_not_touched(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError):
        analyze(X, Y, output=tmp_path, overwrite=True)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("thesis.txt", "mine")]


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper()])
def test_the_docs_state_each_limit(name):
    limit = getattr(limits, name)
    figure = f"{limit // 10**6:,} MB" if name.endswith("BYTES") else f"{limit:,}"
    assert f"| {figure} |" in (Path(__file__).parents[1] / "docs" / "reference" / "limits.md").read_text()
