"""A store as the input: what is kept, and that the bits are those of a fresh run."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import findings, small_blocks, wavy_frame
from sklearn.preprocessing import FunctionTransformer

import daskcomplexity as dc
from daskcomplexity.engine.executor import Executor
from daskcomplexity.settings import MEASURES, SETTING_NAMES

ROWS = 300
SEARCHING = {"measures": ("duplicates", "nearest"), "label": "y"}


def table():
    frame = wavy_frame(ROWS, 3)
    frame.iloc[200:230, :3] = frame.iloc[:30, :3].to_numpy() + np.repeat([[0], [1e-4]], 15, axis=0)
    frame.loc[5, "c2"] = 1e6
    return frame.assign(y=frame["y"].astype("Int64").where(frame.index != 7))


def flips(rows):
    return pd.DataFrame({"row": rows, "label": 1 - table()["y"][rows].fillna(0).to_numpy(int)})


def assert_same_bits(store, fresh):
    """Every array and every product's outcome, and the summary."""

    def objects(root):
        paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
        return {path: (root / path).read_bytes() for path in paths if path.parts[0] not in ("work", "zarr.json")}

    found, expected = objects(store), objects(fresh)
    assert sorted(str(path) for path in found | expected if found.get(path) != expected.get(path)) == []
    assert findings(dc.open_result(store)) == findings(dc.open_result(fresh))


@pytest.fixture
def steps(monkeypatch):
    """The names of the steps that are started."""
    names, submit = [], Executor.submit

    def recording(executor, store, name, *arguments, **options):
        names.append(name)
        return submit(executor, store, name, *arguments, **options)

    monkeypatch.setattr(Executor, "submit", recording)
    return names


def searched(steps):
    starts = ("ingest.source", "duplicates.digest", "nearest.keep", "nearest.families")
    return [start for start in starts if any(name.startswith(start) for name in steps)]


@pytest.mark.parametrize(
    ("reviews", "again"),
    [
        (flips([0, 1, 20, 201, 299]), []),
        (pd.DataFrame({"row": [0, 20], "drop": True}), ["nearest.keep", "nearest.families"]),
        (flips([7]), ["nearest.keep", "nearest.families"]),
    ],
)
def test_new_labels_keep_the_table_the_copies_and_the_nearest_rows(tmp_path, steps, reviews, again):
    earlier = flips([1, 2, 215])
    with small_blocks():
        analyze(table(), reviews=[earlier, reviews], output=tmp_path / "fresh", **SEARCHING)
        analyze(table(), reviews=earlier, output=tmp_path / "first", **SEARCHING)
        assert len(searched(steps)) == 4
        steps.clear()
        analyze(tmp_path / "first", reviews=reviews, output=tmp_path / "second")
        analyze(table(), reviews=[earlier, reviews], output=tmp_path / "first", **SEARCHING)
    assert searched(steps) == again
    assert_same_bits(tmp_path / "second", tmp_path / "fresh")
    assert_same_bits(tmp_path / "first", tmp_path / "fresh")


def test_reviews_give_the_scores_of_a_table_that_had_those_labels():
    reviews, frame = flips([0, 1, 7, 20, 201]), table()
    reviewed = analyze(analyze(frame, **SEARCHING), reviews=reviews[reviews["row"] != 7])
    frame.loc[[0, 1, 20, 201], "y"] = reviews["label"][reviews["row"] != 7].to_numpy()
    mended = analyze(frame, **SEARCHING)
    assert {name: found for name, found in findings(reviewed).items() if name != "reviews"} == findings(mended)
    pd.testing.assert_frame_equal(reviewed.duplicates().compute(), mended.duplicates().compute())
    pd.testing.assert_frame_equal(reviewed.to_dataframe().compute(), mended.to_dataframe().compute())


def test_what_a_store_cannot_give_is_refused(tmp_path):
    store = tmp_path / "run"
    result = analyze(table(), reviews=flips([1]), output=store, **SEARCHING)
    assert analyze(store, label="y", output=store).summary == result.summary
    for data, options, words in [
        (store, {"drop": "c0"}, "analyse the source again"),
        (store, {"y": np.arange(ROWS) % 2}, "as reviews"),
        (store, {"n_nearest": 3, "output": store}, "n_nearest was 10"),
        (table(), {"reviews": flips([2]), "output": store, **SEARCHING}, "1 row that the given reviews lack"),
        (result.score(table()), {}, "scored against"),
    ]:
        with pytest.raises(dc.InputError, match=words):
            analyze(data, **options)
    assert dc.open_result(store).summary == result.summary
    assert analyze(store, n_nearest=3, output=store, overwrite=True).nearest.shape == (ROWS, 3)


BASE = {"measures": MEASURES, "method": "sampled", "min_neighbors": 16, "space": "pca", "n_components": 2}
CHANGES = {
    "measures": ("variation", "nearest"),
    "space": "learned",
    "class_weight": "balanced",
    "scaling": "plain",
    "n_radii": 40,
    "coverage": 0.3,
    "n_regions": 2,
    "probe": "fuzzy",
    "n_components": 1,
    "standardize": False,
    "projection": FunctionTransformer(np.tanh),
    "probabilities": np.random.default_rng(0).dirichlet([1, 1], ROWS),
    "reviews": flips([0, 1, 20, 201]),
    "shell_width": 0.01,
    "alpha": 2.0,
    "normalize_shells": False,
    "n_nearest": 4,
    "metric": "cosine",
    "near_distance": 0.05,
    "method": "exact",
    "min_neighbors": 8,
    "max_rung_pairs": 20,
    "random_state": 1,
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    analyze(table(), label="y", output=(store := tmp_path_factory.mktemp("reuse") / "base"), **BASE)
    yield store
    shutil.rmtree(store)


def test_every_setting_has_a_change_to_try():
    assert set(CHANGES) == set(SETTING_NAMES)


@pytest.mark.slow
@pytest.mark.parametrize("name", CHANGES)
def test_no_product_forgets_a_setting(base, tmp_path, name):
    analyze(base, output=tmp_path / "reused", **{name: CHANGES[name]})
    analyze(table(), label="y", output=tmp_path / "fresh", **BASE | {name: CHANGES[name]})
    assert_same_bits(tmp_path / "reused", tmp_path / "fresh")
