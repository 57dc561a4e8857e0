"""Columns that cannot mean what we take them to are named, and ordinary ones are not."""

import numpy as np
import pytest
from helpers import analyze, warned, wavy_frame

FRAME, RANDOM = wavy_frame(600, 2), np.random.default_rng(0)
ROW = np.arange(600)
REVIEWS = [f"order {k} came {'early and works' if y else 'late and is broken'}" for k, y in enumerate(FRAME.y)]
DAYS = np.datetime64("2024-01-01", "s") + ROW * 3600

FAULTY = {
    "one wild value": ({"c0": FRAME.c0.mask(ROW == 5, -9999)}, "wild_value", ('"c0"', "--na-values -9999")),
    "a code for missing": ({"c0": FRAME.c0.mask(ROW % 5 == 0, 999)}, "wild_value", ('"c0"', "--na-values 999")),
    "one at each end": ({"c0": FRAME.c0.mask(ROW < 2, 1e6 - 2e6 * ROW)}, "wild_value", ("-1000000 and 1000000",)),
    "a wild date": ({"t": np.where(ROW % 50, DAYS, np.datetime64("9999-12-31", "s"))}, "wild_value", ("9999-12-31",)),
    "heavy tails": ({"c0": np.exp(3 * FRAME.c0)}, "heavy_tails", ('"c0"', "log scale")),
    "mostly missing": ({"c1": FRAME.c1.where(ROW % 10 == 0)}, "mostly_missing", ('"c1"', "90%")),
    "mostly missing levels": ({"town": np.where(ROW % 5, None, "Oslo")}, "mostly_missing", ('"town"', "80%")),
    "age": ({"y": np.rint(45 + 2.7 * RANDOM.standard_normal(600)).astype(int)}, "label_is_quantity", ("quantity",)),
    "a count": (
        {"y": np.rint(np.exp(1.5 + 0.6 * FRAME.c0 + 0.3 * FRAME.c1).clip(upper=18)).astype(int)},
        "label_is_quantity",
        (),
    ),
}
SOUND = {
    "a skewed column": {"c0": np.exp(FRAME.c0)},
    "a rare flag": {"flag": (ROW == 7) * 1000},
    "mostly zeros": {"c0": FRAME.c0.abs() * (ROW % 10 == 0)},
    "names of several words": {"town": np.array(["San Luis Obispo", "Rio de Janeiro"])[ROW // 7 % 2]},
    "numbered classes": {"y": RANDOM.integers(0, 20, 600)},
    "classes numbered by size": {"y": np.repeat(np.arange(20), np.arange(49, 10, -2))},
}


@pytest.mark.parametrize("kind", FAULTY)
def test_a_faulty_column_is_named(kind):
    columns, code, words = FAULTY[kind]
    result = analyze(FRAME.assign(**columns), label="y", measures="variation")
    assert result.summary["warning_codes"] == [code] and warned(result, *words)


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_column_is_not(kind):
    assert analyze(FRAME.assign(**SOUND[kind]), label="y", measures="variation").summary["warnings"] == []


def test_free_text_that_is_read_as_categories_leaves_the_verdict_undecided_unless_it_is_easy():
    def word(frame):
        result = analyze(frame.assign(review=REVIEWS), label="y", measures="mrca", text=False)
        assert "free_text" in result.summary["warning_codes"] and warned(result, '"review"', "--text")
        return result.summary["verdict"]["word"]

    assert word(FRAME[["y"]]) == "undecided" and word(FRAME.assign(c0=FRAME.c0 + 50 * FRAME.y)) == "easy"
