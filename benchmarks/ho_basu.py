"""The 22 standard measures against pymfe and problexity. --data is the folder of the KEEL datasets."""

import os
import resource
import subprocess
import sys
from typing import NamedTuple

import numpy as np
from common import run_parts, wavy, write_parquet

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "DASK_NUM_WORKERS": "1"}
LOAD = "import sys, numpy as np; X, y = np.load(sys.argv[1]).values()\n"
OURS = LOAD + "import daskcomplexity as dc; dc.analyze(X, y, measures='ho_basu')"
PEERS = {
    "pymfe": LOAD + "from pymfe.mfe import MFE; MFE(groups=['complexity'], random_state=0).fit(X, y).extract()",
    "problexity": LOAD + "import problexity; problexity.ComplexityCalculator().fit(X, y)",
}
# Where pymfe follows the definitions: its name for each measure, and how to take our value from its values.
SOUND = {
    "F1": ("f1", np.nanmin),
    **{name: (name.lower(), np.mean) for name in ("F2", "F3", "N1", "N3", "LSC", "T2", "T3", "T4", "C2")},
    "C1": ("c1", lambda entropy: 1 - entropy),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    finished: bool


def cost(program, argument, most_seconds=resource.RLIM_INFINITY):
    """The CPU time and peak memory of a fresh process, with its imports. It is stopped after `most_seconds` of CPU."""
    process = subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", program, argument],
        env={**os.environ, **ONE_THREAD},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (most_seconds, most_seconds)),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.WIFEXITED(status) and status:
        raise SystemExit(f"This failed: {program}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, not status)


def show(name, found, ours):
    line = f"{name:12}{found.seconds:7.1f} s of CPU{found.megabytes:7.0f} MB"
    if found is not ours:
        line += f"   ours ÷ this: CPU {ours.seconds / found.seconds:.2f}, memory {ours.megabytes / found.megabytes:.2f}"
    print(line + "   (stopped, so it needs more than this)" * (not found.finished))


def peers(data, scratch):
    """5,000 × 20. The target is a fifth of the better peer's CPU and half of its memory."""
    np.savez(scratch / "warm.npz", *wavy(100, 20))
    np.savez(scratch / "table.npz", *wavy(5000, 20))
    cost(OURS, scratch / "warm.npz")  # Compiles the kernels, if they are not cached.
    show("ours", ours := cost(OURS, scratch / "table.npz"), ours)
    for name, program in PEERS.items():
        show(name, cost(program, scratch / "table.npz", most_seconds=round(8 * ours.seconds)), ours)


def large(data, scratch):
    """6,000,000 × 5, from Parquet. The target is less CPU than the papers' measures take, in the same memory."""
    path = write_parquet(scratch / "table.parquet", 6_000_000)
    program = "import sys, daskcomplexity as dc; dc.analyze(sys.argv[1], label='y', space='pca', measures={!r})"
    show("ours", ours := cost(program.format("ho_basu"), path), ours)
    show("the papers'", cost(program.format(("mrca", "variation")), path), ours)


def agreement(data, scratch):
    """The MRCA paper's five datasets. Each cell is our value, and how far pymfe's is above it."""
    # Imported here, since a child's peak memory starts from its parent's.
    import pandas as pd
    from papers import FIVE, keel
    from pymfe.mfe import MFE

    import daskcomplexity as dc

    found = {}
    for dataset in FIVE:
        X, y = keel(data, dataset)
        ours = dc.analyze(X, y, measures="ho_basu").ho_basu["value"]
        peer = MFE(groups=["complexity"], features=[own for own, _ in SOUND.values()], summary=None, random_state=0)
        theirs = dict(zip(*peer.fit(X, y).extract()))
        found[dataset] = {
            name: f"{ours[name]:.4g} ({value(theirs[own]) - ours[name]:+.0e})" for name, (own, value) in SOUND.items()
        }
    print(pd.DataFrame(found).to_string())


if __name__ == "__main__":
    run_parts(__doc__, [peers, large, agreement])
