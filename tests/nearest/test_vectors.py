"""Every measure, frame, export and command on a vector column, alone and beside others."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default
from nearest.tables import clustered

from daskcomplexity.cli import main
from daskcomplexity.settings import MEASURES

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")


@pytest.fixture(scope="module", params=[[], ["size", "colour"]], ids=["alone", "beside others"])
def run(request, tmp_path_factory):
    X, y = clustered(360)
    X = X.assign(size=np.arange(360) % 7 / 7, colour=["red", "green"] * 180)[["vector", *request.param]]
    frame = X.assign(name=[f"n{row}" for row in X.index], y=y)
    store = tmp_path_factory.mktemp("vectors") / "run.zarr"
    return frame, store, analyze_by_default(frame[:300], label="y", id="name", measures=MEASURES, output=store)


def test_every_measure_sees_the_clusters(run):
    result = run[2]
    summary = result.summary
    assert summary["model"]["accuracy"] > 0.85 and summary["disagreement"] < 0.25
    assert summary["mri_ratio"] < 0.8 and summary["variation"] < 0.5
    assert result.ho_basu.value["N3"] < 0.15 and summary["duplicates"]["rows"] == 0
    assert result.recluster(2).summary["nearest"] == summary["nearest"]


def test_frames_and_exports_list_no_coordinates(run, tmp_path):
    frame, _, result = run
    scores = set(result.to_dataframe().columns)
    assert {"hardness", "suspicion", "disagreement", "outlier"} <= scores
    result.export(tmp_path / "all.parquet")
    result.export(tmp_path / "hardest.csv", hardest=3)
    assert set(pd.read_parquet(tmp_path / "all.parquet")) == scores
    for rows in (result.hardest(3), result.suspects(3), pd.read_csv(tmp_path / "hardest.csv")):
        assert set(rows) - scores == set(frame) - {"vector", "name", "y"}
    assert not any("vector" in rule for rule in result.rules().rule)


def test_score_finds_copies_and_near_copies(run):
    frame, _, result = run
    new = frame[290:].copy()
    new["vector"] = [own * np.float32(1 + 0.01 * (row < 5) * (np.arange(32) % 2)) for row, own in enumerate(new.vector)]
    scored = result.score(new)
    found = scored.duplicates().compute()
    assert found.near_row.tolist() == [*range(290, 300)] and found.reference_row.dropna().tolist() == [*range(295, 300)]
    assert scored.summary["nearest"]["near_duplicates"] == 5 and scored.summary["model"]["accuracy"] > 0.85


def test_the_lookalikes_command(run, capsys):
    _, store, result = run
    assert main(["lookalikes", str(store), "7", "2", "-k", "3", "--json"]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out))
    assert found.row.tolist() == result.nearest.compute()[[7, 2], :3].ravel().tolist()
    np.testing.assert_allclose(found.distance, result.nearest_distance.compute()[[7, 2], :3].ravel(), rtol=1e-6)
    assert main(["lookalikes", str(store), "7"]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[:4] == ["7", "1", str(found.row[0]), found.name[0]]
    assert main(["lookalikes", str(store), "300"]) == 2


def beside_vectors(seed, rows):
    rng = np.random.default_rng(seed)
    return {"channel": rng.choice(list("abc"), rows), "income": rng.lognormal(10, 0.5, rows)}


def test_other_columns_neither_drown_the_vectors_nor_hide_their_copies():
    X, y = clustered(600)
    alone = analyze_by_default(X, y, measures="nearest").summary["nearest"]
    stored = analyze_by_default(X.assign(**beside_vectors(0, 600)), y, measures="nearest")
    assert stored.summary["warnings"] == []
    assert stored.summary["nearest"]["nearest_error"] == pytest.approx(alone["nearest_error"], abs=0.005)
    found = stored.score(X[:100].assign(**beside_vectors(1, 100))).duplicates().compute()
    assert found.near_row.tolist() == list(range(100)) and (found.near_distance > 0).all()


def test_columns_that_decide_the_label_are_not_drowned_by_the_vectors():
    frame = clustered(600)[0].assign(**beside_vectors(0, 600))
    found = analyze_by_default(frame, frame.income > 22_000, measures="nearest").summary["nearest"]
    assert found["nearest_error"] < 0.15


def test_a_vector_column_of_large_numbers_does_not_drown_another():
    X, y = clustered(600)
    loud = list(1000 * np.random.default_rng(5).standard_normal((600, 64)))
    assert analyze_by_default(X.assign(loud=loud), y, measures="nearest").summary["nearest"]["nearest_error"] < 0.1
