import html
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, analyze_by_default, wavy
from playwright.sync_api import sync_playwright

import daskcomplexity as dc
from daskcomplexity.measures.ho_basu import MEANINGS

MARKUP = "<img src=x onerror=alert(1)>$\\frac{$"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def opened(browser, path):
    page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request.url))
    page.goto(path.as_uri())
    assert not faults
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def text_of(result, path, **options):
    """The page's words by section, without a browser."""
    result.report(path, **options)
    page = path.read_text("utf-8")
    assert len(page.encode()) < 3_000_000
    sections = re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.DOTALL)
    texts = {name: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split()) for name, text in sections}
    assert not re.search(
        r"\b(nan|None|inf)\b[^ :.]", " ".join(text for name, text in texts.items() if name != "method")
    )
    return texts


@pytest.fixture(scope="module")
def flawed():
    """Three classes that lie apart, with every tenth label wrong, markup for text, and the useful column last."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((900, 7)), columns=[*"abcdef", MARKUP])
    truth = np.array([MARKUP, "</table>", "plain"])[(frame[MARKUP] * 3).astype(int)]
    frame["y"] = np.where(np.arange(900) % 10, truth, np.roll(truth, 1))
    frame["key"] = [f"<b>{k}</b>" for k in range(900)]
    frame.loc[:49, "a"] = np.nan
    return frame, analyze_by_default(frame, label="y", id="key")


@pytest.mark.slow
def test_the_whole_report_answers_in_order_and_keeps_markup_as_text(flawed, browser, tmp_path):
    frame, result = flawed
    result.report(tmp_path / "report.html", predictions=["plain"] * 900)
    page = opened(browser, tmp_path / "report.html")
    sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert sections == ["next", "verdict", "where", "labels", "confused", "data", "model", "papers", "method"]
    assert page.locator("img").count() == 8 and page.locator("b").count() == 0
    advice = page.locator("#next li").all_inner_texts()
    # One column gives the label, which raises the question of a leak.
    assert len(advice) <= 5 and advice[0].startswith(f"Check that “{MARKUP}” is known before")
    assert "Do not rely on your model" in advice[1] and "suspect labels" in advice[2]
    assert f"{result.summary['model']['accuracy']:.1%}" in page.inner_text("#verdict")
    assert "no better than always guessing" in page.inner_text("#model")
    assert re.search(r"a\s+50 \(5.6%\)", page.inner_text("#data"))
    assert "multi-resolution index (MRI)" in page.inner_text("#papers")

    suspects, header = result.suspects(10), page.locator("#labels th button").all_inner_texts()
    assert header[:7] == ["Row", "key", "Label", "Suggested", "Chance wrong", "Lookalikes", MARKUP]
    first = page.locator("#labels tbody tr").first.locator("td").all_inner_texts()
    assert first[1:4] == suspects[["key", "label", "suggested"]].iloc[0].tolist()
    assert ", ".join(map(str, result.lookalikes(suspects["row"].iloc[0])["row"])) in first[5]
    for reverse in (False, True):
        page.locator("#labels th button").first.click()
        rows = list(map(int, page.locator("#labels tbody").first.locator("td:first-child").all_inner_texts()))
        assert rows == sorted(suspects["row"], reverse=reverse)


def test_a_result_shows_its_verdict_and_has_a_default_plot(flawed):
    result = flawed[1]
    sentence = result.summary["verdict"]["sentence"]
    assert sentence in repr(result) and sentence in html.unescape(result._repr_html_())
    assert "<img" not in result._repr_html_() and result.plot().axes[0].get_xlabel()
    with pytest.raises(dc.InputError, match="class_map"):
        result.plot("classmap")


def test_rows_without_labels_get_a_queue_and_no_accuracy(flawed, tmp_path):
    frame, result = flawed
    scored = result.score(frame.drop(columns="y").assign(b=frame["b"][::-1].to_numpy()), id="key")
    text = text_of(scored, tmp_path / "report.html")
    assert not text.keys() & {"labels", "confused", "papers"} and "cannot be measured" in text["verdict"]
    assert f"<b>{scored.confidence.compute().argmin()}</b>" in text["queue"]
    assert "900 rows" in repr(scored) and "900 rows" in scored._repr_html_() and scored.plot().axes
    with pytest.raises(dc.InputError, match="No row has a label"):
        scored.evaluate(frame["y"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_drift_comes_first_and_an_unknown_warning_is_shown(flawed, tmp_path):
    frame, result = flawed
    scored = result.score(frame.assign(b=frame["b"] * 60)[:300], label="y", id="key")
    summary = scored.summary
    summary["warnings"].append("Something new is amiss.")
    summary["warning_codes"].append("not_yet_invented")
    text, page = text_of(scored, tmp_path / "report.html"), html.unescape((tmp_path / "report.html").read_text("utf-8"))
    assert text["next"].startswith("What to do next Find out why the rows have changed.")
    assert all(page.count(warning) == 1 for warning in summary["warnings"])


def test_overlap_is_not_taken_for_wrong_labels(tmp_path):
    result = analyze(*wavy(1500, 2), measures="model")
    text = text_of(result, tmp_path / "report.html")
    assert "label" not in text["next"].replace("labelled", "")
    assert "look wrong" not in text["labels"] and "papers" not in text


def test_noise_gets_no_slice_suspect_or_pair(tmp_path):
    result = analyze(wavy(600, 2)[0], np.random.default_rng(1).integers(0, 2, 600), measures="model")
    text = text_of(result, tmp_path / "report.html")
    assert result.slices().empty and result.slices().attrs["note"]
    assert "Not from these columns" in text["verdict"] and "other columns" in text["next"]
    assert not any(re.search(r"\d", text[name]) for name in ("where", "labels", "confused"))


def test_many_classes_of_vectors_stay_readable(tmp_path):
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 20
    centres = 4 * rng.standard_normal((20, 8))
    centres[13] = centres[7]
    frame = pd.DataFrame({"vector": list(centres[labels] + rng.standard_normal((800, 8)))})
    result = analyze_by_default(frame, [f"c{label}" for label in labels], measures=("mrca", "model"), space="learned")
    text = text_of(result, tmp_path / "report.html")
    assert re.search("Review what sets “c(7|13)” apart from “c(7|13)”", text["next"])
    assert "only vectors" in text["where"] and re.search(
        r"The other [\d.]+% are spread over \d+ classes", text["papers"]
    )
    names = [tick.get_text().split()[0] for tick in result.plot("confusion").axes[0].get_yticklabels()]
    assert len(names) <= 12 and set(names[:2]) == {"c7", "c13"}
    assert result.plot().legends[0].get_texts()[0].get_text() == "easy"
    assert result.plot("class_map").legends[0].get_texts()[-1].get_text() == "(13 other classes)"


@pytest.mark.parametrize(
    ("measures", "rows", "sections"),
    [
        ("variation", 100, "data papers"),
        ("mrca", 100, "verdict data papers"),
        ("ho_basu", 100, "data standard"),
        ("model", 3, "verdict where labels confused data"),
    ],
)
def test_a_run_shows_only_what_it_has(tmp_path, measures, rows, sections):
    frame = pd.DataFrame({"kind": ["u", "v", "v"] * 34})[:rows]
    result = analyze(frame, np.arange(rows) % 2, measures=measures)
    text = text_of(result, tmp_path / "report.html")
    assert list(text) == ["next", *sections.split(), "method"] and result.plot().axes[0].get_xlabel()
    assert measures != "ho_basu" or all(meaning in text["standard"] for meaning in MEANINGS.values())
