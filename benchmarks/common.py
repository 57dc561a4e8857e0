"""The synthetic data and the measuring tools that the benchmarks share."""

import argparse
import inspect
import os
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

warnings.simplefilter("ignore")
COMMAND = [sys.executable, "-m", "daskcomplexity"]
PAPERS = {"measures": ("mrca", "variation"), "space": "pca", "class_weight": None, "scaling": "plain"}


def wavy(rows, columns=5, seed=0, kind="normal"):
    """Two noisy classes, divided by a sine wave in the first two columns. The other columns are irrelevant."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    y = (np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.standard_normal(rows) > 0).astype(np.int32)
    if kind == "sorted":
        order = np.lexsort((X[:, 0], y))
        return X[order], y[order]
    return {"normal": X, "skewed": np.exp(X), "heavy-tailed": X / np.sqrt(rng.chisquare(2, X.shape) / 2)}[kind], y


def write_parquet(path, rows, columns=5):
    """In row groups of a million rows, as pyarrow writes them by default."""
    schema = pa.schema([(f"c{k}", pa.float64()) for k in range(columns)] + [("y", pa.int32())])
    with pq.ParquetWriter(path, schema) as writer:
        for seed, start in enumerate(range(0, rows, 10**6)):
            X, y = wavy(min(10**6, rows - start), columns, seed)
            writer.write_table(pa.table([*X.T, y], schema=schema))
    return path


def write_wide(path, rows, mixed=False):
    """Forty columns that follow seven hidden ones, with a little noise. Every other one is bent by tanh.

    With `mixed`, the last five are nominal, with 3 to 3,000 levels, and follow the hidden columns too.
    """
    mixing = np.random.default_rng(0).standard_normal((7, 40)) / np.sqrt(7)

    def part(seed, count):
        hidden, y = wavy(count, 7, seed + 1)
        X = hidden @ mixing
        X[:, ::2] = np.tanh(X[:, ::2])
        X += 0.1 * np.random.default_rng([seed, 1]).standard_normal(X.shape)
        columns = {f"c{k}": values for k, values in enumerate(X.T)}
        for k, levels in zip(range(35, 40), (3, 8, 20, 100, 3000) if mixed else ()):
            codes = (levels / (1 + np.exp(-2 * X[:, k]))).astype(int)
            columns[f"c{k}"] = pa.array([f"level {code}" for code in range(levels + 1)]).take(codes)
        return pa.table({**columns, "y": y})

    with pq.ParquetWriter(path, part(0, 1).schema) as writer:
        for seed, start in enumerate(range(0, rows, 250_000)):
            writer.write_table(part(seed, min(250_000, rows - start)))
    return path


class Measured(NamedTuple):
    seconds: float
    peak_total: int
    peak_child: int
    code: int | None
    output: str
    cpu: float
    """The CPU seconds of the command, and of all processes that it waited for."""


def measure(command, stop_after=None, most_bytes=None, **options):
    """Run a command, watching the resident memory of it and its children. `code` is None if it had to be killed."""
    with tempfile.TemporaryFile("w+") as output:
        began, spent = time.perf_counter(), sum(os.times()[2:4])
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
        total = child = 0
        family, killed = [process], False
        for tick in range(10**9):
            if process.poll() is not None:
                break
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)] if tick % 20 == 0 else family
                sizes = [member.memory_info().rss for member in family]
                total, child = max(total, sum(sizes)), max([child, *sizes[1:]])
            if time.perf_counter() - began > (stop_after or np.inf) or total > (most_bytes or np.inf):
                process.kill()
                killed = True
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        output.seek(0)
        cpu = sum(os.times()[2:4]) - spent
        return Measured(seconds, total, child, None if killed else process.returncode, output.read(), cpu)


def run_parts(description, parts):
    """Run the parts named on the command line, or all. Each gets the folder of public datasets and a scratch folder.

    A part that has a parameter `release` also gets the folder of an earlier release.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(part.__name__ for part in parts)}")
    parser.add_argument("--data", type=Path, help="the folder of public datasets; parts that need it skip without")
    parser.add_argument("--release", type=Path, help="a checkout of the release that some parts compare with")
    arguments = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for part in parts:
        if part.__name__ in arguments.parts or not arguments.parts:
            print(f"\n## {part.__name__}")
            with tempfile.TemporaryDirectory() as scratch:
                extra = {"release": arguments.release} if "release" in inspect.signature(part).parameters else {}
                part(arguments.data, Path(scratch), **extra)
