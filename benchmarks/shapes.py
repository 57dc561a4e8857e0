"""What ten times the columns or classes costs: `python benchmarks/shapes.py [CASE ...]`.

Each case runs in a process of its own, on one thread, after a small run that loads the compiled code.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import PAPERS

# Rows, columns, classes, and the file's format.
CASES = {
    "columns-1000": (2_000, 1_000, 2, "npy"),
    "columns-10000": (2_000, 10_000, 2, "npy"),
    "csv-columns-1000": (500, 1_000, 2, "csv"),
    "csv-columns-10000": (500, 10_000, 2, "csv"),
    "classes-1000": (50_000, 5, 1_000, "npy"),
    "classes-10000": (50_000, 5, 10_000, "npy"),
    "tall-classes-2": (200_000, 5, 2, "npy"),
    "tall-classes-5000": (200_000, 5, 5_000, "npy"),
}


def write(path, rows, columns, classes):
    rng = np.random.default_rng(0)
    table = np.c_[rng.standard_normal((rows, columns)), rng.permutation(rows) % classes]
    if path.suffix == ".npy":
        np.save(path, table)
    else:
        pd.DataFrame(table).add_prefix("c").to_csv(path, index=False, float_format="%.6g")


def peak_megabytes():
    # On Linux, ru_maxrss starts at the parent's peak.
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def measure(path):
    import dask

    import daskcomplexity as dc

    warnings.simplefilter("ignore")
    dask.config.set(num_workers=1)
    dc.analyze(np.random.default_rng(0).random((300, 8)), np.arange(300) % 2, **PAPERS)
    baseline, began = peak_megabytes(), time.process_time()
    dc.analyze(path, label=-1, task="classification", **PAPERS)
    print(json.dumps([time.process_time() - began, peak_megabytes(), baseline]))


def main(names):
    print(f"{'case':18} {'rows':>8} {'columns':>8} {'classes':>8} {'CPU s':>7} {'peak MB':>8} {'idle MB':>8}")
    for name in names:
        rows, columns, classes, suffix = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"table.{suffix}")
            write(path, rows, columns, classes)
            seconds, peak, idle = json.loads(subprocess.check_output([sys.executable, __file__, "--measure", path]))
        print(f"{name:18} {rows:8,} {columns:8,} {classes:8,} {seconds:7.1f} {peak:8.0f} {idle:8.0f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2])
    else:
        main(sys.argv[1:] or CASES)
