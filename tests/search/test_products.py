import naive
import numpy as np
import pytest

import daskcomplexity as dc
from daskcomplexity.search import count
from daskcomplexity.search.kernels.boxes import leaf_boxes, to_leaves
from daskcomplexity.search.kernels.counting import Queries, count_directly
from daskcomplexity.search.kernels.ordering import kd_order
from daskcomplexity.search.kernels.products import count_by_products, products_pay_for
from daskcomplexity.search.kernels.tally import empty_counts
from daskcomplexity.search.kernels.tree import box_tree

ROWS, COLUMNS = 803, 130
KINDS = {
    "normal": lambda rng: 2 * rng.standard_normal((ROWS, COLUMNS)),
    "offset": lambda rng: 300 + rng.standard_normal((ROWS, COLUMNS)),
    "two far groups": lambda rng: rng.choice([-90, 90], (ROWS, 1)) + rng.standard_normal((ROWS, COLUMNS)),
    "far copies": lambda rng: 500 * rng.standard_normal((9, COLUMNS))[rng.integers(0, 9, ROWS)],
    "grid on the edges": lambda rng: rng.integers(0, 2, (ROWS, COLUMNS)) + 7.3,
    "grid just inside the edges": lambda rng: rng.integers(0, 3, (ROWS, COLUMNS)) / naive.EDGE,
    "one value, which rounds one way": lambda rng: (
        np.full(COLUMNS, 1 / np.sqrt(COLUMNS)) * rng.integers(0, 60, (ROWS, 1))
    ),
    "outliers": lambda rng: rng.standard_normal((ROWS, COLUMNS)) * rng.choice([1, 1e-30, 1e14], (ROWS, 1)),
}


@pytest.mark.parametrize("nominal", [0, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_products_count_as_the_direct_sum_does(kind, nominal):
    rng = np.random.default_rng(nominal)
    points = np.hstack([KINDS[kind](rng), rng.integers(0, 2, (ROWS, nominal))]).astype("f4")
    labels, reach = rng.integers(0, 3, ROWS).astype("i4"), rng.choice([0, 8, 16, 33, 70, 70], ROWS).astype("i4")
    queries, leaves = Queries.with_reach(points, labels, reach), to_leaves(points, labels, 64)
    direct, by_products = empty_counts(ROWS, 70), empty_counts(ROWS, 70)
    pairs = count_directly(queries, leaves, None, COLUMNS, 9.0, direct)
    assert count_by_products(queries, leaves, COLUMNS, 9.0, by_products) == pairs
    np.testing.assert_array_equal(by_products, direct)
    assert direct.sum() > 10 * ROWS


@pytest.mark.parametrize(("groups", "pays"), [(1, True), (20, False)])
def test_products_give_way_where_boxes_prune(groups, pays):
    rng = np.random.default_rng(0)
    points = (rng.standard_normal((ROWS, COLUMNS)) + 50 * rng.integers(0, groups, (ROWS, 1))).astype("f4")
    points, labels = points[kd_order(points, COLUMNS, 0.0, 16)], np.zeros(ROWS, "i4")
    queries, leaves = Queries.with_reach(points, labels, labels + 16), to_leaves(points, labels)
    assert products_pay_for(queries, leaves, box_tree(leaf_boxes(leaves)), COLUMNS, 0.0) is pays


def test_wide_variation_takes_products_and_equals_the_oracle(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    X, y = rng.integers(0, 2, (300, COLUMNS)), rng.integers(0, 2, 300)
    X[200:] = X[:100]
    monkeypatch.setattr(count, "count_by_products", lambda *own: calls.append(1) or count_by_products(*own))
    result = dc.analyze(X, y, measures="variation", alpha=1.0)
    neighbors, _ = naive.counts(naive.shell_distances(X), y, 1.0)
    assert calls
    np.testing.assert_allclose(result.cohesiveness, neighbors @ 0.5 ** np.arange(1, neighbors.shape[1] + 1), rtol=1e-12)
