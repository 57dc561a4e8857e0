"""The learner's parts against brute force."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.metrics import roc_auc_score

from daskcomplexity.learning import blend, evidence
from daskcomplexity.learning.folds import class_rates
from daskcomplexity.learning.predictions import Probabilities
from daskcomplexity.learning.votes import Votes
from daskcomplexity.measures.model import tallies
from daskcomplexity.storage.hashes import row_hashes
from daskcomplexity.storage.table import Rows


def test_hashes_are_equal_for_copies_and_for_nothing_else():
    other_nan = np.array([0xFFF8000000000123], "u8").view("f8")[0]
    numeric = np.array([[0.0, np.nan], [-0.0, other_nan], [np.nan, 0.0], [0.0, np.nan], [0.0, np.nan]])
    nominal, vectors = np.array([[1], [1], [1], [2], [1]], "i4"), np.array([[0], [-0.0], [0], [0], [1]], "f4")
    hashes = row_hashes(Rows(np.arange(5), numeric, nominal, vectors, np.arange(5)))
    assert hashes[0] == hashes[1] and len(set(hashes)) == 4

    grid = np.indices((2,) * 16).reshape(16, -1).T.astype(float)
    nothing = np.empty((len(grid), 0))
    assert len(np.unique(row_hashes(Rows(grid[:, 0], grid, nothing, nothing, grid[:, 0])))) == len(grid)


def test_rare_classes_are_sampled_whole():
    rows = np.array([10_000, 10, 0, 5_000, 90])
    np.testing.assert_allclose(class_rates(rows, 1_100) * rows, [500, 10, 0, 500, 90])
    assert (class_rates(rows, 15_100) == 1).all()


def test_votes_are_corrected_for_sampling_and_for_classes_left_unlisted():
    shares, seen = np.array([0.7, 0.2, 0.06, 0.04]), np.full(4, 0.25)
    votes = Votes(np.array([[2, 0]], "i4"), np.array([[0.5, 0.3]], "f4"))
    candidates = blend.gather([votes], [seen], shares)
    ratios = np.array([0.3, 0.1, 0.5, 0.1]) / seen
    np.testing.assert_array_equal(candidates.classes[:, 0], [2, 0, -1])
    np.testing.assert_allclose(candidates.prior[:, 0], [0.06, 0.7, 0.24])
    np.testing.assert_allclose(
        np.exp(candidates.log_ratios[0, :, 0]) - 0.02, ratios[[2, 0, 1]] / (ratios @ shares), 1e-5
    )


def test_the_blends_gradient_is_that_of_its_loss():
    rng, shares = np.random.default_rng(0), np.array([0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
    named = np.argsort(rng.random((2, 50, 6)))[:, :, :2].astype("i4")
    votes = [Votes(own, rng.dirichlet([2, 2, 1], 50)[:, :2].astype("f4")) for own in named]
    fold = blend.Judged(blend.gather(votes, [shares] * 2, shares), rng.integers(0, 6, 50), shares, shares, np.ones(50))

    def both(point):
        return blend._Problem.of(fold, 1).loss_and_gradient(blend.Blend(point[:3], point[3:]))

    point = np.array([0.5, 0.8, 0.2, 0.1, 0.05])
    np.testing.assert_allclose(both(point)[1:], approx_fprime(point, lambda own: both(own)[0], 1e-4), rtol=0.02)


def test_rows_that_share_a_key_count_once_only_if_they_share_their_labels():
    keys, rng = np.repeat(np.arange(200), 20), np.random.default_rng(0)
    assert evidence.independence_weights(keys, rng.integers(0, 2, 200)[keys]).sum() == pytest.approx(200)
    assert evidence.independence_weights(keys, rng.integers(0, 2, 4000)).sum() > 3400


@pytest.mark.parametrize("classes", [2, 5])
def test_auc_from_merged_counts_is_scikit_learns(classes):
    rng = np.random.default_rng(0)
    p = rng.dirichlet(np.arange(1, classes + 1), 3000)
    labels = (rng.random((3000, 1)) > p.cumsum(axis=1)).sum(axis=1)
    order, shares = np.argsort(-p), np.bincount(labels) / 3000
    found = Probabilities(order, np.take_along_axis(p, order, 1), p[np.arange(3000), labels], p[:, 0])
    halves = (slice(0, 1000), slice(1000, None))
    parts = [tallies.tally(found.take(half), labels[half], shares, classes) for half in halves]
    auc = tallies.auc(tallies.merge(*parts)["curves"])
    assert auc.value == pytest.approx(
        roc_auc_score(labels, p.squeeze() if classes > 2 else p[:, 1], multi_class="ovr"), abs=1e-4
    )
    if classes == 2:
        draws = [roc_auc_score(labels[rows], p[rows, 1]) for rows in rng.integers(0, 3000, (100, 3000))]
        assert auc.error == pytest.approx(np.std(draws), rel=0.2)
