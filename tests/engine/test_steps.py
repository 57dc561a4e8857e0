"""Steps overlap, passes reduce in a tree, and how work is cut changes no result."""

import functools
import hashlib
import threading
import time
import tracemalloc

import dask
import naive
import numpy as np
import pytest
from helpers import analyze, arrays, assert_identical, findings, small_blocks, wavy

from daskcomplexity import Settings
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.product import Workload
from daskcomplexity.engine.reduction import Reduction, added, joined, reduce_now
from daskcomplexity.pipeline.costs import resources_of
from daskcomplexity.search import blocks, calibration, count, ladder
from daskcomplexity.search.geometry import Geometry
from daskcomplexity.storage.lifecycle import Claim, new_header
from daskcomplexity.storage.store import FORMAT


def test_a_pass_has_a_task_for_each_chunk_and_a_fixed_order(tmp_path):
    store, values = (
        Claim.start(str(tmp_path), new_header({"format": FORMAT}, [])).store,
        np.random.default_rng(0).standard_normal(200),
    )
    reduction = Reduction(lambda chunk: [{"sum": values[chunk]}], added)
    found = reduce_now(Executor(lambda: None), store, "pass", 200, reduction)["sum"]
    edges = np.linspace(0, 200, 129).astype(int)
    assert found == sum(sum(values[start:stop]) for start, stop in zip(edges, edges[1:]))
    assert store.work.progress()["pass.chunks"] == (200, 200)


def test_small_and_large_parts_merge_in_order(tmp_path):
    store, sizes = Claim.start(str(tmp_path), new_header({"format": FORMAT}, [])).store, [1, 5000, 2, 3, 9000, 4]
    reduction = Reduction(lambda chunk: [{"chunk": np.full(sizes[chunk], chunk)}], joined)
    found = reduce_now(Executor(lambda: None), store, "pass", len(sizes), reduction)["chunk"]
    np.testing.assert_array_equal(found, np.repeat(np.arange(len(sizes)), sizes))
    assert sorted(path.name for path in tmp_path.glob("work/*/pass.batches/?")) == ["1", "4"]


def test_the_two_spaces_are_counted_side_by_side(monkeypatch):
    both, climb = threading.Barrier(2, timeout=60), count._climb

    def meeting(*arguments):
        both.wait()
        return climb(*arguments)

    monkeypatch.setattr(count, "_climb", meeting)
    with dask.config.set(num_workers=2):
        analyze(*wavy(100))
    assert not both.broken


def test_the_first_failure_is_reported_and_not_those_that_it_causes():
    executor, stopped = Executor(lambda: None), threading.Event()

    def first():
        try:
            executor.side_by_side(lambda: 1 / 0)
        finally:
            stopped.set()
            time.sleep(0.5)  # So that the other branch fails before this one ends.

    def second():
        stopped.wait(60)
        executor.run("late", [(int,)])

    with pytest.raises(ZeroDivisionError):
        executor.side_by_side(first, second)


def test_dask_sees_named_steps_and_their_dependencies(client):
    from distributed.diagnostics.plugin import SchedulerPlugin

    class Edges(SchedulerPlugin):
        name, seen = "edges", set()

        def update_graph(self, scheduler, *, tasks, **_):
            states = [scheduler.tasks[key] for key in tasks if key in scheduler.tasks]
            self.seen |= {(own.prefix.name, other.prefix.name) for own in states for other in own.dependencies}

    client.register_plugin(Edges())
    analyze(*wavy(300), client=client)
    edges = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.plugins["edges"].seen))
    expected = {("count_probe", "index_order_probe"), ("count_shell", "index_pages_shell_catalogue")}
    assert expected <= set(map(tuple, edges))


def grid(rows):
    """Whole numbers in spaces without PCA, so that no CPU's rounding can move a count."""
    values = np.random.default_rng(0).integers(0, 40, (rows, 3))
    return values, (values.sum(axis=1) + np.arange(rows) % 9) // 30 % 2


GRID = {"n_components": None, "standardize": False, "method": "sampled"}


@pytest.fixture(scope="module")
def sampled():
    return analyze(*grid(12_000), **GRID)


def test_plain_rungs_give_the_counts_of_release_0_1_0(monkeypatch):
    """Stores of formats 1 and 2 are still scored on such rungs."""
    monkeypatch.setattr(ladder, "_MOST_IN_FIRST_RUNG", 8000)
    monkeypatch.setattr(calibration, "Geometry", functools.partial(Geometry, stratified=False, checked=False))
    sampled = analyze(*grid(12_000), **GRID)
    counts = np.array(list(arrays(sampled, ("neighbors", "rivals")).values()))
    assert sampled.summary["method"] == "sampled"
    assert hashlib.sha256(counts.tobytes()).hexdigest()[:16] == "6a8e3803a7860b50"
    assert sampled.summary["variation"] == pytest.approx(0.2093218487094062, rel=1e-12)


def test_finer_slices_give_the_same_bits(sampled, monkeypatch):
    slices, climb = [], count._climb
    monkeypatch.setattr(blocks, "_LEAST_WORK", 2e6)
    monkeypatch.setattr(count, "_climb", lambda *arguments: slices.append(1) or climb(*arguments))
    found = analyze(*grid(12_000), **GRID)
    assert len(slices) > 20 and findings(found) == findings(sampled)
    assert_identical(sampled, found)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_score_on_a_sampled_store(sampled):
    X, y = grid(12_000)
    new, new_y = X[:300] + 0.25, 1 - y[:300]
    found = arrays(sampled.score(new, new_y), ("mri", "mri_error", "neighbors"))
    distances = naive.probe_distances(X, new, n_components=None, standardize=False)
    exact = naive.counts(distances, y, sampled.radii[0], 30, new_y)
    error = found["mri"] - naive.mri(naive.profile(*exact))
    assert 0 < np.sqrt(np.mean(error**2)) < 0.005 and np.mean(np.abs(error) <= 2 * found["mri_error"] + 1e-12) >= 0.9
    assert found["neighbors"].sum() == pytest.approx(exact[0].sum(), rel=0.02)


def test_the_memory_that_plan_states_covers_the_measured_peak(sampled):
    X, y = wavy(140_000, 2)  # Over a chunk, where the figure levels off.
    with small_blocks(131_072, 128), dask.config.set(num_workers=1):
        tracemalloc.start()
        analyze(X, y, measures="mrca")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak <= resources_of(Workload(140_000, 2, Settings(measures="mrca", space="pca"))).task_bytes <= 4 * peak
