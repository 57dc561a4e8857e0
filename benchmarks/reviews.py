"""Rounds of reviews and cleaned tables beside cleanlab, and what reusing a store saves.

    python benchmarks/reviews.py rounds cleaned --data FOLDER
    python benchmarks/reviews.py reuse --rows 1000000

cleanlab is run twice: with the quick model's out-of-fold probabilities, and with those of a logistic regression, as
in its tutorials. Both are fitted again after each round, and its list skips the rows that were already reviewed.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from common import write_parquet
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from wrong_labels import load, show, stored_probabilities, with_mistakes

import daskcomplexity as dc

ROUNDS, REVIEWS, MOST_ROWS = 3, 100, 3_000
TABLES = ("music", "phoneme", "banana", "twonorm")


def tables(data, names):
    """Each table's name, features, given labels and true labels."""
    for name in names:
        if name == "music":
            music = pd.read_csv(data / "music_genre.csv")
            given, truth = np.unique(music[["given", "truth"]].to_numpy(str), return_inverse=True)[1].reshape(-1, 2).T
            yield name, music.filter(like="feature").to_numpy(), given, truth
            continue
        X, truth = load(data, name)
        rows = np.random.default_rng(0).permutation(len(truth))[:MOST_ROWS]
        yield name, np.asarray(X)[rows], with_mistakes(truth[rows], "even"), truth[rows]


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))


def probabilities_of(model, scratch, X, y):
    if model == "logistic":
        return cross_val_predict(logistic(), X, y, method="predict_proba")
    dc.analyze(X, y, measures="model", output=scratch / "peer.zarr", overwrite=True)
    return stored_probabilities(scratch / "peer.zarr", y)


def our_rounds(scratch, X, y, truth):
    """The rows that were asked, and the last summary."""
    result, asked = dc.analyze(X, y, measures="model"), []
    for number in range(ROUNDS):
        result.export(path := scratch / f"round-{number}.csv", review=REVIEWS)
        listed = pd.read_csv(path)
        listed.assign(label=truth[listed["row"]]).to_csv(path, index=False)
        asked += list(listed["row"])
        result = dc.analyze(result, reviews=path)
    return asked, result.summary


def cleanlabs_rounds(model, scratch, X, y, truth):
    y, asked = y.copy(), []
    for _ in range(ROUNDS):
        p = probabilities_of(model, scratch, X, y)
        priority = find_label_issues(y, p, n_jobs=1) - get_label_quality_scores(y, p)
        priority[asked] = -np.inf
        asked += list(np.argsort(-priority, kind="stable")[:REVIEWS])
        y[asked] = truth[asked]
    return asked


def rounds(arguments, scratch):
    """The wrong labels that three rounds of 100 reviews mend, when each is answered from the truth."""
    lines = {}
    for name, X, y, truth in tables(arguments.data, arguments.tables):
        wrong, (asked, summary) = y != truth, our_rounds(scratch, X, y, truth)
        lines[name] = {"wrong": wrong.sum(), "asked twice": len(asked) - len(set(asked)), "ours": wrong[asked].sum()}
        for model in ("quick", "logistic"):
            lines[name][f"cleanlab, {model}"] = wrong[cleanlabs_rounds(model, scratch, X, y, truth)].sum()
        estimate = summary["model"]["wrong_labels"]
        lines[name]["estimated left"] = None if estimate is None else estimate * len(y)
        print(name, lines[name], summary["reviews"]["sentence"], flush=True)
    show(lines)


def cleaned(arguments, scratch):
    """The accuracy on a clean third of the rows, after training on the others. Nobody reviews anything."""
    lines = {"boosting": {}, "logistic": {}}
    for name, X, y, truth in tables(arguments.data, arguments.tables):
        X, X_test, y, _, _, y_test = train_test_split(X, y, truth, test_size=1 / 3, random_state=0)
        result = dc.analyze(X, y, measures="model", output=scratch / "run.zarr", overwrite=True)
        training = {"as given": (X, y)}
        for action in ("drop", "relabel"):
            result.export(scratch / "cleaned.parquet", cleaned=True, suspects=action)
            table = pd.read_parquet(scratch / "cleaned.parquet")
            training[f"ours, {action}"] = table.drop(columns="label").to_numpy(), table["label"].to_numpy()
        peers = {
            "quick": stored_probabilities(scratch / "run.zarr", y),
            "logistic": probabilities_of("logistic", scratch, X, y),
        }
        for model, p in peers.items():
            kept = ~find_label_issues(y, p, n_jobs=1)
            training[f"cleanlab, {model}"] = X[kept], y[kept]
        for learner, model in (("boosting", HistGradientBoostingClassifier(max_iter=50)), ("logistic", logistic())):
            lines[learner][name] = {how: model.fit(*rows).score(X_test, y_test) for how, rows in training.items()}
    for learner, found in lines.items():
        print(learner)
        show(found, mean=True)


def timed(*arguments, **options):
    """The CPU seconds of a run on local threads, and its result."""
    began = time.process_time()
    result = dc.analyze(*arguments, client=False, **options)
    return time.process_time() - began, result


def have_the_same_bits(first, second):
    fields = "nearest", "nearest_distance", "disagreement", "outlier", "suspicion", "suspect"
    pairs = (dask.compute(getattr(first, field), getattr(second, field)) for field in fields)
    summaries = [{**result.summary, "run": None} for result in (first, second)]
    return summaries[0] == summaries[1] and all(ours.tobytes() == theirs.tobytes() for ours, theirs in pairs)


def reuse(arguments, scratch):
    """Add `nearest` to a finished run, and then 300 reviews. A small run first loads the compiled code."""
    measures, store = ("model", "duplicates", "nearest"), scratch / "run.zarr"
    timed(write_parquet(scratch / "small.parquet", 5_000), label="y", measures=measures, method="sampled")
    source = write_parquet(scratch / "table.parquet", arguments.rows)
    alone, _ = timed(source, label="y", measures="nearest", output=scratch / "alone.zarr")
    timed(source, label="y", measures=measures[:2], output=store)
    adding, added = timed(source, label="y", measures=measures, output=store)
    _, fresh = timed(source, label="y", measures=measures)
    print(
        f"Adding nearest to {arguments.rows:,} rows: {adding:.1f} CPU s, and {alone:.1f} alone: {adding / alone:.2f}x. "
        f"The bits of a run that had it from the start: {have_the_same_bits(added, fresh)}"
    )
    shutil.rmtree(scratch / "alone.zarr")
    suspects = added.suspects(300, only_suspects=False)
    reviews = pd.DataFrame({"row": suspects["row"], "label": suspects["suggested"]})
    reviewing, reviewed = timed(store, reviews=reviews, output=store)
    anew, fresh = timed(source, label="y", measures=measures, reviews=reviews)
    stages = reviewed.summary["run"]["stages"]
    print(
        f"300 reviews: {reviewing:.1f} CPU s, and {anew:.1f} for a fresh run: {reviewing / anew:.2f}x. The search's "
        f"stages took {stages.get('cells', 0) + stages.get('nearest', 0):.2f} s. The bits of a fresh run: "
        f"{have_the_same_bits(reviewed, fresh)}"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rounds, cleaned, reuse)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of public datasets, for rounds and cleaned")
    parser.add_argument(
        "--tables", nargs="+", default=TABLES, help="music, or KEEL tables to get 10%% of flipped labels"
    )
    parser.add_argument("--rows", type=int, default=1_000_000, help="the size of the table, for reuse")
    arguments = parser.parse_args()
    if arguments.data is None and set(arguments.parts) != {"reuse"}:
        parser.error("rounds and cleaned need the public datasets: give --data")
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
            parts[part](arguments, Path(scratch))
