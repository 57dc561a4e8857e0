"""Whole runs on text, and what they show of it."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default as analyze
from helpers import assert_identical, findings, small_blocks
from messages import TOPICS, messages, without_spaces

from daskcomplexity.answers.telling_words import telling_words
from daskcomplexity.cli import main
from daskcomplexity.engine.choice import executor_for
from daskcomplexity.result import stored_run
from daskcomplexity.settings import MEASURES
from daskcomplexity.storage.work import WorkArea

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
MARKUP = "<script>refund</script> invoice payment \x1b[31m=1+1"
FRAME = messages(300)
FRAME.loc[0] = MARKUP, "login"
FRAME.loc[1] = FRAME.message[2] + " ", FRAME.topic[2]
FRAME.loc[3] = FRAME.message[4].upper(), FRAME.topic[4]
FRAME.loc[[5, 6], "message"] = None, "  "


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return analyze(FRAME, label="topic", measures=("model", "duplicates"), output=tmp_path_factory.mktemp("run"))


def words_of(result):
    stored = stored_run(result)
    return telling_words(executor_for(False), stored, stored.table.texts[0], 10).words


def test_suspects_and_lookalikes_show_the_text(result, tmp_path, capsys):
    assert result.summary["model"]["accuracy"] > 0.97
    assert result.suspects()[["row", "suggested", "message"]].to_numpy().tolist() == [[0, "billing", MARKUP]]
    assert result.lookalikes([3], 1).message.tolist() == [FRAME.message[4]]
    result.export(tmp_path / "review.csv", review=1)
    assert pd.read_csv(tmp_path / "review.csv").message.tolist() == [MARKUP]
    assert main(["lookalikes", stored_run(result).url, "3"]) == 0
    assert FRAME.message[4] in capsys.readouterr().out


def test_identical_texts_are_copies_and_missing_ones_are_not(result):
    copies = result.duplicates().compute()
    assert copies[["row", "group", "message"]].to_numpy().tolist() == [[k, 1, FRAME.message[k]] for k in (1, 2)]
    assert result.summary["reading"]["empty_rows"] == 2


def test_the_telling_words_are_those_that_made_the_classes(result):
    texts = FRAME.assign(message=FRAME.message.str.lower())[FRAME.message.str.strip().str.len() > 0]
    for topic, words in words_of(result).items():
        assert {word.phrase for word in words} == set(TOPICS[topic])
        has_word = texts.message.str.contains(words[0].phrase).groupby(texts.topic == topic).mean()
        assert (words[0].outside, words[0].inside) == pytest.approx(has_word.tolist())


def test_no_word_tells_random_labels_apart_even_among_copies():
    frame = messages(200).assign(topic=np.random.default_rng(1).integers(0, 3, 200))
    assert not any(words_of(analyze(pd.concat([frame] * 5), label="topic", measures="duplicates")).values())


def test_words_are_found_in_a_script_without_spaces():
    frame = messages(300)
    frame["message"] = [without_spaces(text, "一") for text in frame.message]
    for topic, words in words_of(analyze(frame, label="topic", measures="duplicates")).items():
        assert any(words[0].phrase in without_spaces(word, "一") for word in TOPICS[topic])


def test_new_texts_are_scored_and_other_words_are_drift(result):
    new = messages(200, seed=1)
    scored = result.score(new[["message"]])
    assert (scored.to_dataframe().compute().suggested == new.topic).mean() > 0.97
    assert not scored.summary["drift"]["drifted"] and scored.summary["drift"]["outside"]["rows"] < 10
    new.loc[:59, "message"] += " unsubscribe"
    (change,) = result.score(new).summary["drift"]["columns"]
    assert [change[key] for key in ("change", "word", "before", "after")] == ["words", "unsubscribe", 0, 0.3]


@pytest.mark.slow
def test_the_report_gives_the_words_and_keeps_text_as_text(result, tmp_path):
    result.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script>refund" not in page and html.escape("<script>refund</script>") in page
    listed = set(re.findall("“(.+?)”", page.partition("Which words matter?")[2].partition("</table>")[0]))
    assert listed >= {word for words in TOPICS.values() for word in words}


@pytest.mark.slow
def test_a_row_without_its_remark_is_judged_by_its_other_columns():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(500)
    y = x > 0
    y[np.argmax(x)] = False
    remarks = messages(500).message.where((rng.random(500) < 0.3) & (x < x.max()))
    result = analyze(pd.DataFrame({"x": x, "remark": remarks}), y, measures=("model", "duplicates", "nearest"))
    assert list(result.summary["reading"]["text"]) == ["remark"]
    assert result.suspects(1).row.tolist() == [np.argmax(x)] and not result.summary["nearest"]["near_duplicates"]


@pytest.mark.slow
def test_every_measure_gives_the_same_bits_on_a_cluster_after_an_interruption(client, tmp_path, monkeypatch):
    import dask.dataframe as dd

    def interrupted(work, task, outcome):
        if task == "ingest.chunks/1":
            raise KeyboardInterrupt
        mark_done(work, task, outcome)

    frame, mark_done = FRAME.assign(length=FRAME.message.str.len()), WorkArea.mark_done
    parts, options = dd.from_pandas(frame, npartitions=7), {"label": "topic", "measures": MEASURES}
    with small_blocks():
        local = analyze(frame, **options)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(WorkArea, "mark_done", interrupted)
            analyze(parts, output=tmp_path, **options)
        resumed = analyze(parts, output=tmp_path, client=client, **options)
    assert_identical(local, resumed)
    assert findings(local) == findings(resumed) and local.summary["verdict"]["word"] == "easy"
    # Other settings cut the stored table into other chunks, with its texts and what was fitted on them.
    again = analyze(resumed, measures=("model", "duplicates"))
    assert again.score(frame[10:20]).summary["duplicates"]["rows_in_reference"] == 10
