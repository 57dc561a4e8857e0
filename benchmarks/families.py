"""What families of copies cost beside the search for nearest rows, and whether a split keeps them together.

See docs/measurements/families.md.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import dask
import numpy as np
from common import wavy
from datasets import banking
from nearest import vector_table
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import daskcomplexity as dc
from daskcomplexity.engine.step import Call


def with_copies(rows, columns, kind):
    """Shuffled rows. "some" has 5% near copies of other rows and two sets of 5,000, and "all" has only sets of 20."""
    rng, source = np.random.default_rng(0), np.arange(rows)
    if kind == "all":
        source //= 20
    else:
        source[: rows // 20] = rng.integers(rows // 2, rows, rows // 20)
        source[: min(10_000, rows // 40)] = rows - 1 - np.arange(min(10_000, rows // 40)) % 2
    (X, y), source = wavy(rows, columns), rng.permutation(source)
    return X[source] + 1e-5 * rng.standard_normal(X.shape), y[source]


def watched_run(X, y, traced):
    """The result, and for families and the rest of `nearest` their tasks' CPU seconds and highest traced bytes."""
    spent, call = {"families": [0.0, 0], "nearest": [0.0, 0]}, Call.__call__

    def watched(self, *inputs):
        if traced:
            tracemalloc.start()
        began, finished, name = time.thread_time(), call(self, *inputs), self.task.name
        if "nearest" in name:
            figures = spent["families" if "families" in name else "nearest"]
            figures[:] = figures[0] + time.thread_time() - began, max(figures[1], tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        return finished

    Call.__call__ = watched
    try:
        with tempfile.TemporaryDirectory() as output:
            return dc.analyze(X, y, measures="nearest", method="sampled", output=output).summary, spent
    finally:
        Call.__call__ = call


def cost(arguments):
    watched_run(*with_copies(5000, arguments.columns, "some"), traced=False)  # Compiles the kernels.
    for kind in ("some", "all"):
        summary, spent = watched_run(*with_copies(arguments.rows, arguments.columns, kind), traced=False)
        (families, _), (nearest, _) = spent.values()
        print(
            f"{arguments.rows:,} × {arguments.columns}, {kind} rows with copies: families {families:.1f} s, nearest "
            f"{nearest:.1f} s, ratio {families / nearest:.3f}; {summary['nearest']['families']}"
        )


def memory(arguments):
    for rows in (arguments.rows // 4, arguments.rows):
        spent = watched_run(*with_copies(rows, arguments.columns, "all"), traced=True)[1]
        print(f"{rows:,} rows in sets of 20: the largest task of families holds {spent['families'][1] / 2**20:.0f} MiB")


def planted(arguments):
    """Banking77's vectors, with 300 exact copies, 500 near ones, a set of 200 and ten chains of 20."""
    if arguments.data is None:
        return
    (table, labels), rng = banking(arguments.data), np.random.default_rng(0)
    vectors = table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)

    def moved(originals, cosine):
        aside = rng.standard_normal(originals.shape)
        aside -= originals * (originals * aside).sum(axis=1, keepdims=True)
        return cosine * originals + np.sqrt(1 - cosine**2) * aside / np.linalg.norm(aside, axis=1, keepdims=True)

    exact, near, large, starts = np.split(rng.choice(len(vectors), 811, replace=False), [300, 800, 801])
    chains = [vectors[starts]]
    for _ in range(20):
        chains.append(moved(chains[-1], 0.99))
    source = np.r_[: len(vectors), exact, near, large.repeat(200), np.tile(starts, 20)]
    parts = [vectors, vectors[exact], moved(vectors[near], 0.99), moved(vectors[large.repeat(200)], 0.995), *chains[1:]]
    X, y = np.vstack(parts).astype(np.float32), labels[source]
    by_chance = np.isin(np.arange(len(y)), train_test_split(np.arange(len(y)), test_size=0.2, random_state=0)[1])

    def divided(is_test, sets):
        return len(np.intersect1d(sets[is_test], sets[~is_test]))

    for method in ("exact", "sampled"):
        result = dc.analyze(vector_table(X, y), label="y", measures=("duplicates", "nearest"), method=method)
        listed, family, is_test = result.duplicates().compute(), np.arange(len(y)), result.split().compute()
        family[listed.row] = listed.family
        true = brute_force(X, result.summary["nearest"]["near_distance"])
        misses = np.abs(np.bincount(y, is_test) - 0.2 * np.bincount(y))
        print(
            f"{method}: {len(y):,} rows, {result.summary['nearest']['families']}, within "
            f"{result.summary['nearest']['near_distance']:.4f}; {np.sum(family != true)} rows differ from brute force\n"
            f"  on both sides: {divided(is_test, true)} families and {divided(is_test, source)} planted sets, against "
            f"{divided(by_chance, true)} and {divided(by_chance, source)} at random\n"
            f"  {is_test.mean():.2%} test rows; the classes miss their due by {np.median(misses):.1f} rows at the "
            f"median and {misses.max():.1f} at most"
        )


def brute_force(vectors, limit):
    """The first row of each row's connected component under cosine distance."""
    unit = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    blocks = (np.argwhere(1 - unit[at : at + 1000] @ unit.T <= limit) + [at, 0] for at in range(0, len(unit), 1000))
    pairs = np.vstack(list(blocks))
    component = connected_components(coo_array((np.ones(len(pairs)), tuple(pairs.T))), directed=False)[1]
    return np.unique(component, return_index=True)[1][component]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, memory, planted)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--columns", type=int, default=5)
    parser.add_argument("--data", type=Path, help="the folder of public datasets, without which `planted` skips")
    arguments = parser.parse_args()
    with dask.config.set(num_workers=1), threadpool_limits(1):
        for name in arguments.parts or parts:
            parts[name](arguments)
