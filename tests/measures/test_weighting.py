"""class_weight="auto", and what fixes its choice."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks

import daskcomplexity as dc
from daskcomplexity.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")
FIELDS = ("mri", "mri_error", "hardness", "region", "profile")


def table(cut, rows=800, seed=0):
    """The rare class holds 4% of the rows at a cut of 2.5, and at 0 the classes are equal."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 2)), columns=["a", "b"])
    return frame.assign(y=frame.a + rng.standard_normal(rows) > cut)


def run(frame, class_weight, **options):
    return analyze(frame, label="y", measures="mrca", class_weight=class_weight, **options)


def assert_same_scores(first, second):
    expected = arrays(second, FIELDS)
    for field, values in arrays(first, FIELDS).items():
        np.testing.assert_array_equal(values, expected[field], err_msg=field)


def test_auto_balances_where_the_papers_hard_region_is_a_rare_class():
    frame = table(2.5)
    auto, balanced, paper = (run(frame, weight) for weight in ("auto", "balanced", None))
    assert "hard_region_is_a_class" in paper.summary["warning_codes"]
    assert "hard_region_is_a_class" not in auto.summary["warning_codes"] and auto.summary["class_weight"] == "balanced"
    assert_same_scores(auto, balanced)
    assert_same_scores(auto.recluster(2), balanced.recluster(2))
    assert [run["comparable"] for run in dc.compare(auto, balanced, paper)["runs"]] == [True, True, False]
    # These rows' own hard region is no rare class, yet they take the stored weighting.
    assert_same_scores(auto.score(table(0, 200)), balanced.score(table(0, 200)))


def test_sampled_counts_get_the_error_of_the_weighting_that_was_chosen():
    with small_blocks(2048):
        auto, balanced = (run(table(2.5, 9000), weight, method="sampled") for weight in ("auto", "balanced"))
    assert auto.summary["mri_error"] > 0
    assert_same_scores(auto, balanced)


def test_auto_keeps_the_papers_weights_elsewhere():
    rng = np.random.default_rng(0)
    frame = table(0).assign(y=lambda frame: np.digitize(frame.a + 0.3 * rng.standard_normal(800), [-0.5, 0.5]))
    auto, paper = run(frame, "auto"), run(frame, None)
    assert auto.summary["class_weight"] is None and dc.compare(auto, paper)["warnings"] == []
    assert_same_scores(auto, paper)


def test_a_baseline_or_a_limit_fixes_the_weighting(tmp_path, capsys):
    def job(cut, output, *flags):
        table(cut).to_csv(path := tmp_path / f"{cut}.csv", index=False)
        common = ["--label=y", "--measures=mrca", "--space=pca", "--json", f"--output={tmp_path / output}"]
        assert main(["analyze", str(path), *common, *flags]) == 0
        return json.loads(capsys.readouterr().out)

    assert job(2.5, "rare")["class_weight"] == "balanced" and job(0, "even")["class_weight"] is None
    for cut, baseline, expected in ((0, "rare", "balanced"), (2.5, "even", None)):
        summary = job(cut, f"against {baseline}", f"--baseline={tmp_path / baseline}")
        assert summary["class_weight"] == expected and summary["comparison"]["warnings"] == []
    assert job(2.5, "limited", "--max-hardness=0.9")["class_weight"] is None
    assert job(0, "even", "--max-hardness=0.9")["class_weight"] is None
