"""Whether a score picks a better training set than chance does. See docs/measurements/subsets.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

import daskcomplexity as dc

KEPT, DRAWS = 0.3, 5
SCORES = ("hardness", "variation", "disagreement", "suspicion", "ambiguity")
COLUMNS = ["month", "day", "sched_dep_time", "dep_delay", "sched_arr_time", "carrier", "origin", "dest", "distance"]


def flights(data, rows):
    """Two seeded parts of that many flights. The label is whether one that has left arrives over 15 minutes late."""
    frame = pd.read_csv(data / "flights.csv.zip").dropna(subset="arr_delay").sample(2 * rows, random_state=0)
    X = frame[COLUMNS].astype(dict.fromkeys(("carrier", "origin", "dest"), "category")).reset_index(drop=True)
    y = (frame.arr_delay > 15).to_numpy(int)
    return X[:rows], y[:rows], X[rows:], y[rows:]


def main(data, rows):
    X, y, test_X, test_y = flights(data, rows)

    def figures(kept):
        model = LGBMClassifier(learning_rate=0.05, n_jobs=1, verbose=-1).fit(X.iloc[kept], y[kept])
        late = model.predict_proba(test_X)[:, -1]
        return y[kept].mean(), np.mean((late > 0.5) == test_y), roc_auc_score(test_y, late)

    def show(name, values):
        print(f"| {name} | {values[0]:.0%} | {values[1]:.3f} | {values[2]:.3f} |", flush=True)

    result, count = dc.analyze(X, y, measures=("mrca", "variation", "model", "nearest")), int(KEPT * rows)
    orders = [np.random.default_rng(seed).permutation(rows) for seed in range(DRAWS)]
    print("| Training rows | Late among them | Accuracy | ROC AUC |\n|---|---|---|---|")
    show("All", figures(np.arange(rows)))
    draws = np.array([figures(order[:count]) for order in orders])
    for name, total in (("mean", np.mean), ("worst", np.min), ("best", np.max)):
        show(f"Random, {name} of {DRAWS}", total(draws, axis=0))
    for score in SCORES:
        ranked = orders[0][np.argsort(getattr(result, score).compute()[orders[0]], kind="stable")]
        show(f"Highest `{score}`", figures(ranked[-count:]))
        show(f"Lowest `{score}`", figures(ranked[:count]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--rows", type=int, default=20_000, help="training rows, and as many test rows")
    main(**vars(parser.parse_args()))
