"""Connected components out of core, against a plain union-find."""

import numpy as np
import pytest
from helpers import analyze, small_blocks

from daskcomplexity.engine.components import ALONE, find_components, link_route, send_links
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.shuffle import Sent
from daskcomplexity.result import stored_run
from daskcomplexity.storage.layout import Layout

ROWS = 500


def first_rows(rows, pairs):
    first = list(range(rows))

    def find(row):
        while first[row] != row:
            row = first[row]
        return row

    for one, other in pairs:
        low, high = sorted((find(one), find(other)))
        first[high] = low
    return np.array([find(row) for row in range(rows)])


def graph(shape):
    rng = np.random.default_rng(0)
    order = rng.permutation(ROWS)
    return {
        "chain": np.c_[order[:-1], order[1:]],
        "hub": np.c_[np.full(ROWS - 1, ROWS - 1), np.arange(ROWS - 1)],
        "random": rng.integers(0, ROWS, (300, 2)),
        "none": np.empty((0, 2), int),
    }[shape]


def send_pairs(task, route, pairs) -> Sent:
    return send_links(task, route, *pairs.T)


@pytest.mark.parametrize("load", [16, 1000])
@pytest.mark.parametrize("shape", ["chain", "hub", "random", "none"])
def test_components_equal_union_find(shape, load):
    with small_blocks(128):
        stored = stored_run(
            result := analyze(np.arange(ROWS)[:, None] + 0.5, np.arange(ROWS) % 2, measures="duplicates")
        )
    executor, store, pairs = Executor(lambda: None, threads=1), stored.store, graph(shape)
    route = link_route(stored.table, Layout(load, fan_out=4))
    sent = executor.step(store, "links", send_pairs, [(route, part) for part in np.array_split(pairs, 10)])
    components = find_components(executor, store, "graph", route, {"links": sent})
    found = np.concatenate([components.first_rows(store, chunk) for chunk in stored.table.chunks])
    expected = first_rows(result.summary["rows"], pairs)
    np.testing.assert_array_equal(found, np.where(np.bincount(expected)[expected] > 1, expected, ALONE))
