import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from llvmlite import binding

from daskcomplexity.search.kernels import counting
from daskcomplexity.search.kernels.boxes import leaf_boxes, to_leaves
from daskcomplexity.search.kernels.counting import Queries, count_directly
from daskcomplexity.search.kernels.ordering import kd_order
from daskcomplexity.search.kernels.plain import count_plainly
from daskcomplexity.search.kernels.tally import empty_counts
from daskcomplexity.search.kernels.tree import box_tree, boxes_in_reach


def count(points, labels, numeric, step, reach, prune, edge=naive.EDGE):
    unit = 1 / (step * edge)
    scaled = np.hstack([points[:, :numeric] * unit, points[:, numeric:]]).astype("f4")
    order = kd_order(scaled, numeric, unit**2, 16)
    leaves, counts = to_leaves(scaled[order], labels[order]), empty_counts(len(points), reach.max())
    queries, tree = Queries.with_reach(scaled[order], labels[order], reach[order]), box_tree(leaf_boxes(leaves))
    pairs = count_directly(queries, leaves, tree if prune else None, numeric, unit**2, counts)
    plain = empty_counts(len(points), reach.max())
    count_plainly(queries, leaves, numeric, unit**2, plain)
    np.testing.assert_array_equal(plain, counts)
    return counts[np.argsort(order), :, : reach.max()].astype(int), pairs


def distances(points, numeric):
    gaps = points[:, None] - points
    return np.sqrt((gaps[..., :numeric] ** 2).sum(axis=2) + (gaps[..., numeric:] != 0).sum(axis=2))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.integers(1, 400), st.integers(1, 9), st.integers(0, 3), st.integers(1, 100), st.booleans(), st.integers(0, 99)
)
@example(400, 5, 0, 30, True, 0)  # Five numeric columns have machine code of their own.
@example(400, 5, 0, 70, True, 1)
@example(400, 5, 0, 31, True, 1)
@example(400, 2, 0, 32, False, 2)
def test_grid_counts_equal_the_oracle_within_each_rows_reach(rows, numeric, nominal, shells, prune, seed):
    rng = np.random.default_rng(seed)
    points = rng.integers(-2, 3, (rows, numeric + nominal))
    # With two labels, or with one in a tile, a reference enters only one tally.
    labels = [rng.integers(0, 3, rows), rng.integers(0, 2, rows), points[:, 0] + 2][seed % 3].astype("i4")
    step, reach = rng.choice([1, 0.5, 0.125]), rng.integers(0, shells + 1, rows).astype("i4")
    reach[0] = shells
    counts, _ = count(points, labels, numeric, step, reach, prune)
    neighbors, rivals = naive.counts(distances(points, numeric), labels, step, shells, new_y=labels)
    inside = np.arange(shells) < reach[:, None]
    np.testing.assert_array_equal(counts[:, 0], neighbors * inside)
    np.testing.assert_array_equal(counts[:, 0] - counts[:, 1], rivals * inside)


@pytest.mark.parametrize("shells", [30, 32, 33, 70])
def test_pruning_skips_pairs_and_changes_nothing(shells):
    rng = np.random.default_rng(shells)
    points, labels = rng.standard_t(2, (1500, 3)), rng.integers(0, 2, 1500).astype("i4")
    reach, step = np.full(1500, shells, "i4"), 0.8 / shells
    (pruned, few), (whole, every) = (count(points, labels, 3, step, reach, prune) for prune in (True, False))
    np.testing.assert_array_equal(pruned, whole)
    assert few < every / 2
    assert naive.within_bracket(pruned[:, 0], pruned[:, 0] - pruned[:, 1], distances(points, 3), labels, step, labels)


@pytest.mark.parametrize("rows", [16, 17, 256, 257, 4096, 4097, 9000])
@pytest.mark.parametrize("columns", [2, 5])
def test_a_tree_finds_every_leaf_where_it_gains_a_level(rows, columns):
    rng = np.random.default_rng(rows)
    points, labels = rng.standard_t(3, (rows, columns)), rng.integers(0, 2, rows).astype("i4")
    reach = rng.integers(1, 31, rows).astype("i4")
    (pruned, _), (whole, _) = (count(points, labels, columns, 0.05, reach, prune) for prune in (True, False))
    np.testing.assert_array_equal(pruned, whole)


@pytest.mark.parametrize("spread", [0, 3e3, 1e6, 1e15])
def test_the_five_column_sieve_keeps_pairs_a_rounding_inside_the_reach(spread):
    rng = np.random.default_rng(0)
    # Each row has a partner at very nearly its reach, and tiles hold rows that are far apart.
    centres, directions = spread * rng.uniform(-1, 1, (600, 5)), rng.standard_normal((600, 5))
    directions *= 7 * (1 + 2e-7 * rng.standard_normal((600, 1))) / np.linalg.norm(directions, axis=1, keepdims=True)
    points, labels, reach = np.vstack([centres, centres + directions]), np.zeros(1200, "i4"), np.full(1200, 7, "i4")
    pruned, whole = (count(points, labels, 5, 1, reach, prune, edge=1)[0] for prune in (True, False))
    np.testing.assert_array_equal(pruned, whole)
    assert whole.sum() > 2 * 1200


@pytest.mark.parametrize("numeric", [0, 2, 3])
def test_flagged_boxes_are_those_that_some_row_reaches(numeric):
    rng = np.random.default_rng(numeric)
    points, reach = rng.integers(0, 40, (70, 3)).astype("f4"), rng.integers(0, 4, 70).astype("i4")
    low = np.sort(rng.integers(0, 40, (300, 3)), axis=0) + rng.integers(-9, 9, (300, 3))
    boxes = np.stack([low, low + 2], axis=1).astype("f4")
    flags = boxes_in_reach(Queries.with_reach(points, reach, reach).tiles, boxes, numeric, 8.0)
    gaps = points[:, None] - np.clip(points[:, None], low, low + 2)
    squares = (gaps[..., :numeric] ** 2).sum(axis=2) + 8 * (gaps[..., numeric:] != 0).sum(axis=2)
    expected = (squares < reach[:, None] ** 2).any(axis=0)
    assert 0 < expected.sum() < 300
    np.testing.assert_array_equal(flags, expected)


def test_large_counts_carry_through_the_bit_planes():
    points, labels = np.zeros((70_001, 1), "f4"), (np.arange(70_001) % 3).astype("i4")
    leaves, counts = to_leaves(points, labels), empty_counts(3, 1)
    queries = Queries.with_reach(points[:3], labels[:3], np.ones(3, "i4"))
    count_directly(queries, leaves, box_tree(leaf_boxes(leaves)), 1, 0.0, counts)
    assert counts[:, :, 0].tolist() == [[70_001, 23_334], [70_001, 23_334], [70_001, 23_333]]


def test_one_compilation_serves_every_shape():
    for columns, shells in ((1, 3), (7, 30), (40, 90)):
        count(np.zeros((20, columns)), np.zeros(20, "i4"), columns, 1.0, np.full(20, shells, "i4"), True)
    steps = counting._count, counting.add_picked, counting.add_all, counting.walk, counting.read_out
    assert len(counting._count.signatures) == 1 and all(len(step.signatures) <= 1 for step in steps)


@pytest.mark.slow
def test_the_same_source_runs_without_avx512():
    if not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this CPU cannot run AVX2 code")
    aim = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,-avx512f"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "grid or pruning"]
    done = subprocess.run(command, env={**os.environ, **aim}, capture_output=True, text=True)
    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout
