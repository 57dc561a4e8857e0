import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from llvmlite import binding

from daskcomplexity.search.kernels.boxes import box_tree, leaf_boxes, to_leaves
from daskcomplexity.search.kernels.counting import count_shells, empty_counts
from daskcomplexity.search.kernels.ordering import kd_order


def count(points, labels, numeric, step, reach, prune):
    unit = 1 / (step * naive.EDGE)
    scaled = np.hstack([points[:, :numeric] * unit, points[:, numeric:]]).astype("f4")
    order = kd_order(scaled, numeric, unit**2, 16)
    leaves, counts = to_leaves(scaled[order], labels[order]), empty_counts(len(points), reach.max())
    pairs = count_shells(
        scaled, labels, reach, order, leaves, box_tree(leaf_boxes(leaves)), numeric, unit**2, prune, counts
    )
    return counts[:, :, : reach.max()].astype(int), pairs


def distances(points, numeric):
    gaps = points[:, None] - points
    return np.sqrt((gaps[..., :numeric] ** 2).sum(axis=2) + (gaps[..., numeric:] != 0).sum(axis=2))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(
    st.integers(1, 400), st.integers(1, 9), st.integers(0, 3), st.integers(1, 100), st.booleans(), st.integers(0, 99)
)
@example(400, 5, 0, 30, True, 0)  # Five numeric columns have machine code of their own.
@example(400, 5, 0, 70, True, 1)
def test_grid_counts_equal_the_oracle_within_each_rows_reach(rows, numeric, nominal, shells, prune, seed):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(-2, 3, (rows, numeric + nominal)), rng.integers(0, 3, rows).astype("i4")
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


def test_large_counts_carry_through_the_bit_planes():
    points, labels = np.zeros((70_001, 1), "f4"), (np.arange(70_001) % 3).astype("i4")
    leaves, counts = to_leaves(points, labels), empty_counts(3, 1)
    count_shells(
        points, labels, np.ones(3, "i4"), np.arange(3), leaves, box_tree(leaf_boxes(leaves)), 1, 0.0, True, counts
    )
    assert counts[:, :, 0].tolist() == [[70_001, 23_334], [70_001, 23_334], [70_001, 23_333]]


def test_one_compilation_serves_every_shape():
    for columns, shells in ((1, 3), (7, 30), (40, 90)):
        count(np.zeros((20, columns)), np.zeros(20, "i4"), columns, 1.0, np.full(20, shells, "i4"), True)
    assert len(count_shells.signatures) == 1


def test_the_same_source_runs_without_avx512():
    if not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this CPU cannot run AVX2 code")
    aim = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,-avx512f"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", "grid or pruning"]
    done = subprocess.run(command, env={**os.environ, **aim}, capture_output=True, text=True)
    assert done.returncode == 0 and "5 passed" in done.stdout, done.stdout
