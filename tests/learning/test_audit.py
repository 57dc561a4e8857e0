"""The model measure, as a user sees it."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, arrays

import daskcomplexity as dc
from daskcomplexity.cli import main

FIELDS = ("suggested", "confidence", "suspicion", "chance_wrong", "ambiguity", "suspect")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FLIPPED, UNLABELLED = slice(0, 50), slice(50, 60)


def audit(*arguments, **options):
    return analyze(*arguments, measures="model", **options)


@pytest.fixture(scope="module")
def tickets():
    """The first 50 labels are wrong, and the next 10 missing."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"ticket": [f"t{k}" for k in range(1000)], "size": rng.normal(size=1000), "age": rng.random(1000)}
    )
    truth = np.where(frame["size"] > 0.5, "large", "small")
    frame["queue"] = truth
    frame.loc[:49, "queue"] = np.where(truth[FLIPPED] == "large", "small", "large")
    frame.loc[50:59, "queue"] = None
    return frame, truth


@pytest.fixture(scope="module")
def result(tickets, tmp_path_factory):
    return audit(tickets[0], label="queue", id="ticket", output=tmp_path_factory.mktemp("audit") / "run.zarr")


def test_scores_follow_their_definitions(tickets, result):
    found, labels = arrays(result, FIELDS), tickets[0].queue
    share = labels.map(labels.value_counts(normalize=True)).to_numpy(float)
    right = (labels == found["suggested"]).to_numpy(bool)
    label_p = np.where(right, found["confidence"], 1 - found["confidence"])
    for _, rows in pd.DataFrame({"odds": found["suspicion"] / (1 - found["suspicion"]) * label_p}).groupby(labels):
        np.testing.assert_allclose(rows["odds"], rows["odds"].mean(), rtol=1e-4)
    mixed = 1 - (labels.value_counts(normalize=True) ** 2).sum()
    np.testing.assert_allclose(found["ambiguity"], np.minimum(2 * label_p * (1 - label_p) / mixed, 1), atol=1e-5)
    np.testing.assert_array_equal(found["suspect"], found["chance_wrong"] > 0.5)

    model, labelled = result.summary["model"], labels.notna()
    assert model["accuracy"] == pytest.approx(right[labelled].mean())
    assert model["accuracy_error"] == pytest.approx(right[labelled].std() / np.sqrt(990))
    assert model["balanced_accuracy"] == pytest.approx(pd.Series(right).groupby(labels).mean().mean())
    assert model["baseline_accuracy"] == pytest.approx(np.nanmax(share))
    assert model["suspects"] == found["suspect"].sum()
    assert model["wrong_labels"] == pytest.approx(np.nanmean(found["chance_wrong"]))

    pairs = pd.DataFrame({"label": labels, "other": found["suggested"]})[~right].value_counts()
    assert [tuple(row) for row in result.confusion.to_numpy()] == [
        (label, other, rows, rows / (labels == label).sum()) for (label, other), rows in pairs.items()
    ]


def test_wrong_labels_are_found_counted_and_mended(tickets, result):
    suspects, model = result.suspects(1000), result.summary["model"]
    assert len(suspects) == model["suspects"] and suspects.suspicion.is_monotonic_decreasing
    assert (suspects.row < 50).sum() >= 48 and len(suspects) <= 55
    assert 0.05 / 1.5 < model["wrong_labels"] < 0.05 * 1.5
    assert model["importance"]["size"] > 0.95
    assert result.suspects(3, per_class=True).label.value_counts().tolist() == [3, 3]
    assert (result.suggested[:60].compute() == tickets[1][:60]).sum() >= 58
    assert np.isnan(result.suspicion[UNLABELLED].compute()).all()


def test_the_review_list(tickets, result, tmp_path):
    assert main(["export", result._stored.url, "--suspects", "5", "--output", str(tmp_path / "review.csv")]) == 0
    review = pd.read_csv(tmp_path / "review.csv")
    assert review.row.tolist() == result.suspects(5).row.tolist()
    given = tickets[0].iloc[review.row]
    assert review[["ticket", "label"]].to_numpy().tolist() == given[["ticket", "queue"]].to_numpy().tolist()
    assert review.suggested.tolist() == tickets[1][review.row].tolist()
    np.testing.assert_allclose(review["size"], given["size"])
    with pytest.raises(dc.InputError, match="hardest and suspects"):
        result.export(tmp_path / "both.csv", suspects=5, hardest=5)


def test_a_new_class_crowds_out_no_suspect(tickets, result):
    new = tickets[0][:300].copy()
    new.loc[200:, "queue"] = "another"
    scored = result.score(new, label="queue", id="ticket")
    assert set(scored.suspects(1000).row) >= {row for row in result.suspects(1000).row if row < 50}
    assert scored.suspects(1000).row.max() < 200
    assert scored.summary["model"]["unjudged"] == 100


def test_a_run_without_the_measure_says_how_to_get_it(tickets):
    with pytest.raises(dc.InputError, match='"model" was not among its measures'):
        analyze(tickets[0][["size", "queue"]], label="queue", measures="variation").suspects()


@pytest.mark.parametrize(
    ("rows", "columns", "rare", "copies"), [(200, 150, 0.5, 1), (1500, 3, 0.02, 1), (60, 3, 0.5, 20)]
)
def test_noise_has_no_signal_and_no_suspects(rows, columns, rare, copies):
    rng = np.random.default_rng(0)
    result = audit(rng.normal(size=(rows, columns)).repeat(copies, 0), (rng.random(rows) < rare).repeat(copies))
    model = result.summary["model"]
    assert not model["beats_chance"] and model["enough_rows"] and not model["used_copies"]
    assert model["wrong_labels"] is None and "chance" in model["wrong_labels_reason"]
    assert result.suspects().empty and result.ambiguity.mean().compute() > 0.95


def test_a_group_cannot_give_its_own_label_away():
    rng, patient = np.random.default_rng(0), np.arange(600) // 10
    frame = pd.DataFrame(rng.normal(size=(60, 3))[patient] + rng.normal(size=(600, 3)) / 100, columns=list("abc"))
    labels = rng.integers(0, 2, 60)[patient]
    assert audit(frame, labels).summary["model"]["accuracy"] > 0.95
    assert not audit(frame.assign(patient=patient), labels, group="patient").summary["model"]["beats_chance"]


def test_a_truth_table_is_judged_by_its_copies():
    bits = np.random.default_rng(0).integers(0, 2, (300, 4))
    labels = bits.sum(axis=1) % 2
    labels[7] ^= 1
    result = audit(bits, labels)
    assert result.suspects().row.tolist() == [7]
    assert result.summary["model"]["used_copies"] and "few_distinct_rows" in result.summary["warning_codes"]


def xor(rng):
    X = rng.normal(size=(1000, 30))
    return X, X[:, 3] * X[:, 20] > 0, {"x3", "x20"}


def one_in_many(rng):
    X = rng.normal(size=(300, 200))
    X[:3, 7], X[10::9, 8] = [1e300, -1e300, 1e12], np.nan
    return X + 1e6, X[:, 7] > 0, {"x7"}


def evenings_and_weekends(rng):
    when = pd.Series(pd.to_datetime(rng.integers(-(10**8), 10**9, 700), unit="s"))
    return (
        pd.DataFrame({"when": when, "other": rng.random(700)}),
        (when.dt.day_of_week > 4) ^ (when.dt.hour > 17),
        {"when"},
    )


def many_levels(rng):
    shop = rng.integers(0, 150, 1500)
    frame = pd.DataFrame({"shop": [f"s{k}" for k in shop], "till": [f"t{k}" for k in rng.integers(0, 700, 1500)]})
    return frame.assign(paid=rng.random(1500)), rng.integers(0, 2, 150)[shop], {"shop"}


def missing_tells(rng):
    X, absent = rng.normal(size=(300, 2)), rng.random(300) < 0.3
    X[absent, 1] = np.nan
    return X, absent, {"x1"}


def vectors(rng):
    labels = rng.integers(0, 4, 300)
    vector = rng.normal(size=(4, 120))[labels] + 1.5 * rng.normal(size=(300, 120))
    return pd.DataFrame({"vector": list(vector), "other": rng.random(300)}), labels, {"vector"}


@pytest.mark.parametrize("table", [xor, one_in_many, evenings_and_weekends, many_levels, missing_tells, vectors])
def test_the_signal_is_found_where_it_is(table):
    X, y, telling = table(np.random.default_rng(0))
    model = audit(X, y).summary["model"]
    assert model["accuracy"] > 0.96 and model["beats_chance"]
    assert set(list(model["importance"])[: len(telling)]) == telling


def test_thousands_of_small_classes():
    rng, labels = np.random.default_rng(0), np.append(np.arange(10_000) // 5, 2000)
    result = audit(rng.normal(size=(2001, 4))[labels] + rng.normal(size=(10_001, 4)) / 1000, labels)
    assert result.summary["model"]["accuracy"] > 0.99
    assert np.isnan(result.suspicion[-1].compute()) and not result.suspect[-1].compute()


def test_a_dozen_far_rows_of_a_rare_class_are_not_suspect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 3))
    labels = (X[:, 0] + rng.normal(size=1500) > 0).astype(int)
    X[:12], labels[:12] = X[:12] + 10, 2
    found = arrays(audit(X, labels), FIELDS)
    assert (found["suggested"][:12] == 2).all() and (found["suspicion"][:12] < 0.1).all()


@pytest.mark.parametrize("seed", range(3))
def test_three_rows(seed):
    result = audit([[0.0], [1.0], [2.0]], ["a", "b", "a"], random_state=seed)
    assert not result.summary["model"]["enough_rows"] and result.suspects().empty
    assert set(result.suggested.compute()) <= {"a", "b"} and np.isfinite(result.ambiguity.compute()).all()
