"""The chance that a label is wrong, on tables whose wrong labels are known."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays, small_blocks
from scipy.special import expit, softmax

import daskcomplexity as dc
from daskcomplexity.answers.lines import of_model
from daskcomplexity.learning.predictions import Probabilities
from daskcomplexity.measures.model import histograms, label_noise
from daskcomplexity.measures.model.copies import Copies
from daskcomplexity.measures.model.formulas import row_scores

FIELDS = ("suggested", "suspicion", "chance_wrong", "suspect")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows=1500, seed=0, blur=0.15):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)).round(4), columns=list("abc"))
    return frame.assign(y=np.where(frame.a + blur * rng.standard_normal(rows) > 0, "yes", "no"))


def audit(frame, **options):
    return analyze(frame, label="y", measures="model", **options)


def flipped(frame, share, seed=1):
    wrong = np.random.default_rng(seed).random(len(frame)) < share
    return frame.assign(y=frame.y.mask(wrong, frame.y.map({"yes": "no", "no": "yes"}))), wrong


def test_positives_hidden_among_negatives():
    frame = table(3000, blur=0)
    hidden = (frame.y == "yes") & (np.random.default_rng(1).random(3000) < 0.12)
    result = audit(frame.assign(y=frame.y.mask(hidden, "no")))
    model = result.summary["model"]
    assert model["wrong_labels"] == pytest.approx(hidden.mean(), abs=0.01)
    assert model["wrong_labels"] <= model["wrong_labels_at_most"] < 0.08
    assert (result.suspect.compute() != hidden).sum() < 25
    assert result.mistakes[["true", "given"]].to_numpy().tolist() == [["yes", "no"], ["no", "yes"]]
    np.testing.assert_allclose(result.mistakes.rate, [hidden.sum() / (frame.y == "yes").sum(), 0], atol=0.02)


def test_flips_that_outnumber_a_rare_class():
    rng = np.random.default_rng(0)
    X, wrong = rng.standard_normal((7000, 6)), rng.random(7000) < 0.1
    result = analyze(X, (rng.random(7000) < expit(X[:, 0] - 3.3)) ^ wrong, measures="model")
    listed = result.suspects(100)["row"]
    assert len(listed) == 100 and wrong[listed].mean() > 0.8
    assert result.summary["model"]["wrong_labels_leave_out"] == [True] and result.mistakes.true.tolist() == [False]
    assert "truly" in of_model(result.summary)[-1] and "at most" in of_model(result.summary)[-1]


def test_overlap_alone_makes_few_suspects():
    result = audit(table(6000, blur=0.7))
    assert result.summary["model"]["suspects"] < 30 and "no sign" in of_model(result.summary)[-1]
    ranked = result.suspects(200, only_suspects=False)
    assert ranked.suspicion.tolist() == np.sort(result.suspicion.compute())[:-201:-1].tolist()


@pytest.fixture(scope="module")
def with_copies():
    """200 copies lie among the other class, and 100 more are split, as rows are that the columns cannot tell apart."""
    odd = pd.DataFrame({"a": -1.5, "b": 0.0, "c": 0.0, "y": ["no"] + ["yes"] * 199})
    split = pd.DataFrame({"a": 1.0, "b": 2.0, "c": 0.0, "y": ["no"] * 40 + ["yes"] * 60})
    frame = pd.concat([odd, split, table(blur=0)], ignore_index=True)
    return frame, audit(frame)


def test_the_odd_one_among_copies(with_copies):
    found = arrays(with_copies[1], FIELDS)
    assert found["suspect"][0] and found["suggested"][0] == "yes" and not found["suspect"][1:300].any()
    assert found["suspicion"][0] > found["suspicion"][1:300].max()
    assert with_copies[1].summary["model"]["wrong_labels"] < 0.02


def test_stored_copies_count_for_scored_rows(with_copies):
    frame, result = with_copies
    assert result.score(frame[:2], label="y").suspect.compute().tolist() == [True, False]


def test_copies_in_other_chunks_count_alike(with_copies):
    frame, result = with_copies
    with small_blocks(128):
        other = audit(frame)
    np.testing.assert_equal(arrays(other, FIELDS), arrays(result, FIELDS))
    assert other.summary["model"] == result.summary["model"]


def test_empty_rows_are_no_suspects():
    frame = table(600, blur=0)
    frame.loc[:59, ["a", "b", "c"]], frame.loc[:59, "y"] = np.nan, ["no"] + ["yes"] * 59
    result = audit(frame)
    assert not result.suspect[:60].any().compute() and result.summary["model"]["unjudged"] == 60


def test_scored_rows_get_their_own_rates_where_they_differ():
    clean = audit(table(blur=0.2))
    assert clean.score(table(seed=1, blur=0.2), label="y").summary["model"]["wrong_labels"] < 0.01
    frame, wrong = flipped(table(seed=1, blur=0.2), 0.1)
    scored = clean.score(frame, label="y")
    suspect = scored.suspect.compute()
    assert scored.summary["model"]["wrong_labels"] == pytest.approx(wrong.mean(), abs=0.025)
    assert wrong[suspect].mean() > 0.8 and suspect[wrong].mean() > 0.8
    for changed in (flipped(table(seed=1, blur=0.2), 1)[0], table(seed=1).assign(y="yes")):
        scored = clean.score(changed, label="y")
        assert "a change in the data" in scored.summary["model"]["wrong_labels_reason"]
        assert scored.summary["model"]["wrong_labels_at_most"] > 0.4 and scored.summary["model"]["suspects"] > 400


def test_the_filter_drops_the_suspects():
    frame, _ = flipped(table(600, blur=0.3), 0.1)
    sampler = dc.ComplexityFilter().fit(frame.drop(columns="y"), frame.y)
    assert sampler.filtered_indices_.tolist() == np.flatnonzero(audit(frame).chance_wrong.compute() > 0.5).tolist()


def judged(p, labels):
    """The estimate and the rows' scores, from (rows, classes) probabilities."""
    order, shares = np.argsort(-p)[:, :8], np.bincount(labels, minlength=p.shape[1]) / len(labels)
    probabilities = Probabilities(order, np.take_along_axis(p, order, 1), p[np.arange(len(p)), labels], (p**2).sum(1))
    noise = label_noise.estimate(histograms.count(probabilities, labels, np.ones(len(labels)), shares))
    return noise, row_scores(probabilities, labels, shares, noise, Copies.none(labels))


def drawn(p, rng):
    return (rng.random((len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1)


@pytest.mark.parametrize(("offset", "slope"), [(0, 0.3), (0, 0.6), (0, 1), (0, 2), (1.5, 1), (3, 0.7)])
@pytest.mark.parametrize("rows", [500, 5000, 50_000])
def test_a_slope_is_seldom_taken_for_mistakes(rows, offset, slope):
    claims = 0
    for rng in map(np.random.default_rng, range(8)):
        positive = expit(slope * rng.standard_normal(rows) - offset)
        p = np.column_stack([1 - positive, positive])
        _, scores = judged(p, drawn(p, rng))
        claims += np.nansum(scores["chance_wrong"]) > 0.02 * rows or scores["suspect"].mean() > 0.01
    assert claims <= 1


@pytest.mark.parametrize("classes", [2, 6, 40, 400])
@pytest.mark.parametrize("paired", [False, True])
def test_chances_are_those_of_bayes_rule(classes, paired):
    rng, rows, same = np.random.default_rng(0), 20_000, np.eye(classes)
    true_p = softmax(
        rng.standard_normal((rows, classes)) + 7 * same[rng.integers(0, classes, rows)] * np.log(classes), 1
    )
    rates = 0.9 * same + 0.1 * (np.roll(same, 1, axis=1) if paired else (1 - same) / (classes - 1))
    truth = drawn(true_p, rng)
    labels = drawn(rates[truth], rng)
    joint = true_p * rates[:, labels].T
    exact = 1 - joint[np.arange(rows), labels] / joint.sum(axis=1)
    noise, scores = judged(true_p @ rates, labels)
    assert np.abs(scores["chance_wrong"] - exact).mean() < 0.02
    assert scores["chance_wrong"].mean() == pytest.approx((labels != truth).mean(), rel=0.1)
    assert len(noise.destinations.pairs) <= (labels != truth).sum()


def test_probabilities_that_are_too_sure_accuse_no_more_labels():
    rng = np.random.default_rng(0)
    logit = 4 * rng.standard_normal(10_000)
    labels = (rng.random(10_000) < expit(logit)).astype(int)
    _, scores = judged(expit(np.column_stack([-logit, logit]) * 4), labels)
    assert scores["suspect"].sum() < 20 and scores["chance_wrong"].mean() < 0.005


def test_errors_count_groups_and_not_rows():
    """Every visit of a patient is alike, so 60 patients are worth 60 rows."""
    rng, patient = np.random.default_rng(0), np.arange(2400) // 40
    signal = rng.standard_normal(60)
    labels, p = signal + rng.standard_normal(60) > 0, expit(np.outer(signal, [-1, 1]))
    options = {"measures": "model", "y": labels[patient], "probabilities": p[patient]}
    visits = pd.DataFrame({"x": signal[patient] + rng.standard_normal(2400) / 100, "patient": patient})
    by_rows = analyze(visits[["x"]], **options).summary["model"]
    by_groups = analyze(visits, group="patient", **options).summary["model"]
    for name in ("accuracy_error", "balanced_accuracy_error", "auc_error"):
        assert by_groups[name] == pytest.approx(by_rows[name] * np.sqrt(40), rel=0.3)
    assert (by_groups["wrong_labels"] or 0) < 0.02
