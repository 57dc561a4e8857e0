"""The label audit beside cleanlab: wrong labels found, noise left alone, calibration and CPU time."""

import time

import datasets
import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from common import run_parts, wavy
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import daskcomplexity as dc

# Five-fold boosted trees would take many minutes on these, so cleanlab gets logistic regression alone.
WIDE = ("fashion", "banking")
TABLES = (*datasets.KEEL, "adult", *WIDE)


def load(data, name):
    if data is None:
        raise SystemExit("This part needs the public datasets: give --data.")
    return datasets.keel(data, name) if name in datasets.KEEL else getattr(datasets, name)(data)


def flipped(y, seed=0):
    """5% of labels moved to another class, chosen evenly."""
    rng, noisy = np.random.default_rng(seed), y.copy()
    rows = rng.choice(len(y), len(y) // 20, replace=False)
    noisy[rows] = (y[rows] + rng.integers(1, y.max() + 1, len(rows))) % (y.max() + 1)
    return noisy


def shuffled(y, seed=0):
    """The labels of a tenth of the rows dealt out again among them, which keeps the classes' shares."""
    rng, noisy = np.random.default_rng(seed), y.copy()
    rows = rng.choice(len(y), len(y) // 10, replace=False)
    noisy[rows] = y[rng.permutation(rows)]
    return noisy


def five_fold(model, X, y):
    return cross_val_predict(model, X, y, cv=StratifiedKFold(5, shuffle=True, random_state=0), method="predict_proba")


def boosted(X, y):
    nominal = dict.fromkeys(X.select_dtypes(exclude="number"), "category")
    return five_fold(HistGradientBoostingClassifier(random_state=0), X.astype(nominal), y)


def logistic(name, X, y):
    if name == "banking":
        return five_fold(LogisticRegression(), np.stack(X["vector"].to_numpy()), y)
    if name == "fashion":
        return five_fold(LogisticRegression(C=0.1), X.to_numpy("f4") / 255, y)
    nominal = OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")
    encode = make_column_transformer(nominal, remainder=StandardScaler())
    return five_fold(make_pipeline(encode, LogisticRegression()), X, y)


def cleanlab_auc(name, X, y, wrong):
    """The better of its two models, judged knowing which labels are wrong."""
    models = [logistic(name, X, y)] + ([] if name in WIDE else [boosted(X, y)])
    return max(roc_auc_score(wrong, -get_label_quality_scores(y, p)) for p in models)


def audit(X, y, measures="model"):
    return dc.analyze(X, y, measures=measures)


def auc(wrong, scores):
    return roc_auc_score(wrong, np.nan_to_num(np.asarray(scores), nan=1))


def wrong_labels(data, noise, measures):
    """One line for each table. Neither `model` nor `mrca` depends on the default measures that are left out."""
    lines = {}
    for name in TABLES:
        X, y = load(data, name)
        noisy = noise(y)
        wrong, result = noisy != y, audit(X, noisy, measures)
        lines[name] = {
            "suspicion": auc(wrong, result.suspicion),
            "cleanlab": cleanlab_auc(name, X, noisy, wrong),
            **({"hardness": auc(wrong, result.hardness)} if "mrca" in measures else {}),
            "mended": (result.suggested.compute() == y)[wrong].mean(),
            "wrong": wrong.mean(),
            "wrong_labels": result.summary["model"]["wrong_labels"] or np.nan,
        }
        print(f"{name:10}", *(f"{key} {value:.4f}" for key, value in lines[name].items()), sep="  ")
    print(f"{'mean':10}", *(f"{key} {value:.4f}" for key, value in pd.DataFrame(lines).T.mean().items()), sep="  ")


def flips(data, scratch):
    """ROC AUC for 5% of labels flipped evenly."""
    wrong_labels(data, flipped, ("mrca", "model"))


def shuffles(data, scratch):
    """The same for labels shuffled among a tenth of the rows."""
    wrong_labels(data, shuffled, "model")


def votes(data, scratch):
    """Fashion-MNIST's labels that people dispute."""
    (X, y), disputed = load(data, "fashion"), datasets.fashion_disputed(data)
    ours, theirs = auc(disputed, audit(X, y).suspicion), cleanlab_auc("fashion", X, y, disputed)
    print(f"{disputed.sum()} disputed labels: suspicion {ours:.4f}, cleanlab {theirs:.4f}")


def flights(data, scratch):
    """A weak signal, against boosted trees that are fitted on all other rows, and given the date's parts."""
    X, y = load(data, "flights")
    model, when = audit(X, y).summary["model"], X.time_hour.dt
    # scikit-learn takes 255 levels at most, so the aircraft is a number.
    plain = X.assign(
        time_hour=when.dayofyear, hour=when.hour, weekday=when.day_of_week, tailnum=pd.factorize(X.tailnum)[0]
    )
    print(f"auc {model['auc']:.3f}, boosted trees {roc_auc_score(y, boosted(plain, y)[:, 1]):.3f}")


def rare(data, scratch):
    """Rare classes must not pass for wrong labels."""
    X, y = load(data, "mammography")
    worst = np.argsort(-audit(X, y).suspicion.compute())[: len(y) // 50]
    print(f"mammography: the worst 2% hold {y[worst].sum() / y.sum():.1%} of the positives")
    for rows in (1_000, 20_000):
        X, y = wavy(rows)
        X[:12], y[:12] = X[:12] + 10, 2
        result = audit(X, y, ("mrca", "model"))
        print(
            f"a dozen far rows in {rows:,}: {result.suspect[:12].sum().compute()} suspect, suspicion at most "
            f"{result.suspicion[:12].max().compute():.3f}, hardness at most {result.hardness[:12].max().compute():.3f}"
        )


def calibration(data, scratch):
    """The gap between `confidence` and the share of right suggestions, in 15 bins of equal size."""
    for name in ("adult", "ring"):
        X, y = load(data, name)
        result = audit(X, y)
        confidence = result.confidence.compute()
        gaps = (confidence - (result.suggested.compute() == y))[np.argsort(confidence)]
        error = np.mean([abs(part.mean()) for part in np.array_split(gaps, 15)])
        print(f"{name}: calibration error {error:.4f}, wrong_labels {result.summary['model']['wrong_labels']}")


def random_labels(shapes, seeds):
    for rows, columns, share, copies in shapes:
        models = []
        for rng in map(np.random.default_rng, range(seeds)):
            X, y = rng.standard_normal((rows, columns)), rng.random(rows) < share
            models.append(audit(X.repeat(copies, axis=0), y.repeat(copies)).summary["model"])
        signals, suspects = (sum(model[key] for model in models) for key in ("beats_chance", "suspects"))
        print(
            f"{rows:,} x {columns}, {share:.0%} positive, each {copies} times: "
            f"{signals} of {seeds} seeds beat chance, {suspects} suspects"
        )


def noise(data, scratch):
    """Random labels on small tables."""
    random_labels([(200, 150, 0.5, 1), (200, 5, 0.5, 20), (5_000, 50, 0.5, 1), (5_000, 50, 0.02, 1)], 20)


def long_noise(data, scratch):
    """The same on long ones."""
    random_labels([(200_000, 5, 0.5, 1), (200_000, 5, 0.02, 1)], 20)


def cpu_ratio(name, X, y):
    began = time.process_time()
    audit(X, y)
    between = time.process_time()
    find_label_issues(y, boosted(pd.DataFrame(X), y), n_jobs=1)
    ours, theirs = between - began, time.process_time() - between
    print(f"{name}: {ours:.1f} CPU-seconds, cleanlab {theirs:.1f}, ratio {ours / theirs:.2f}")


def cpu(data, scratch):
    """measures="model" against cleanlab with its boosted model, after a first run has loaded the compiled code."""
    audit(*wavy(500))
    for rows, columns in ((10_000, 5), (10_000, 50), (30_000, 5), (100_000, 5)):
        cpu_ratio(f"{rows:,} x {columns}", *wavy(rows, columns))
    for name in ("mammography", "adult") if data else ():
        cpu_ratio(name, *load(data, name))


def long_cpu(data, scratch):
    """The same at two million rows."""
    audit(*wavy(500))
    cpu_ratio("2,000,000 x 5", *wavy(2_000_000))


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(__doc__, [flips, shuffles, votes, flights, rare, calibration, noise, long_noise, cpu, long_cpu])
