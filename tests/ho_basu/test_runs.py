"""Samples of rows and of pairs, undefined values, and the places where the standard measures are shown."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, small_blocks, wavy, wavy_frame
from ho_basu import brute_force

import daskcomplexity as dc
from daskcomplexity.cli import main
from daskcomplexity.measures.ho_basu import MEANINGS, sampling

ON_ALL_ROWS = ["F1", "F1v", "F2", "F3", "T2", "T3", "T4", "C1", "C2"]


def run(X, y=None, **options):
    return analyze(X, y, measures="ho_basu", **options)


def test_a_large_table_is_sampled_the_same_way_in_any_chunks(monkeypatch):
    X, y = wavy(1500)
    y[:3] = 2
    whole = run(X, y).ho_basu
    monkeypatch.setattr(sampling, "MOST_ROWS", 300)
    found = run(X, y).ho_basu
    with small_blocks(512):
        pd.testing.assert_frame_equal(run(X, y).ho_basu, found, rtol=1e-9)
    pd.testing.assert_frame_equal(found.loc[ON_ALL_ROWS], whole.loc[ON_ALL_ROWS], check_exact=True)
    sampled = found.drop(ON_ALL_ROWS)
    assert (sampled["rows_used"] == 300).all() and (sampled["error"] > 0).all()
    # Density does not depend on the row count, and the classes' pairs stay three only if the rare class is kept.
    for name in ("Density", "L2"):
        assert found.loc[name, "value"] == pytest.approx(whole.loc[name, "value"], abs=3 * found.loc[name, "error"])


@pytest.mark.parametrize(
    ("class_rows", "expected"),
    [([10**9, 10**9, 5000, 1, 0], [9990, 9989, 20, 1, 0]), ([30_000, 10_000], [15_000, 5000]), ([7, 3], [7, 3])],
)
def test_a_sample_is_in_proportion_but_keeps_rare_classes(class_rows, expected):
    found = sampling.quotas(np.array(class_rows), 20_000, 0, 0)
    assert found.sum() == sum(expected) and np.abs(found - expected).max() <= 1 and (found[2:] == expected[2:]).all()


def test_a_sample_of_very_many_classes_gives_each_of_its_classes_several_rows():
    found = sampling.quotas(np.full(100_000, 10), 20_000, 0, 0)
    assert np.bincount(found).tolist() == [95_000, 0, 0, 0, 5000]


def test_with_many_classes_the_pairs_are_sampled(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_PAIRS", 80)
    rng, y = np.random.default_rng(0), np.arange(160) % 20
    X = rng.normal(size=(160, 2)) + rng.normal(size=(20, 2))[y]
    found = run(X, y).ho_basu
    pairs = [(X[y == a], X[y == b]) for a in range(20) for b in range(a)]
    for name, of_a_pair in brute_force.OF_A_PAIR.items():
        values, estimate = [of_a_pair(*pair) for pair in pairs], found.loc[name]
        assert estimate["error"] == pytest.approx(np.std(values) * np.sqrt(1 / 80 - 1 / len(pairs)), rel=0.2)
        assert estimate["value"] == pytest.approx(np.mean(values), abs=3 * estimate["error"])


def test_classes_outside_the_sampled_pairs_still_count(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_PAIRS", 2)
    rng, y = np.random.default_rng(0), np.arange(120) % 8
    frame = pd.DataFrame(rng.normal(size=(120, 6)) + np.outer(y, [2, 0, 0, 0, 0, 0]))
    found, expected = run(frame, y).ho_basu, brute_force.measures(frame, y)
    assert found["value"][["F1", "T4"]].tolist() == pytest.approx([expected["F1"], expected["T4"]], abs=1e-12)
    assert found.loc["F2", "rows_used"] <= 60 < found.loc["F1", "rows_used"]


def test_rare_levels_are_pooled_with_a_warning():
    result = run(pd.DataFrame({"town": [f"t{k % 600}" for k in range(1200)]}), np.arange(1200) % 2)
    assert (
        result.ho_basu.loc["T2", "value"] == 513 / 1200 and "ho_basu_pooled_levels" in result.summary["warning_codes"]
    )
    assert result.ho_basu.loc["N3", "value"] == 0  # Distances still tell every level apart.


def reasons(result):
    assert json.loads(json.dumps(result.summary["ho_basu"], allow_nan=False)).keys() == MEANINGS.keys()
    found = {name: own["reason"] for name, own in result.summary["ho_basu"].items() if own["value"] is None}
    assert list(found) == list(result.ho_basu.index[result.ho_basu["value"].isna()])
    return found


def test_an_undefined_value_is_null_with_its_reason():
    assert reasons(run(np.eye(3), [0, 1, 2])) == {
        "N2": "no class has two rows",
        "Hubs": "no two rows of one class are nearer than 0.15",
    }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scored_rows_are_measured_by_themselves():
    old, new = wavy_frame(200), wavy_frame(150, seed=1)
    result = run(old, label="y")
    pd.testing.assert_frame_equal(result.score(new).ho_basu, run(new, label="y").ho_basu)
    one_class = reasons(result.score(new[new.y == 1]))
    assert set(one_class.values()) == {"all rows are of one class"} and len(one_class) == 19
    assert reasons(result.score(new[:1]))["T4"] == "no column varies"
    assert reasons(result.score(new.drop(columns="y"))) == dict.fromkeys(MEANINGS, "no row has a label")


def test_the_command_and_a_comparison_show_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    wavy_frame(200).to_parquet("table.parquet")
    first = analyze("table.parquet", label="y", measures=["mrca", "ho_basu"], output="first.zarr")
    second = run(wavy_frame(100), label="y", output="second.zarr")
    pd.testing.assert_frame_equal(first.recluster(2).ho_basu, first.ho_basu)
    values = [own.ho_basu.loc["N3", "value"] for own in (first, second)]

    command = "analyze table.parquet --label=y --space=pca --measures mrca ho_basu --output=first.zarr"
    command += " --class-weight=none --scaling=plain"
    assert main(command.split()) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if MEANINGS["N3"] in line)
    assert line.split()[:2] == ["N3", f"{values[0]:.4g}"]

    comparison = dc.compare(first, second)
    assert [own["ho_basu"]["N3"]["value"] for own in comparison["runs"]] == values
    assert any("different numbers of rows" in warning for warning in comparison["warnings"])
    assert main(["compare", "first.zarr", "second.zarr"]) == 0
    (line,) = (line for line in capsys.readouterr().out.splitlines() if MEANINGS["N3"] in line)
    assert line.split()[:3] == ["N3", *(f"{value:.4g}" for value in values)]
