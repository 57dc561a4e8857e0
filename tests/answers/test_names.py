"""The names of columns, labels and regions in frames, exports and plots."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, wavy_frame
from matplotlib.text import Text

from daskcomplexity import InputError

LABELS = np.array(["$0_$50", r"_$\oops$"])


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    X = rng.standard_t(3, (300, 3))
    frame = pd.DataFrame(X, columns=["$a_$b", "b", "c"]).assign(y=LABELS[(X[:, 0] > rng.random(300)).astype(int)])
    return analyze(frame, label="y", measures=("mrca", "model"), space="pca")


@pytest.mark.parametrize("name", ["hardness", "confusion", "class_map", "slices"])
def test_the_users_text_is_no_formula_in_a_plot(result, name):
    with matplotlib.rc_context({"text.usetex": True}):
        figure = result.plot(name)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert texts and not any(text.get_parse_math() or text.get_usetex() for text in texts)
    assert name == "slices" or all(any(label in text.get_text() for text in texts) for label in LABELS)


def test_isolated_rows_are_named_so(result, tmp_path):
    rows = result.to_dataframe().compute()
    assert rows.isolated.any() and (rows.region >= 0).all()
    assert (rows.region_name == "isolated").tolist() == rows.isolated.tolist()
    result.export(tmp_path / "isolated.csv", region="isolated")
    assert pd.read_csv(tmp_path / "isolated.csv")["row"].tolist() == rows.row[rows.isolated].tolist()
    assert result.plot("region_map").legends[0].get_texts()[-1].get_text() == "isolated"


def test_clashing_names_lose_no_column(tmp_path):
    names = ["row", "row (input)", "confidence", "confidence (model)", "self", "index", "index (index)"]
    frame = wavy_frame(80, len(names)).set_axis([*names, "y"], axis=1).set_axis(np.arange(80) * 2)
    frame["self"] = np.where(frame["self"] > 0, "=u", "v")
    result = analyze(frame, label="y", measures="model")
    result.export(tmp_path / "e.csv", hardest=80)
    exported = pd.read_csv(tmp_path / "e.csv").sort_values("row")
    expected = {name: frame[name] for name in names[1:] if name != "self"}
    expected |= {"row (input) (input)": frame["row"], "confidence (model) (model)": result.confidence.compute()}
    for name, values in (expected | {"row": range(80), "index (index) (index)": frame.index}).items():
        np.testing.assert_allclose(exported[name], values, rtol=1e-6)
    assert set(exported["self"]) == {"'=u", "v"}


def test_a_field_that_was_not_computed_is_an_absent_attribute():
    result = analyze(wavy_frame(30, 2), label="y", measures="duplicates")
    for name in ("mri", "suggested", "outside", "profile", "radii", "regions", "shells", "ho_basu", "confusion"):
        assert not hasattr(result, name)
        with pytest.raises(InputError, match="among its measures|only `score` gives it"):
            getattr(result, name)
