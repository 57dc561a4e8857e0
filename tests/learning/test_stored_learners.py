"""Learners in the store: their size, and those of format 2.

format-2-learners.zip holds a run of release 0.2.0 on `mixed(150, 0)`, whose blend was fixed so that it keeps all four
kinds of learner, and what that release scored for `mixed(60, 1)`.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import analyze, arrays

import daskcomplexity as dc


def mixed(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)).round(2), columns=list("abc"))
    frame["shop"], frame["day"] = [f"s{k}" for k in rng.integers(0, 70, rows)], rng.choice(list("mtw"), rows)
    frame["when"] = pd.to_datetime(rng.integers(0, 10**9, rows), unit="s")
    frame.loc[5::9, "c"] = np.nan
    return frame.assign(y=np.digitize(np.sin(2 * frame.a) + frame.b + rng.normal(size=rows) / 3, [-0.5, 0.7]))


def test_every_kind_of_format_2_scores_as_it_did(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2-learners.zip"), tmp_path)
    result, expected = dc.open_result(tmp_path / "run.zarr"), pd.read_parquet(tmp_path / "scored.parquet")
    assert all(result.summary["model"]["weights"].values()) and len(result.summary["model"]["weights"]) == 4
    for field, values in arrays(result.score(mixed(60, 1), label="y"), expected.columns).items():
        np.testing.assert_allclose(values.astype(float), expected[field].astype(float), atol=1e-6, err_msg=field)


def test_learners_stay_in_proportion_to_the_table(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 5))
    labels = np.digitize(np.sin(3 * X[:, 0] * X[:, 1]) + np.cos(3 * X[:, 2]), [-0.5, 0.5])
    result = analyze(X, labels, measures="model", output=tmp_path / "run.zarr")
    assert result.summary["model"]["weights"]["forest"] > 0
    assert sum(file.stat().st_size for file in (tmp_path / "run.zarr/learner").rglob("*")) < 3e6
