"""What the quick model costs: a first run, and the audit against an earlier release."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, measure, run_parts, wavy

# Runs the command, and then lists the libraries' modules that it loaded.
LIST_MODULES = """
import sys
from daskcomplexity.cli import main
main(sys.argv[2:])
names = [name for name, module in sys.modules.items() if "site-packages" in str(getattr(module, "__file__", ""))]
open(sys.argv[1], "w").write("\\n".join(name for name in names if not name.startswith("daskcomplexity")))
"""
IMPORT_MODULES = """
import contextlib, importlib, sys
for name in open(sys.argv[1]).read().split():
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
"""


def startup(data, scratch):
    """The command on 1,000 rows, with nothing compiled and then warm, against importing the libraries that it uses."""
    X, y = wavy(1000)
    pd.DataFrame(X, columns=list("abcde")).assign(y=y).to_csv(scratch / "table.csv", index=False)
    arguments = ["analyze", scratch / "table.csv", "--label", "y", "--output"]

    def cpu(command, cache):
        found = measure(command, env={**os.environ, "NUMBA_CACHE_DIR": str(scratch / cache)})
        assert found.code == 0, found.output
        return found.cpu

    cpu([sys.executable, "-c", LIST_MODULES, scratch / "modules", *arguments, scratch / "first.zarr"], "warm")
    imports = min(cpu([sys.executable, "-c", IMPORT_MODULES, scratch / "modules"], "warm") for _ in range(2))
    print(f"importing the libraries: {imports:.1f} CPU-seconds")
    for cache in ("cold", "warm"):
        seconds = cpu([*COMMAND, *arguments, scratch / f"{cache}.zarr"], cache)
        print(f"{cache}: {seconds:.1f} CPU-seconds, ratio {seconds / imports:.2f}")


def audit_figures(data):
    """Run in a process of its own, which imports either release. Prints each table's figures as JSON."""
    import audit
    from threadpoolctl import threadpool_limits

    # The holdouts have a benchmark of their own, and earlier releases lack them.
    with suppress(ImportError):
        from daskcomplexity.measures.model import holdouts

        holdouts.run_holdouts = lambda *_: []
    tables = {name: audit.load(data, name) for name in audit.TABLES} if data else {}
    tables |= {f"{rows:,} x {columns}": wavy(rows, columns) for rows, columns in ((10_000, 50), (100_000, 5))}
    audit.audit(*wavy(500))
    figures = {}
    for name, (X, y) in tables.items():
        noisy, began = audit.flipped(y), time.process_time()
        with threadpool_limits(1):
            result = audit.audit(X, noisy)
        figures[name] = {
            "cpu": time.process_time() - began,
            "suspicion": audit.auc(noisy != y, result.suspicion),
            "accuracy": result.summary["model"]["accuracy"],
        }
    print(json.dumps(figures))


def against_release(data, scratch, release):
    """measures="model" with 5% of the labels flipped: CPU time without holdouts, `suspicion`'s AUC, and accuracy."""
    if release is None:
        return print("Skipped: give --release.")
    here = Path(__file__).resolve().parent
    script = f"import learners; from pathlib import *; learners.audit_figures({data and data.resolve()!r})"
    frames = {}
    for name, tree in (("before", release.resolve()), ("now", here.parent)):
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, (tree, here)))}
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=scratch, env=environment)
        frames[name] = pd.DataFrame(json.loads(printed)).T
    both = pd.concat(frames, axis=1).swaplevel(axis=1).sort_index(axis=1)
    both.loc["mean"] = both.mean()
    both["cpu", "ratio"] = np.divide(both["cpu", "now"], both["cpu", "before"])
    print(both.sort_index(axis=1).round(4).to_string())


if __name__ == "__main__":
    run_parts(__doc__, [startup, against_release])
