"""The audit of sets of labels, against the mistakes that were planted and scikit-learn's figures."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, findings, small_blocks
from label_sets.tagged import GENRES, as_lists, as_members, films
from sklearn import metrics

import daskcomplexity as dc
from daskcomplexity import InputError
from daskcomplexity.cli import main
from daskcomplexity.storage.work import WorkArea

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")]
FRAME, GIVEN, WRONG = films(600, flipped=0.03)
TABLE = FRAME.assign(genres=as_lists(GIVEN))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("sets") / "films.zarr"


@pytest.fixture(scope="module")
def result(store):
    return dc.analyze(TABLE, label="genres", output=store, client=False)


@pytest.fixture(scope="module")
def rows(result):
    return result.to_dataframe().compute(scheduler="sync")


def test_each_labels_figures_are_those_of_its_probabilities(result):
    p, model = result.label_probabilities.compute(), result.summary["model"]
    assert [label["label"] for label in model["labels"]] == list(GENRES)
    for label, given, rated in zip(model["labels"], GIVEN.T, p.T):
        assert label["rows"] == given.sum()
        assert label["auc"] == pytest.approx(metrics.roc_auc_score(given, rated), abs=0.003)
        assert label["average_precision"] == pytest.approx(metrics.average_precision_score(given, rated), abs=0.01)
        expected = metrics.precision_recall_fscore_support(given, rated > 0.5, average="binary")[:3]
        assert [label["precision"], label["recall"], label["f1"]] == pytest.approx(expected)
    assert model["micro_f1"] == pytest.approx(metrics.f1_score(GIVEN, p > 0.5, average="micro"))
    assert model["macro_f1"] == pytest.approx(metrics.f1_score(GIVEN, p > 0.5, average="macro"))
    assert model["exact_match"] == pytest.approx(metrics.accuracy_score(GIVEN, p > 0.5))
    assert model["accuracy"] == pytest.approx(1 - metrics.hamming_loss(GIVEN, p > 0.5))
    assert result.summary["verdict"]["word"] == "moderate" and json.dumps(result.summary, allow_nan=False)


def test_suspects_name_the_labels_that_were_flipped(result, rows):
    added, removed, suggested = (as_members(rows[name]) for name in ("to_add", "to_remove", "suggested"))
    assert (suggested == (GIVEN | added) & ~removed).all() and not (added & GIVEN).any()
    named = (added | removed) & rows["suspect"].to_numpy(bool)[:, None]
    assert WRONG[named].mean() > 0.9 and named[WRONG].mean() > 0.5
    assert metrics.roc_auc_score(WRONG.any(axis=1), rows["suspicion"]) > 0.95
    model = result.summary["model"]
    assert model["wrong_labels"] == pytest.approx(WRONG.any(axis=1).mean(), abs=0.04)
    assert model["wrong_labels"] == pytest.approx(rows["chance_wrong"].mean())
    assert [label["to_add"] + label["to_remove"] for label in model["labels"]] == named.sum(axis=0).tolist()
    assert result.suggested.compute().tolist() == rows["suggested"].tolist()
    assert len(result.suspects(1, per_class=True)) == len(GENRES) and len(result.mistakes) == 2 * len(GENRES)


def test_measures_that_need_one_class_are_left_out_and_say_why(result, store):
    assert result.settings.measures == ("model", "duplicates") and "one class" in result.summary["null_reasons"]["mri"]
    for asking in (
        lambda: result.mri,
        lambda: result.confusion,
        lambda: result.recluster(2),
        result.rules,
        lambda: dc.analyze(result, measures="ho_basu"),
        lambda: dc.analyze(TABLE, label="genres", measures=["mrca", "model"], client=False),
    ):
        with pytest.raises(InputError, match="one class a row"):
            asking()
    for again in (dc.analyze(TABLE, label="genres", output=store, client=False), dc.analyze(store, output=store)):
        assert again.summary == result.summary


def test_exports_keep_the_lists(result, rows, tmp_path):
    for name in ("all.parquet", "all.csv"):
        result.export(tmp_path / name)
    assert list(map(list, pd.read_parquet(tmp_path / "all.parquet")["suggested"])) == rows["suggested"].tolist()
    assert pd.read_csv(tmp_path / "all.csv")["label"].fillna("").tolist() == ["|".join(x) for x in as_lists(GIVEN)]
    changes = result.export(tmp_path / "clean.parquet", cleaned=True, suspects="relabel")
    cleaned = as_members(pd.read_parquet(tmp_path / "clean.parquet")["genres"])
    assert changes["relabelled_suspects"] == (cleaned != GIVEN).any(axis=1).sum() == rows["suspect"].sum()
    assert (cleaned != GIVEN ^ WRONG).sum() < 0.5 * WRONG.sum()


def test_the_report_and_the_command_speak_of_labels(result, store, tmp_path, capsys):
    main(["analyze", str(store), "--output", str(store), "--report", str(tmp_path / "report.html")])
    page, printed = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    first = result.suspects(1).iloc[0]
    assert "Which labels are hard?" in page and f"“{(first['to_add'] + first['to_remove'])[0]}”." in page
    assert "sets of 4 labels" in printed and all("|".join(first[name]) in printed for name in ("to_add", "to_remove"))
    assert "class" not in printed and "sets of 4 labels" in result._repr_html_()
    assert len(result.plot("labels").axes[0].get_yticklabels()) == len(GENRES)


def test_evaluate_tells_a_better_model_from_a_worse(result):
    truth = GIVEN ^ WRONG
    same = result.evaluate(pd.DataFrame(result.label_probabilities.compute(), columns=GENRES)[GENRES[::-1]])
    assert same["verdict"]["word"] == "level" and same["overall"] == same["learner"]
    better = result.evaluate(as_lists(truth))
    assert better["overall"]["micro_f1"] == pytest.approx(metrics.f1_score(GIVEN, truth, average="micro"))
    assert better["verdict"]["word"] == "ahead" and better["overall"]["auc"] is None
    assert result.evaluate(np.random.default_rng(0).random(GIVEN.shape))["verdict"]["word"] == "behind"
    with pytest.raises(InputError, match="3 columns, and the sets have 4 labels"):
        result.evaluate(truth[:, :3])


def test_a_split_keeps_each_labels_share(result):
    is_test = result.split(0.25).compute()
    np.testing.assert_allclose(GIVEN[is_test].sum(axis=0) / GIVEN.sum(axis=0), 0.25, atol=0.05)


def test_copies_conflict_if_their_sets_differ_in_any_label(tmp_path):
    # Rows 0 to 2 share their rarest label, and so their stratum.
    sets = [["Sci Fi"], ["Drama", "Sci Fi"], ["Sci Fi", "Drama"], ["Drama"], ["Drama"], *as_lists(GIVEN[5:40])]
    order = np.r_[0, 5:40, 1:5]
    table = FRAME.iloc[[0, 0, 0, 1, 1, *range(5, 40)]].assign(genres=sets).iloc[order].reset_index(drop=True)
    with small_blocks(16):
        result = analyze_by_default(table, label="genres", measures="duplicates", client=False)
        result.export(tmp_path / "clean.parquet", cleaned=True, copies="drop")
    found = result.summary["duplicates"]
    assert (found["groups"], found["conflicting_rows"], found["unavoidable_errors"]) == (2, 3, 1)
    assert found["largest"][0]["labels"] == [
        {"label": ["Drama", "Sci Fi"], "rows": 2},
        {"label": ["Sci Fi"], "rows": 1},
    ]
    assert pd.read_parquet(tmp_path / "clean.parquet")["genres"][0].tolist() == ["Drama", "Sci Fi"]


def test_nearest_rows_disagree_if_their_sets_differ(result):
    for method in ("exact", "sampled"):
        near = dc.analyze(result, measures="nearest", method=method, client=False)
        differs = (GIVEN[near.nearest.compute()] != GIVEN[:, None]).any(axis=2)
        np.testing.assert_allclose(near.disagreement.compute(), differs.mean(axis=1))


def test_scored_rows_get_sets_and_show_drift(result):
    frame, members, _ = films(600, seed=1, flipped=0.03)
    steady = result.score(frame.assign(genres=as_lists(members)), client=False)
    assert not steady.summary["drift"]["drifted"] and steady.summary["model"]["auc"] > 0.9
    unlabelled = result.score(frame, client=False)
    assert (
        as_members(unlabelled.suggested.compute()) == members
    ).mean() > 0.9 and not unlabelled.suspect.any().compute()
    members[:, 1] = np.roll(members[:, 1], 1)
    members[:300, 3] = False
    changed = result.score(frame.assign(genres=[x + ["Noir"] * (k < 40) for k, x in enumerate(as_lists(members))]))
    found = {(change["label"], change["change"]) for change in changed.summary["drift"]["classes"]}
    assert {("Noir", "new_class"), ("Sci Fi", "share"), ("Comedy", "labels")} <= found
    assert not {label for label, _ in found} & {"Action", "Drama"} and "Noir" in changed.suggested.compute()[0]


def test_reviews_go_out_and_come_back(result, tmp_path):
    result.export(tmp_path / "list.csv", review=30)
    listed, truth = pd.read_csv(tmp_path / "list.csv"), GIVEN ^ WRONG
    checked = listed["row"].to_numpy()
    listed["label"] = ["; ".join(labels).lower() or "none" for labels in as_lists(truth[checked])]
    listed.to_csv(tmp_path / "list.csv", index=False)
    later = pd.DataFrame({"row": [checked[0], 599], "label": [as_lists(truth)[checked[0]], None], "drop": ["", "x"]})
    reviewed = dc.analyze(result, reviews=[tmp_path / "list.csv", later], client=False)
    assert reviewed.summary["reviews"]["corrected"] == WRONG[checked].any(axis=1).sum()
    expected = GIVEN.copy()
    expected[checked] = truth[checked]
    assert [label["rows"] for label in reviewed.summary["model"]["labels"]] == expected[:599].sum(axis=0).tolist()
    assert not reviewed.suspect.compute()[checked].any() and "review_clash" not in reviewed.summary["warning_codes"]
    reviewed.export(tmp_path / "clean.parquet", cleaned=True)
    assert (as_members(pd.read_parquet(tmp_path / "clean.parquet")["genres"]) == expected[:599]).all()
    with pytest.raises(InputError, match='"Dramma". Did you mean "Drama"'):
        dc.analyze(result, reviews=pd.DataFrame({"row": [0], "label": ["Action|Dramma"]}))


def test_your_own_probabilities_are_used_and_checked(result):
    p = 1 / (1 + np.exp(-8 * (FRAME.iloc[:, :4].to_numpy() - [0.3, 0.5, 0, 0.9])))
    given = dc.analyze(result, probabilities=p, client=False)
    np.testing.assert_allclose(given.label_probabilities.compute(), p, atol=1e-6)
    assert not given.summary["warnings"] and WRONG.any(axis=1)[given.suspect.compute()].mean() > 0.8
    for code, bad in (("probabilities_mismatch", p[:, ::-1]), ("probabilities_too_good", 0.01 + 0.98 * GIVEN)):
        summary = dc.analyze(result, probabilities=bad, client=False).summary
        assert summary["warning_codes"] == [code] and summary["verdict"]["word"] == "undecided"


def test_shuffled_sets_are_noise():
    result = dc.analyze(FRAME, GIVEN[::-1], client=False)
    assert result.summary["verdict"]["word"] == "noise" and not len(result.suspects())


def test_holdouts_find_repeated_people_and_a_column_that_gives_one_label_away():
    rng = np.random.default_rng(0)
    person = rng.permutation(np.repeat(np.arange(100), 6))
    members = rng.random((100, 3))[person] < 0.4
    table = pd.DataFrame({"age": rng.uniform(20, 80, 100)[person], "noise": rng.random(600)})
    summary = dc.analyze(table, members, client=False).summary
    assert summary["model"]["auc"] > 0.85 and summary["verdict"]["word"] in ("noise", "undecided")
    assert 'new values of "age"' in summary["verdict"]["sentence"]
    leaky = FRAME.assign(laughs=np.where(GIVEN[:, 1], rng.random(600), np.nan), genres=as_lists(GIVEN)).drop(
        columns="jokes"
    )
    [leak] = [
        found for found in dc.analyze(leaky, label="genres", client=False).summary["holdouts"] if not found["holds"]
    ]
    assert leak["kind"] == "without" and "laughs" in leak["columns"]


def test_a_run_that_is_stopped_again_and_again_ends_with_the_same_bits(result, tmp_path, monkeypatch):
    stops, mark_done, done = ["ingest.chunks", "learning.fit/7", "measures.noise.estimate"], WorkArea.mark_done, []

    def stopping(work, task, outcome):
        if stops and task.startswith(stops[0]):
            raise KeyboardInterrupt
        mark_done(work, task, outcome)
        done.append(task)

    monkeypatch.setattr(WorkArea, "mark_done", stopping)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            dc.analyze(TABLE, label="genres", output=tmp_path, client=False)
        stops.pop(0)
    resumed = dc.analyze(TABLE, label="genres", output=tmp_path, client=False)
    assert findings(resumed) == findings(result) and done.count("learning.fit/0") == 1
    np.testing.assert_array_equal(resumed.suspicion.compute(), result.suspicion.compute())


def test_tagged_texts_are_told_by_their_words(tmp_path):
    rng, words = np.random.default_rng(0), np.array(["explosion", "laughter", "sorrow", "spaceship"])
    truth = GIVEN ^ WRONG
    plots = [" ".join([*words[row], *(f"word{k}" for k in rng.integers(300, size=5))]) for row in truth]
    result = dc.analyze({"plot": plots, "genres": ["|".join(x) for x in as_lists(GIVEN)]}, label="genres", client=False)
    assert result.summary["model"]["weights"]["sparse_linear"] > 0
    assert metrics.roc_auc_score(WRONG.any(axis=1), result.suspicion.compute()) > 0.95
    result.report(tmp_path / "report.html")
    assert "“spaceship”" in (tmp_path / "report.html").read_text()


def test_the_same_bits_on_a_cluster_and_in_other_partitions(client, tmp_path):
    import dask.dataframe as dd

    labels = list(GENRES[:2])
    table = FRAME.iloc[:300, :2].join(pd.DataFrame(GIVEN[:, :2], columns=labels))
    with small_blocks(128):
        alone = dc.analyze(table, label=labels, client=False)
        spread = dc.analyze(dd.from_pandas(table, npartitions=7), label=labels, client=client, output=tmp_path / "o")
    assert findings(alone) == findings(spread)
    for name in ("label_probabilities", "suspicion", "chance_wrong"):
        np.testing.assert_array_equal(getattr(alone, name).compute(), getattr(spread, name).compute())
