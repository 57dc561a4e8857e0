"""Whole tools, each in a fresh process with capped time and memory. Writes docs/measurements/rivals.png."""

import sys
from pathlib import Path

from common import PAPERS, measure, wavy

SECONDS, BYTES = 60, 16e9
ROWS = (5_000, 16_000, 50_000)
TOOLS = {"daskcomplexity": "#0072B2", "pymfe": "#E69F00", "pycol-complexity": "#009E73"}


def run_tool(tool, rows):
    X, y = wavy(rows)
    if tool == "daskcomplexity":
        import daskcomplexity as dc

        dc.analyze(X, y, **PAPERS)
    elif tool == "pymfe":
        from pymfe.mfe import MFE

        MFE(groups=["concept"]).fit(X, y).extract()
    else:
        from pycol_complexity.complexity import Complexity

        Complexity(file_type="array", dataset={"X": X, "y": y}).MRCA()


def main():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    times, memories = figure.subplots(1, 2)
    for tool, colour in TOOLS.items():
        runs = {}
        for rows in (*ROWS, 200_000, 1_000_000) if tool == "daskcomplexity" else ROWS:
            time_limit = SECONDS if rows in ROWS else 2 * SECONDS
            run = runs[rows] = measure([sys.executable, __file__, tool, rows], time_limit, BYTES)
            assert not run.code, run.output
            ending = "" if run.code == 0 else ", stopped at the cap"
            print(f"{tool}, {rows:,} rows: {run.seconds:.1f} s, {run.peak_total / 1e9:.2f} GB{ending}", flush=True)
        for axes, value in ((times, lambda run: run.seconds), (memories, lambda run: run.peak_total / 1e9)):
            axes.loglog(list(runs), list(map(value, runs.values())), color=colour, label=tool)
            for rows, run in runs.items():
                axes.plot(rows, value(run), "o" if run.code == 0 else "x", color=colour, ms=6 if run.code == 0 else 9)
    times.set(xlabel="Rows (× marks a run stopped at a cap)", ylabel="Seconds, with start-up")
    memories.set(xlabel="Rows", ylabel="Peak memory (GB)")
    memories.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "measurements" / "rivals.png", dpi=110)


if __name__ == "__main__":
    if sys.argv[1:]:
        run_tool(sys.argv[1], int(sys.argv[2]))
    else:
        main()
