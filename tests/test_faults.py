"""Small faults in a table that once changed the answer, from the input to the model's figures."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROW, RANDOM = np.arange(500), np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.standard_normal((500, 3)).round(4), columns=list("abc"))
TABLE["y"] = np.where(TABLE["a"] + 0.15 * RANDOM.standard_normal(500) > 0, "yes", "no")


def model(data, **options):
    return analyze(data, label="y", measures="model", **options)


def test_a_word_among_numbers_and_labels_in_mixed_case_cost_no_accuracy(tmp_path):
    a, y = TABLE["a"].astype(object).mask(ROW == 7, "unknown"), TABLE["y"].mask(ROW % 3 == 0, TABLE["y"].str.title())
    TABLE.assign(a=a, y=y).to_csv(tmp_path / "t.csv", index=False)
    assert model(tmp_path / "t.csv").summary["model"]["accuracy"] > 0.92


def test_the_saved_index_of_a_sorted_table_is_no_signal(tmp_path):
    TABLE.assign(y=ROW < 240).to_csv(tmp_path / "t.csv")
    assert model(tmp_path / "t.csv").summary["verdict"]["word"] == "noise"


def test_codes_that_gain_a_gap_are_still_predicted_from(tmp_path):
    coded = TABLE.assign(shop=ROW % 3, y=ROW % 3 == 2)
    coded.to_csv(tmp_path / "old.csv", index=False)
    coded.assign(shop=coded["shop"].where(ROW > 0)).to_csv(tmp_path / "new.csv", index=False)
    assert model(tmp_path / "old.csv", nominal="shop").score(tmp_path / "new.csv").summary["model"]["accuracy"] > 0.99
