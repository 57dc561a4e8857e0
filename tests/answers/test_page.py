import os
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import analyze, wavy_frame
from playwright.sync_api import sync_playwright

import daskcomplexity as dc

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


def test_the_whole_report_keeps_markup_as_text(browser, tmp_path):
    frame = wavy_frame(600, 2).rename(columns={"c1": MARKUP}).assign(key=[f"<b>{k}</b>" for k in range(600)])
    frame["y"] = frame["y"].map({0: MARKUP, 1: "</table>"})
    result = analyze(frame, label="y", id="key")
    result.report(tmp_path / "report.html", predictions=np.roll(frame["y"], 1))
    page = opened(browser, tmp_path / "report.html")
    sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
    assert sections == ["verdict", "regions", "shells", "map", "rules", "hardest", "model", "method"]
    assert page.locator("img").count() == 7 and page.locator("b").count() == 0
    assert MARKUP in page.inner_text("#hardest") and result.hardest(1)["key"].iloc[0] in page.inner_text("#hardest")
    assert f"{result.summary['mri']:.3f}" in page.inner_text("#verdict")
    assert "<img" not in result._repr_html_() and "medium" in result._repr_html_()


@pytest.mark.parametrize(("measures", "columns", "images"), [("variation", 3, 3), ("mrca", 1, 5)])
def test_one_measure_on_nominal_columns_and_many_classes(browser, tmp_path, measures, columns, images):
    rng = np.random.default_rng(0)
    result = analyze(pd.DataFrame(rng.choice(["u", "v"], (300, columns))), rng.integers(0, 20, 300), measures=measures)
    result.report(tmp_path / "report.html")
    assert opened(browser, tmp_path / "report.html").locator("img").count() == images
    axes = result.plot("class_map").axes[0]
    assert axes.get_xlabel() and axes.get_ylabel()
    with pytest.raises(dc.InputError, match="class_map"):
        result.plot("classmap")
