"""The estimated share of wrong labels and the suspects, beside cleanlab, on tables whose wrong labels are known.

cleanlab gets the same out-of-fold probabilities, so the two differ only in what they make of them. "Plain" is the rule
that needs no estimate of the noise: another class is likelier, and the label has under half of its class's share.
The part `many_classes` needs KEEL's letter.dat in the data folder.
"""

import datasets
import numpy as np
import pandas as pd
import zarr
from cleanlab.filter import find_label_issues
from common import run_parts
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import f1_score, roc_auc_score
from threadpoolctl import threadpool_limits

import daskcomplexity as dc

TWO_CLASSES = ("banana", "phoneme", "ring", "spambase", "twonorm", "adult", "mammography", "cancer")
MOST_ROWS = 12_000


def load(data, name):
    """At most MOST_ROWS rows, drawn at random."""
    if data is None:
        raise SystemExit("This part needs the public datasets: give --data.")
    if name == "cancer":
        return load_breast_cancer(return_X_y=True)
    X, y = getattr(datasets, name)(data) if hasattr(datasets, name) else datasets.keel(data, name)
    if len(y) <= MOST_ROWS:
        return X, y
    rows = np.sort(np.random.default_rng(0).choice(len(y), MOST_ROWS, replace=False))
    return X.iloc[rows].reset_index(drop=True), y[rows]


def with_mistakes(y, kind, seed=2):
    rng, classes = np.random.default_rng(seed), y.max() + 1
    luck, smaller = rng.random(len(y)), y == np.bincount(y).argmin()
    changed = {
        "none": False,
        "even": luck < 0.1,
        "paired": luck < 0.1,
        "hidden": smaller & (luck < 0.2),
        "added": ~smaller & (luck < 0.05),
    }[kind]
    steps = rng.integers(1, classes, len(y)) if kind == "even" else 1
    return np.where(changed, (y + steps) % classes, y)


def stored_probabilities(path, y):
    """(rows, classes). Classes beyond a row's likeliest eight share what is left."""
    stored, classes = zarr.open_group(path, mode="r")["predictions"], y.max() + 1
    likeliest = stored["p"][:].astype(float)
    p = np.outer(np.maximum(1 - likeliest.sum(axis=1), 0) / max(classes - likeliest.shape[1], 1), np.ones(classes))
    np.put_along_axis(p, stored["classes"][:], likeliest, axis=1)
    p[np.arange(len(y)), y] = stored["label_p"][:]
    return p / p.sum(axis=1, keepdims=True)


def compared(scratch, X, y, truth):
    path = scratch / "run.zarr"
    result = dc.analyze(X, y, measures="model", output=path, overwrite=True)
    model, p, wrong = result.summary["model"], stored_probabilities(path, y), y != truth
    label_p, share = p[np.arange(len(y)), y], np.bincount(y)[y] / len(y)
    listed = {
        "ours": result.suspect.compute(),
        "cleanlab": find_label_issues(y, p, n_jobs=1),
        "plain": (p.argmax(axis=1) != y) & (label_p < share / 2),
    }
    line = {"true": wrong.mean(), "estimate": model["wrong_labels"], "at most": model["wrong_labels_at_most"]}
    line |= {"error": abs((model["wrong_labels"] or 0) - wrong.mean())}
    line |= {"cleanlab's error": abs(listed["cleanlab"].mean() - wrong.mean())}
    if not wrong.any():
        return line | {f"listed {name}": rows.sum() for name, rows in listed.items()}
    ranks = {"ours": result.suspicion.compute(), "cleanlab": -label_p, "plain": -label_p / np.sqrt(share)}
    line |= {f"F1 {name}": f1_score(wrong, rows) for name, rows in listed.items()}
    line |= {f"AUC {name}": roc_auc_score(wrong, scores) for name, scores in ranks.items()}
    return line | {"top 100": wrong[result.suspects(100)["row"]].sum()}


def show(lines, mean=False):
    frame = pd.DataFrame(lines).T.astype(float)
    if mean:
        frame.loc["mean"] = frame.mean()
    print(frame.to_string(float_format="{:.3f}".format, na_rep="-"))


def two_classes(data, scratch):
    """No mistakes, 10% flipped, 20% of the smaller class hidden in the larger, and 5% of the larger added to it."""
    tables = {name: load(data, name) for name in TWO_CLASSES}
    for kind in ("none", "even", "hidden", "added"):
        print(f"\n{kind}")
        show({name: compared(scratch, X, with_mistakes(y, kind), y) for name, (X, y) in tables.items()}, mean=True)


def many_classes(data, scratch):
    """10% of the labels moved to any other class, or to the next one."""
    for name in ("satimage", "letter", "banking"):
        X, y = load(data, name)
        show({f"{name}, {kind}": compared(scratch, X, with_mistakes(y, kind), y) for kind in ("even", "paired")})


def weak_signal(data, scratch):
    """Clean labels from a logistic model of one of six normal columns, in 6,000 rows."""
    lines = {}
    for seed, (slope, offset) in enumerate([(0.3, 0), (0.5, 0), (1, 0), (2, 0), (0.5, 1), (1, 1.5), (1, 3)]):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((6000, 6))
        y = (rng.random(6000) < expit(slope * X[:, 0] - offset)).astype(int)
        lines[f"{slope} x - {offset}"] = compared(scratch, X, y, y)
    show(lines)


def loans(data, scratch):
    """735 flips, which outnumber the 517 bad loans, in three draws."""
    frame = pd.read_csv(data / "lending_club.csv")
    X, y, lines = frame.drop(columns="Class"), (frame.Class == "bad").to_numpy(int), {}
    for seed in range(3):
        flipped = np.isin(np.arange(len(y)), np.random.default_rng(20 + seed).choice(len(y), 735, replace=False))
        lines[f"draw {seed}"] = compared(scratch, X, y ^ flipped, y)
    show(lines)


def music(data, scratch):
    """People's real mistakes: one crowd worker's genres, and the majority of several."""
    frame = pd.read_csv(data / "music_genre.csv")
    codes = frame[["truth", "given", "majority"]].map(sorted(frame.truth.unique()).index)
    X, truth = frame.filter(like="feature"), codes.truth.to_numpy()
    show({name: compared(scratch, X, codes[name].to_numpy(), truth) for name in ("given", "majority")})


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(__doc__, [two_classes, many_classes, weak_signal, loans, music])
