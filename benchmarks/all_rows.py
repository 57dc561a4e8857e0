"""Learning from every row of a long table. ROWS, in the environment, shortens the tables."""

import json
import os
import time

import lightgbm
import numpy as np
import pandas as pd
from common import COMMAND, measure, run_parts, write_parquet
from sklearn.metrics import roc_auc_score

ROWS = int(os.environ.get("ROWS", 10**9))


def quick_model(path, *flags, **options):
    """The command's summary and cost, on two workers of 2 GB."""
    workers = "--workers=2", "--memory-limit=2GB"
    output = path.with_name(f"{time.monotonic_ns()}.zarr")
    arguments = ["analyze", path, "--label=y", "--measures=model", "--output", output, *workers, *flags]
    cost = measure([*COMMAND, *arguments], **options)
    assert cost.code == 0, cost.output
    return json.loads((output / "zarr.json").read_text())["attributes"]["daskcomplexity"]["summary"], cost


def show(summary, cost):
    model = summary["model"]
    print(f"auc {model['auc']:.4f}, {cost.cpu:.0f} CPU-seconds, largest worker {cost.peak_child / 1e9:.2f} GB")
    print({name: model[name] for name in ("counted_columns", "zoned_by", "more_rows_help")})
    print(*(holdout["sentence"] for holdout in summary.get("holdouts", ())), sep="\n")


def flights(data, scratch):
    """Whether a flight is over 15 minutes late, against five folds of LightGBM on all rows."""
    if data is None:
        return print("Skipped: give --data.")
    frame = pd.read_parquet(data / "flights-3m.parquet")[:ROWS]
    y = frame.pop("delay") > 15
    frame.assign(y=y).to_parquet(scratch / "flights.parquet")
    summary, cost = quick_model(scratch / "flights.parquet")
    show(summary, cost)

    when = frame.date.dt
    X = frame.assign(date=frame.date.astype("int64"), hour=when.hour + when.minute / 60, weekday=when.day_of_week)
    X = X.astype({"origin": "category", "destination": "category"})
    options = {"objective": "binary", "num_leaves": 255, "cat_smooth": 30, "num_threads": 1, "verbosity": -1}
    began, folds, p = time.process_time(), np.random.default_rng(0).integers(0, 5, len(y)), np.empty(len(y))
    for tested in (folds == fold for fold in range(5)):
        model = lightgbm.train(options, lightgbm.Dataset(X[~tested], y[~tested]), 200)
        p[tested] = model.predict(X[tested], num_threads=1)
    seconds = time.process_time() - began
    print(f"LightGBM: auc {roc_auc_score(y, p):.4f}, {seconds:.0f} CPU-seconds; ratio {cost.cpu / seconds:.2f}")


def clicks(data, scratch):
    """Twenty rows for each user and forty for each item, whose two effects add up to the log-odds of a click."""
    rng, rows = np.random.default_rng(0), min(ROWS, 2_000_000)
    user, item = rng.integers(0, rows // 20, rows), rng.integers(0, rows // 40, rows)
    log_odds = rng.normal(0, 1.5, rows // 20)[user] + rng.normal(0, 1.5, rows // 40)[item] - 1
    y = rng.logistic(size=rows) < log_odds
    frame = pd.DataFrame({"user": np.char.add("u", user.astype(str)), "item": np.char.add("i", item.astype(str))})
    frame.assign(price=rng.lognormal(size=rows), y=y).to_parquet(scratch / "clicks.parquet")
    show(*quick_model(scratch / "clicks.parquet"))

    tested, means = rng.random(rows) < 0.2, np.zeros(rows)
    for level in (user, item):
        share = (np.bincount(level, y & ~tested) + 2 * y.mean()) / (np.bincount(level, ~tested) + 2)
        means += np.log(share / (1 - share))[level]
    print(f"the levels' mean labels: auc {roc_auc_score(y[tested], means[tested]):.4f}")
    print(f"the true odds: auc {roc_auc_score(y, log_odds):.4f}")


def simple(data, scratch, release):
    """A table that a sample describes well, against an earlier release. Both runs are warm."""
    if release is None:
        return print("Skipped: give --release.")
    seconds = []
    for options in ({"cwd": scratch, "env": {**os.environ, "PYTHONPATH": str(release.resolve())}}, {}):
        for rows in (20_000, min(ROWS, 2_000_000)):
            summary, cost = quick_model(write_parquet(scratch / "simple.parquet", rows), **options)
        seconds.append(cost.cpu)
    print(f"{seconds[1]:.0f} CPU-seconds against {seconds[0]:.0f}, ratio {seconds[1] / seconds[0]:.2f}")
    print(f"zoned by {summary['model']['zoned_by']}")


if __name__ == "__main__":
    run_parts(__doc__, [flights, clicks, simple])
