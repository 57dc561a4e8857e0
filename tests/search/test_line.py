"""Two classes on a line are counted by sorting, with the counts that comparing all pairs gives."""

import numpy as np
import pytest
from helpers import analyze, analyze_by_default, arrays, small_blocks, wavy

from daskcomplexity.search import calibration, pages

KINDS = {
    "smooth": lambda rng: rng.standard_normal(1500),
    "on the edges": lambda rng: rng.integers(0, 11, 1500) * 1.00001,
    "far apart": lambda rng: rng.standard_t(1, 1500),
}
COUNTED = ("neighbors", "rivals", "mri", "variation", "cohesiveness")


@pytest.mark.parametrize("kind", KINDS)
def test_sorting_gives_the_bits_of_all_pairs(kind, monkeypatch):
    rng = np.random.default_rng(0)
    X = KINDS[kind](rng)[:, None]
    y = (X[:, 0] + rng.standard_normal(len(X)) > 1).astype(int)
    new = X[:300] * 1.5, np.arange(300) % 3
    with small_blocks(128):
        by_sorting = analyze(X, y)
        with pytest.warns(UserWarning):
            scored = by_sorting.score(*new)
    monkeypatch.setattr(calibration, "_is_line", lambda run, space: False)
    by_pairs = analyze(X, y)
    assert [run.summary["sampling"]["probe"]["search"] for run in (by_sorting, by_pairs)] == ["line", "all pairs"]
    np.testing.assert_equal(arrays(by_sorting, COUNTED), arrays(by_pairs, COUNTED))
    with pytest.warns(UserWarning):
        np.testing.assert_equal(arrays(scored, COUNTED), arrays(by_pairs.score(*new), COUNTED))


def test_blocks_inside_a_shell_are_counted_without_being_read(monkeypatch):
    rng, read, leaves = np.random.default_rng(0), [], pages.References.leaves
    X, y = rng.random((2048, 1)), rng.integers(0, 2, 2048)
    options = {"measures": "mrca", "n_radii": 1, "coverage": 0.75}
    monkeypatch.setattr(pages.References, "leaves", lambda *arguments: read.append(1) or leaves(*arguments))
    with small_blocks(64, 128):
        found = analyze(X, y, **options)
    # Each of the 32 blocks reaches 24 on average.
    assert 0 < len(read) < 32 * 4
    np.testing.assert_array_equal(found.rivals, analyze(X, y, **options).rivals)


@pytest.mark.slow
def test_the_learned_space_of_two_classes_is_exact_where_others_are_sampled():
    result = analyze_by_default(*wavy(9000), measures="mrca", space="learned", method="sampled")
    sampling = result.summary["sampling"]["probe"]
    assert (sampling["search"], sampling["method"], result.summary["mri_error"]) == ("line", "exact", 0)
