"""Nearest rows and duplicates: recall, speed against faiss and pynndescent, scale, and planted near copies.

Times are CPU seconds on one thread. NEAREST_ROWS sets the larger size in `scale`.
"""

import gzip
import os
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from unittest.mock import patch

import dask
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from common import run_parts, write_parquet
from datasets import CACHE, PICTURES, banking
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import daskcomplexity as dc
from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.step import Call

K, RECALL = 10, 0.97


def vector_table(vectors, labels):
    return pa.table({"vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]), "y": labels})


def recall(found, true):
    return np.mean([np.isin(true_rows, found_rows).mean() for true_rows, found_rows in zip(true, found)])


def timed(function):
    began = time.process_time()
    return function(), time.process_time() - began


@contextmanager
def seconds_by_stage():
    """Yields the CPU seconds of each stage's tasks, where they run in this process."""
    seconds, call = Counter(), Call.__call__

    def counted(self, *inputs):
        began = time.thread_time()
        try:
            return call(self, *inputs)
        finally:
            seconds[self.task.name.replace("/", ".").split(".")[0]] += time.thread_time() - began

    with patch.object(Call, "__call__", counted):
        yield seconds


def fashion(data, scratch):
    """Each peer gets the cheapest of its settings that reaches the recall. Compilation is not timed."""
    import faiss

    pixels = gzip.decompress((PICTURES / "train-images-idx3-ubyte.gz").read_bytes())
    labels = np.frombuffer(gzip.decompress((PICTURES / "train-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    X = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)
    checked, whole = np.arange(0, len(X), 30), X.astype(np.float64)
    true = []
    for rows in np.split(checked, 10):
        gaps = (whole**2).sum(axis=1) - 2 * whole[rows] @ whole.T
        gaps[np.arange(len(rows)), rows] = np.inf
        true += list(np.argpartition(gaps, K)[:, :K])

    table, options = vector_table(X, labels), {"label": "y", "measures": "nearest", "metric": "euclidean"}
    dc.analyze(table[:1000], method="sampled", **options)
    with seconds_by_stage() as stages:
        result, everything = timed(lambda: dc.analyze(table, **options))
    ours = everything - stages["ingest"] - stages["spaces"]
    print(f"ours: {ours:.1f} s, and {everything:.1f} s with reading the table and its moments")
    print(f"  true recall {recall(result.nearest.compute()[checked], true):.4f}; {result.summary['nearest']}")

    def show(name, seconds, found):
        print(f"{name}: {seconds:.1f} s, {seconds / ours:.2f} times ours, recall {recall(found, true):.4f}")

    def search(name, index, built, knob, values):
        for value in values:
            faiss.ParameterSpace().set_index_parameter(index, knob, value)
            if recall(index.search(X[checked], K + 1)[1], true) >= RECALL:
                break
        (_, found), searched = timed(lambda: index.search(X, K + 1))
        show(f"{name}, {knob} {value}", built + searched, found[checked])

    faiss.omp_set_num_threads(1)
    index = faiss.index_factory(784, "IVF256,Flat")
    index.cp.niter, index.cp.max_points_per_centroid = 8, 40
    search("faiss IVF", index, timed(lambda: (index.train(X), index.add(X)))[1], "nprobe", range(4, 20))
    index = faiss.IndexHNSWFlat(784, 16)
    search("faiss HNSW", index, timed(lambda: index.add(X))[1], "efSearch", range(12, 100, 2))

    from pynndescent import NNDescent

    def descend(rows, neighbors):
        return NNDescent(rows, n_neighbors=neighbors, n_jobs=1, random_state=0).neighbor_graph[0][:, : K + 1]

    descend(X[:500], K + 1)
    for neighbors in range(K + 1, 30, 2):
        found, seconds = timed(lambda neighbors=neighbors: descend(X, neighbors))
        show(f"pynndescent, {neighbors} neighbours", seconds, found[checked])
        if recall(found[checked], true) >= RECALL:
            break


def write_clustered(path, rows, width=384, topics=200, dimensions=24):
    """Topics of unequal size that overlap, each spread along its own few directions, with noise in all the others."""
    rng = np.random.default_rng(0)
    centres = 0.7 * rng.standard_normal((topics, width), np.float32)
    directions = rng.standard_normal((topics, dimensions, width), np.float32)
    directions *= (0.55 / np.sqrt(np.arange(1, dimensions + 1, dtype=np.float32)))[:, None]
    shares, noise = rng.dirichlet(np.full(topics, 2.0)), 0.15 * rng.standard_normal((2**16, width), np.float32)
    schema = vector_table(centres, np.arange(topics)).schema
    with pq.ParquetWriter(path, schema, compression="none", use_dictionary=False) as writer:
        for start in range(0, rows, 20_000):
            topic = rng.choice(topics, min(20_000, rows - start), p=shares)
            vectors = centres[topic] + noise[rng.integers(0, len(noise), len(topic))]
            for number in range(topics):
                members = np.flatnonzero(topic == number)
                vectors[members] += rng.standard_normal((len(members), dimensions), np.float32) @ directions[number]
            writer.write_table(vector_table(vectors, topic % 20))
    return path


@contextmanager
def watching(workers, folder):
    """Yields the peaks of a worker's memory and of the folder's size."""
    peaks, done = Counter(), threading.Event()

    def watch():
        for tick in range(10**9):
            if done.wait(0.1):
                return
            with suppress(OSError, psutil.Error):
                peaks["memory"] = max(peaks["memory"], *(worker.memory_info().rss for worker in workers))
                peaks["disk"] = max(peaks["disk"], size_of(folder) if tick % 50 == 0 else 0)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        done.set()


def size_of(folder):
    return sum(os.path.getsize(f"{root}/{name}") for root, _, names in os.walk(folder) for name in names)


def scale(data, scratch):
    """Two workers of 1.5 GB. The time is the CPU of the client and the workers."""
    largest = int(os.environ.get("NEAREST_ROWS", 2_000_000))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", **local) as cluster,
        Client(cluster) as client,
    ):
        pids = set(client.run(os.getpid).values())
        workers, stage, spent = list(map(psutil.Process, pids)), Executor.stage, Counter()

        def cpu():
            return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)

        @contextmanager
        def counted_stage(executor, name, detail=""):
            began = cpu()
            with stage(executor, name, detail):
                yield
            spent[f"{name} {detail}".strip()] += cpu() - began

        for rows in (2_000, largest // 10, largest):
            path, output = write_clustered(scratch / "rows.parquet", rows), scratch / f"{rows}.zarr"
            spent.clear()
            with watching(workers, output) as peaks, patch.object(Executor, "stage", counted_stage):
                began = cpu()
                result = dc.analyze(path, label="y", measures="nearest", method="sampled", output=output)
                seconds = cpu() - began
            if rows == 2_000:  # It only loads the code.
                continue
            print(f"{rows:,} × 384: {seconds:.0f} s; by stage { {name: round(took) for name, took in spent.items()} }")
            print(
                f"  worker peak {peaks['memory'] / 1e6:.0f} MB; lost {len(pids - set(client.run(os.getpid).values()))}"
            )
            print(f"  disk peak {peaks['disk'] / 1e9:.2f} GB, finished {size_of(output) / 1e9:.2f} GB")
            print(f"  {result.summary['nearest']}")
            checked = np.arange(0, rows, rows // 20)
            true = result.lookalikes(checked, K).row.to_numpy().reshape(-1, K)
            print(
                f"  recall of 20 other rows against lookalikes: {recall(result.nearest.compute()[checked], true):.3f}"
            )


def planted(data, scratch):
    """500 of Banking77's vectors get a copy at cosine 0.99. A sample of the other flagged rows is printed."""
    if data is None:
        return
    table, labels = banking(data)
    vectors, rng = (
        table["vector"].combine_chunks().flatten().to_numpy().reshape(len(table), -1),
        np.random.default_rng(0),
    )
    sources = rng.choice(len(vectors), 500, replace=False)
    originals, orthogonal = vectors[sources], rng.standard_normal((500, vectors.shape[1]))
    orthogonal -= originals * (originals * orthogonal).sum(axis=1, keepdims=True)
    copies = 0.99 * originals + np.sqrt(1 - 0.99**2) * orthogonal / np.linalg.norm(orthogonal, axis=1, keepdims=True)
    both = vector_table(np.vstack([vectors, copies]).astype(np.float32), np.r_[labels, labels[sources]])
    texts = pq.read_table(CACHE / "banking77.parquet", columns=["text"])["text"].to_pylist()
    for method in ("sampled", "exact"):
        result = dc.analyze(both, label="y", measures=("duplicates", "nearest"), method=method)
        found = result.duplicates().compute()
        others = found[(found.row < len(vectors)) & ~found.row.isin(sources)]
        share, limit = (found.row >= len(vectors)).sum() / 500, result.summary["nearest"]["near_distance"]
        print(f"{method}: {share:.1%} found, within {limit:.4f}")
        print(f"  and {len(others)} other rows, {others.near_conflict.sum()} of them beside another label")
    for line in others[others.near_row < len(vectors)].sample(40, random_state=0).itertuples():
        print(f"  {line.near_distance:.4f} {texts[line.row]!r} | {texts[line.near_row]!r}")


def duplicates(data, scratch):
    """The measure's share of a default run. If DEFAULT_RUN_ROWS is set, that run uses so many and is scaled up."""
    rows = 6_000_000
    with seconds_by_stage() as stages:
        dc.analyze(write_parquet(scratch / "rows.parquet", rows), label="y", measures="duplicates")
    dc.analyze(write_parquet(scratch / "few.parquet", 2_000), label="y")
    path = write_parquet(scratch / "rows.parquet", fewer := int(os.environ.get("DEFAULT_RUN_ROWS", rows)))
    whole = timed(lambda: dc.analyze(path, label="y"))[1] * rows / fewer
    print(f"{rows:,} × 5: {stages['duplicates']:.1f} s of {whole:.0f} s, {stages['duplicates'] / whole:.1%}")


if __name__ == "__main__":
    with dask.config.set(num_workers=1), threadpool_limits(1):
        run_parts(__doc__, [fashion, scale, planted, duplicates])
