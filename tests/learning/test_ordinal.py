"""Ratings stay classes, and the answers say how far off the mistakes are."""

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default

from daskcomplexity.answers.lines import of_model

GRADES = np.array([10, 20, 30, 50, 80])


def rated(rows=1200, seed=0, cuts=(-1.2, -0.4, 0.4, 1.2)):
    """Positions on a scale, and their true probabilities, which spare the tests a model."""
    from scipy.stats import norm

    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rows)
    p = np.diff(norm.cdf((np.array([-np.inf, *cuts, np.inf]) - x[:, None]) / 0.25), axis=1)
    return x[:, None], np.searchsorted(cuts, x + 0.25 * rng.standard_normal(rows)), p


def test_the_figures_and_the_suspects_count_steps(tmp_path):
    X, place, p = rated()
    far = np.flatnonzero(place == 0)[:25]
    place[far] = 4
    y = GRADES[place]
    result = analyze_by_default(X, y, measures="model", probabilities=p)
    found, steps = result.summary["model"]["ordinal"], np.abs(p.argmax(axis=1) - place)
    assert found["rows_by_steps"] == np.bincount(steps).tolist()
    assert (found["one_step_off"], found["further_off"]) == pytest.approx([np.mean(steps == 1), np.mean(steps > 1)])
    assert found["mean_distance"] == pytest.approx(np.abs(GRADES[p.argmax(axis=1)] - y).mean())
    assert (found["median"], found["baseline_distance"]) == pytest.approx((30, np.abs(y - 30).mean()))

    suspects = result.suspects(1000)
    apart = np.abs(np.searchsorted(GRADES, suspects["label"]) - np.searchsorted(GRADES, suspects["suggested"]))
    assert suspects["steps_off"].tolist() == apart.tolist()
    assert (np.diff(np.minimum(apart, 2)) <= 0).all()
    assert found["far_suspects"] == (apart > 1).sum() >= 20
    assert f"one step off on {np.mean(steps == 1):.1%} of rows" in " ".join(of_model(result.summary))
    result.export(tmp_path / "review.csv", review=5)
    assert pd.read_csv(tmp_path / "review.csv")["steps_off"].min() >= 3

    X, place, p = rated(300, seed=2)
    scored = result.score(X, GRADES[place], probabilities=p).summary["model"]["ordinal"]
    assert scored["one_step_off"] == pytest.approx(np.mean(np.abs(p.argmax(axis=1) - place) == 1))


def test_codes_in_no_order_have_no_steps():
    X, place, p = rated()
    codes = np.array([2, 4, 0, 3, 1])
    result = analyze_by_default(X, codes[place], measures="model", probabilities=p[:, np.argsort(codes)])
    assert "ordinal" not in result.summary["model"] and "steps_off" not in result.suspects(1)


def test_a_large_class_in_the_middle_is_no_order():
    rng = np.random.default_rng(0)
    shares, centres = np.array([0.15, 0.7, 0.15]), 1.3 * np.eye(3)
    y = rng.choice(3, 3000, p=shares)
    X = centres[y] + rng.standard_normal((3000, 3))
    p = shares * np.exp(-((X[:, None] - centres) ** 2).sum(axis=2) / 2)
    result = analyze_by_default(X, y, measures="model", probabilities=p / p.sum(axis=1, keepdims=True))
    assert "ordinal" not in result.summary["model"]
