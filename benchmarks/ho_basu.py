"""The 22 standard measures against pymfe and problexity. --data is the folder of the KEEL datasets."""

import inspect
import os
import resource
import subprocess
import sys
from typing import NamedTuple

import numpy as np
from common import run_parts, wavy, write_parquet

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DASK_NUM_WORKERS": "1"}
# Each program defines measure(argument). It is called on a small table first, which loads what it imports or compiles.
PROGRAM = """
import sys, time, numpy as np
{}
measure(sys.argv[1])
print(time.process_time(), flush=True)
measure(sys.argv[2])
"""
OURS = "import daskcomplexity as dc; measure = lambda file: dc.analyze(file, label='y', space='pca', measures={!r})"
ON_ARRAYS = {
    "ours": ("import daskcomplexity as dc", "dc.analyze({}, measures='ho_basu')"),
    "pymfe": ("from pymfe.mfe import MFE", "MFE(groups=['complexity'], random_state=0).fit({}).extract()"),
    "problexity": ("import problexity", "problexity.ComplexityCalculator().fit({})"),
}
MOST_SECONDS = 75
# The measures that pymfe defines as we do, each with the function that turns pymfe's output into our value.
COMPARABLE = {
    "F1": np.nanmin,
    **dict.fromkeys(("F2", "F3", "N1", "N3", "LSC", "T2", "T3", "T4", "C2"), np.mean),
    "C1": lambda entropy: 1 - entropy,
}


class Cost(NamedTuple):
    """CPU seconds of the measured call and of the whole process, and its peak memory."""

    call: float
    process: float
    megabytes: float
    finished: bool


def cost(definition, small, table, most_seconds=resource.RLIM_INFINITY):
    process = subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", PROGRAM.format(definition), small, table],
        env={**os.environ, **ONE_THREAD},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds)),
    )
    start_up = float(process.stdout.read())
    _, status, usage = os.wait4(process.pid, 0)
    if os.WIFEXITED(status) and status:
        raise SystemExit(f"This failed: {definition}")
    seconds = usage.ru_utime + usage.ru_stime
    return Cost(seconds - start_up, seconds, usage.ru_maxrss / 1000, not status)


def show(name, found, ours):
    line = f"{name:12}{found.call:7.1f} s of CPU,{found.process:7.1f} s with start-up,{found.megabytes:6.0f} MB"
    if found is not ours:
        line += "   ours ÷ these: " + ", ".join(
            f"{our_cost / peer_cost:.2f}" for our_cost, peer_cost in zip(ours[:3], found)
        )
    if not found.finished:
        line += "   (stopped, so it needs more)"
    print(line)


def peers(data, scratch):
    """5,000 × 20. The target is a fifth of the better peer's CPU and half of its memory."""
    np.savez(small := scratch / "small.npz", *wavy(100, 20))
    np.savez(table := scratch / "table.npz", *wavy(5000, 20))
    costs = {}
    for name, (imports, call) in ON_ARRAYS.items():
        definition = f"{imports}; measure = lambda file: {call.format('*np.load(file).values()')}"
        costs[name] = cost(definition, small, table, MOST_SECONDS)
        show(name, costs[name], costs["ours"])


def large(data, scratch):
    """6,000,000 × 5, from Parquet. The target is less CPU than the papers' measures take, in the same memory."""
    files = write_parquet(scratch / "small.parquet", 500), write_parquet(scratch / "table.parquet", 6_000_000)
    show("ours", ours := cost(OURS.format("ho_basu"), *files), ours)
    show("the papers'", cost(OURS.format(("mrca", "variation")), *files), ours)


def agreement(data, scratch):
    """The MRCA paper's five datasets: our value of each measure, and how far pymfe's is above it."""
    # Imported here, since a child's peak memory starts from its parent's.
    from papers import FIVE, keel
    from pymfe.complexity import MFEComplexity

    import daskcomplexity as dc

    for dataset in FIVE:
        X, y = keel(data, dataset)
        ours = dc.analyze(X, y, measures="ho_basu").ho_basu["value"]
        # Its functions are called one by one, since MFE.fit would first prepare for all its other measures.
        known, cells = {"N": X, "y": y, **MFEComplexity.precompute_norm_dist_mat(X)}, []
        for name, value in COMPARABLE.items():
            function = getattr(MFEComplexity, f"ft_{name.lower()}")
            theirs = function(**{key: known[key] for key in inspect.signature(function).parameters if key in known})
            cells.append(f"{name} {ours[name]:.4g} ({value(theirs) - ours[name]:+.0e})")
        print(f"{dataset}: {', '.join(cells)}")


if __name__ == "__main__":
    run_parts(__doc__, [peers, large, agreement])
