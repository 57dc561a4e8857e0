"""The learner's parts against brute force."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from daskcomplexity.learning import blend, boosting, evidence, forest, histograms, linear, neighbours, trees
from daskcomplexity.learning.folds import class_rates
from daskcomplexity.learning.predictions import Probabilities
from daskcomplexity.learning.votes import Training, Votes
from daskcomplexity.measures.model import tallies
from daskcomplexity.storage.hashes import row_hashes
from daskcomplexity.storage.table import Rows


def training(rows=400, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, 4)).astype("f4")
    labels = (values[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return Training(values, labels.astype("i4"), np.arange(rows) % 8, seed)


def dense(votes, classes):
    p = np.zeros((len(votes.p), classes + 1))
    np.put_along_axis(p, votes.classes, votes.p, axis=1)
    return p[:, :-1]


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


@pytest.mark.parametrize("fit", [forest.fit_forest, boosting.fit_boosted])
def test_both_ways_down_a_tree_reach_the_leaves_of_a_plain_walk(fit):
    found, values = fit(training()).trees, training(300, seed=1).values
    found = found._replace(roots=found.roots[-3:])

    def leaf(node, row):
        while found.child[node] != node:
            node = found.child[node] + (row[found.column[node]] > found.threshold[node])
        return node

    expected = [[leaf(root, row) for row in values] for root in found.roots]
    np.testing.assert_array_equal(found.leaves(values), expected)
    np.testing.assert_array_equal(found.leaves_by_column(values.T.copy()), expected)


def test_a_forests_leaves_hold_the_classes_of_their_rows():
    rows = training()
    model = forest.fit_forest(rows)
    same_leaf = [leaves[:, None] == leaves for leaves in model.trees.leaves(rows.values)]
    expected = np.mean([same @ np.eye(3)[rows.labels] / same.sum(axis=1, keepdims=True) for same in same_leaf], axis=0)
    np.testing.assert_allclose(dense(model.vote(rows.values), 3), expected, atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 3])
def test_every_boosted_split_is_the_best_of_its_node(outputs):
    rng, values = np.random.default_rng(0), training().values
    slopes = np.column_stack([np.sin(2 * values[:, :outputs]) + values[:, 3:] * values[:, 2:3], rng.random(400)])
    edges = np.array([histograms.bin_edges(column, 16) for column in values.T])
    binned, tree = (values[:, :, None] > edges).sum(axis=2).astype("u1"), trees.blank_tree(11)
    rows, columns, used = np.arange(400, dtype="u4"), np.arange(4, dtype="u4"), np.isfinite(edges).sum(axis=1) + 1
    scratch = np.empty((6, 4, 16, outputs + 1), "f4")
    assert (
        histograms.grow(binned, edges, slopes.astype("f4"), rows, columns, used, scratch, *tree[1:], np.zeros(4)) == 11
    )

    def worth(inside):
        return (slopes[inside, :-1].sum(axis=0) ** 2).sum() / (slopes[inside, -1].sum() + histograms.PENALTY)

    def split(inside, column, cut):
        return inside & (values[:, column] <= cut), inside & (values[:, column] > cut)

    members = {0: np.ones(400, bool)}
    for node in np.flatnonzero(tree.child != np.arange(11)):
        best = max(sum(map(worth, split(members[node], k, cut))) for k in range(4) for cut in edges[k])
        sides = split(members[node], tree.column[node], tree.threshold[node])
        assert sum(map(worth, sides)) == pytest.approx(best)
        members[tree.child[node]], members[tree.child[node] + 1] = sides


def test_bins_part_a_few_far_values_from_the_rest():
    values = np.append(np.random.default_rng(0).standard_normal(50_000), [40, 41, 42]).astype("f4")
    edges = histograms.bin_edges(values, 48)
    assert ((edges > 10) & (edges < 40)).any()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_learner_agrees_with_scikit_learns(classes):
    rows = training(4000, classes)
    expected = LogisticRegression().fit(rows.values, rows.labels).predict_proba(rows.values)
    # Ours takes a twentieth of the labels for random, and leaves them out of its probabilities.
    found = 0.95 * dense(linear.fit_linear(rows).vote(rows.values), classes) + 0.05 / classes
    assert np.abs(found - expected).mean() < 0.02


def test_neighbours_are_the_nearest_rows():
    rows = training(300)._replace(labels=np.arange(300, dtype="i4"))
    queries = rows.values[::-1] + np.float32(0.001)
    votes = neighbours.fit_neighbours(rows).vote(queries)
    distances = np.linalg.norm(queries[:, None] - rows.values, axis=2)
    np.testing.assert_allclose(np.take_along_axis(distances, votes.classes, 1), np.sort(distances)[:, :16], atol=0.01)


def test_votes_are_corrected_for_sampling_and_for_classes_left_unlisted():
    shares, seen = np.array([0.7, 0.2, 0.06, 0.04]), np.full(4, 0.25)
    votes = Votes(np.array([[2, 0]], "i4"), np.array([[0.5, 0.3]], "f4"))
    candidates = blend.gather([votes], [seen], shares)
    lifts = np.array([0.3, 0.1, 0.5, 0.1]) / seen
    np.testing.assert_array_equal(candidates.classes[:, 0], [2, 0, -1])
    np.testing.assert_allclose(candidates.prior[:, 0], [0.06, 0.7, 0.24])
    np.testing.assert_allclose(np.exp(candidates.lifts[0, :, 0]) - 0.02, lifts[[2, 0, 1]] / (lifts @ shares), 1e-5)


def test_the_blends_slopes_are_those_of_its_loss():
    rng, shares = np.random.default_rng(0), np.array([0.4, 0.3, 0.1, 0.1, 0.05, 0.05])
    named = np.argsort(rng.random((2, 50, 6)))[:, :, :2].astype("i4")
    votes = [Votes(own, rng.dirichlet([2, 2, 1], 50)[:, :2].astype("f4")) for own in named]
    fold = blend.Judged(blend.gather(votes, [shares] * 2, shares), rng.integers(0, 6, 50), shares, shares, np.ones(50))

    def both(point):
        return blend._Problem.of(fold, 1).loss_and_slopes(blend.Blend(point[:3], point[3:]))

    point = np.array([0.5, 0.8, 0.2, 0.1, 0.05])
    np.testing.assert_allclose(both(point)[1:], approx_fprime(point, lambda own: both(own)[0], 1e-4), rtol=0.02)


def test_rows_that_share_a_key_count_once_only_if_they_share_their_labels():
    keys, rng = np.repeat(np.arange(200), 20), np.random.default_rng(0)
    assert evidence.worth_of_rows(keys, rng.integers(0, 2, 200)[keys]).sum() == pytest.approx(200)
    assert evidence.worth_of_rows(keys, rng.integers(0, 2, 4000)).sum() > 3400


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
