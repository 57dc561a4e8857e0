"""The user's own probabilities: in place of the quick model's, and in `evaluate`."""

import json

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

import daskcomplexity as dc
from daskcomplexity.cli import main

FIELDS = ("suggested", "confidence", "suspicion", "chance_wrong", "ambiguity", "suspect")
CLASSES = np.array(["high", "low", "mid"])
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows, seed=0):
    """Three classes, the true probabilities of their labels, and which labels are wrong."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)), columns=list("abc"))
    true_p = softmax(12 * frame.to_numpy(), axis=1)
    truth, wrong = (rng.random((rows, 1)) > true_p.cumsum(axis=1)[:, :-1]).sum(axis=1), rng.random(rows) < 0.1
    labels = np.where(wrong, (truth + rng.integers(1, 3, rows)) % 3, truth)
    return frame.assign(y=CLASSES[labels]), (0.85 * true_p + 0.05).astype("f4").astype("f8"), wrong


FRAME, P, WRONG = table(900)
NAMED = pd.DataFrame(P, columns=CLASSES)


def audit(probabilities, frame=FRAME, **options):
    return analyze(frame, **{"label": "y", "measures": "model", "probabilities": probabilities, **options})


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return audit(P, output=tmp_path_factory.mktemp("given") / "run.zarr")


@pytest.fixture
def unchecked(monkeypatch):
    """Spares the quick model that checks the probabilities."""
    monkeypatch.setattr("daskcomplexity.measures.model.given.too_good", lambda *arguments: None)


def test_every_figure_comes_from_the_given_probabilities(result):
    found, model = arrays(result, FIELDS), result.summary["model"]
    np.testing.assert_array_equal(found["suggested"], CLASSES[P.argmax(axis=1)])
    np.testing.assert_allclose(found["confidence"], P.max(axis=1), atol=1e-6)
    assert model["auc"] == pytest.approx(roc_auc_score(FRAME.y.to_numpy()[:, None] == CLASSES, P.round(3)), abs=2e-3)
    assert model["wrong_labels"] == pytest.approx(WRONG.mean(), abs=0.025) and WRONG[found["suspect"]].mean() > 0.85
    assert model["given_probabilities"] and not result._stored.store.files.exists("learner/zarr.json")
    assert result.summary["verdict"]["word"] == "moderate" and not result.summary["warnings"]


def saved(path, frame, **options):
    frame.to_csv(path, **options) if path.suffix == ".csv" else frame.to_parquet(path, row_group_size=200)
    return path


@pytest.mark.parametrize(
    "form",
    [
        lambda folder: NAMED[["mid", "high", "low"]],
        lambda folder: pd.DataFrame(P, np.arange(900)[::-1]),
        lambda folder: da.from_array(P, (170, 2)),
        lambda folder: dd.from_pandas(NAMED.add_prefix("p_"), npartitions=4),
        lambda folder: {"p": P},
        lambda folder: saved(folder / "p.parquet", NAMED[["low", "mid", "high"]]),
        lambda folder: saved(folder / "p.csv", NAMED),
        lambda folder: saved(folder / "p.csv", pd.DataFrame(P), index=False),
        lambda folder: saved(folder / "p.csv", NAMED, index=False, header=False),
    ],
)
def test_any_form_and_chunking_gives_the_same(result, form, tmp_path, unchecked):
    with small_blocks(256):
        other = audit(form(tmp_path))
    np.testing.assert_equal(arrays(other, FIELDS), arrays(result, FIELDS))
    assert other.summary["model"] == result.summary["model"]


def changed(row, values):
    p = P.copy()
    p[row] = values
    return p


@pytest.mark.parametrize(
    ("probabilities", "cause"),
    [
        (P[1:], "899 rows, and the table has 900"),
        (da.from_array(P, 100)[:-2], "898 rows"),
        (P[:, :2], '2 columns, and the label has 3 classes: "high", "low"'),
        (P[:, 0], "1 column, and the label has 3"),
        (NAMED.rename(columns={"mid": "medium"}), 'no class: "medium", and have no column for "mid"'),
        (changed(700, [2, -1, 0]), "hold 2.0 in row 700"),
        (changed(5, [0.5, np.nan, 0.5]), "hold nan in row 5"),
        (changed(6, 0.5), "row 6 sum to 1.5"),
        (changed(7, np.nan), "Row 7 has a label but no probabilities"),
        (NAMED.assign(low="sure"), "hold 'sure' in row 0"),
    ],
)
def test_wrong_probabilities_are_refused_by_name(probabilities, cause):
    with pytest.raises(dc.InputError, match=cause):
        audit(probabilities)


def test_a_row_without_a_label_needs_no_probabilities(unchecked):
    result = audit(changed(7, np.nan), FRAME.assign(y=FRAME.y.mask(FRAME.index == 7)))
    assert result.ambiguity[7].compute() == pytest.approx(1) and result.summary["model"]["unjudged"] == 0


def test_they_need_the_model_measure():
    with pytest.raises(dc.InputError, match='"model" is not among'):
        audit(P, measures="variation")


def test_a_run_is_known_by_their_values(result):
    url = result._stored.url
    assert audit(da.from_array(P, (100, 3)), output=url)._stored.store.run == result._stored.store.run
    for other in (changed(3, P[4]), None):
        with pytest.raises(dc.InputError, match="probabilities was"):
            audit(other, output=url)


def test_score_needs_them_too(result):
    frame, p, wrong = table(400, seed=1)
    with pytest.raises(dc.InputError, match="holds no model"):
        result.score(frame)
    assert wrong[result.score(frame, probabilities=p).suspect.compute()].mean() > 0.85


def test_the_learned_space_and_the_report_use_them(tmp_path, unchecked):
    result = audit(P, measures=("mrca", "model"), space="learned")
    result.report(tmp_path / "report.html")
    assert result.summary["space"] == "learned" and "your own probabilities" in (tmp_path / "report.html").read_text()


def test_from_a_job_file(result, tmp_path, capsys, unchecked):
    saved(tmp_path / "p-7.csv", NAMED, index=False)
    job = tmp_path / "job.toml"
    job.write_text(f"label = 'y'\nmeasures = 'model'\nprobabilities = '{tmp_path / 'p-{date}.csv'}'\ndate = '7'")
    assert main(["analyze", str(saved(tmp_path / "t.parquet", FRAME)), "--config", str(job), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"] == result.summary["model"]


def test_a_model_that_saw_the_rows_is_found_out():
    X, forest = FRAME[list("abc")], RandomForestClassifier(20, random_state=0)
    summary = audit(forest.fit(X, FRAME.y).predict_proba(X)).summary
    assert "probabilities_too_good" in summary["warning_codes"] and summary["verdict"]["word"] == "undecided"
    assert not audit(cross_val_predict(forest, X, FRAME.y, method="predict_proba")).summary["warning_codes"]


def test_random_probabilities_accuse_no_label():
    result = audit(np.random.default_rng(0).dirichlet([0.3] * 3, 900))
    assert not result.summary["model"]["beats_chance"] and result.suspects().empty
    assert (
        result.summary["verdict"]["word"] == "undecided"
        and "rows are in the table's order" in result.summary["warnings"][0]
    )


def test_columns_in_another_order_are_named():
    summary = audit(P[:, [0, 2, 1]]).summary
    assert summary["warning_codes"] == ["probabilities_mismatch"] and '"low", "mid" is lower' in summary["warnings"][0]


def test_evaluate_compares_probabilities_by_their_ranking(unchecked):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((6000, 2))
    best, fair = (softmax(np.outer(logit - 4, [0, 1]), axis=1) for logit in (X.sum(axis=1), X[:, 0]))
    y = np.where(rng.random(6000) < best[:, 1], "a rare", "usual")
    best, fair = best[:, ::-1], fair[:, ::-1]
    with small_blocks(2048):
        result = analyze(X, y, measures="model", probabilities=fair)
    found = result.evaluate(best)
    for figures, p in ((found["overall"], best), (found["learner"], fair)):
        assert figures["auc"] == pytest.approx(roc_auc_score(y == "a rare", p[:, 0]), abs=1e-3)
        assert figures["average_precision"] == pytest.approx(average_precision_score(y == "a rare", p[:, 0]), abs=5e-3)
    leads = [
        roc_auc_score(y[rows] == "a rare", best[rows, 0]) - roc_auc_score(y[rows] == "a rare", fair[rows, 0])
        for rows in rng.integers(0, 6000, (60, 6000))
    ]
    assert found["lead"]["auc_error"] == pytest.approx(np.std(leads), rel=0.35)
    others = fair, rng.random(6000), 1 / (1 + np.exp(X[:, 0] + 2 * rng.standard_normal(6000)))
    words = [evaluation["verdict"]["word"] for evaluation in (found, *map(result.evaluate, others))]
    assert words == ["ahead", "level", "no_better_than_baseline", "behind"]
    assert result.evaluate(da.from_array(best[:, 1], 700))["overall"] == found["overall"]
