"""Sets of labels: how well wrong sets are found, beside cleanlab, and what many rows and many labels cost.

A row counts as wrong if any of its labels is. cleanlab ranks the rows from five-fold logistic regression, and again
from our own out-of-fold probabilities, so that the last comparison differs only in what is made of them.
"""

import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from cleanlab.multilabel_classification.filter import find_label_issues
from cleanlab.multilabel_classification.rank import get_label_quality_scores
from common import COMMAND, measure, run_parts
from scipy.io import arff
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import daskcomplexity as dc


def compared(X, given, wrong, peer, peer_X):
    """A line of figures for us, and two for cleanlab."""
    began = time.process_time()
    result = dc.analyze(X, given, client=False)
    seconds, ours = time.process_time() - began, result.label_probabilities.compute().astype(float)
    began = time.process_time()
    with threadpool_limits(1):
        theirs = cross_val_predict(
            peer, peer_X, given, cv=KFold(5, shuffle=True, random_state=0), method="predict_proba"
        )
    peer_seconds, lists = time.process_time() - began, [np.flatnonzero(row).tolist() for row in given]

    def figures(p, ranking, listed, seconds):
        found = {"model AUC": roc_auc_score(given, p), "listed": listed.sum(), "CPU s": seconds}
        if wrong.any():
            found |= {"AUC": roc_auc_score(wrong, ranking), "AP": average_precision_score(wrong, ranking)}
            found |= {"precision": wrong[listed].mean(), "recall": listed[wrong].mean()}
        return found

    lines = {"daskcomplexity": figures(ours, result.suspicion.compute(), result.suspect.compute(), seconds)}
    for name, p, spent in (("cleanlab", theirs, peer_seconds), ("cleanlab, our probabilities", ours, np.nan)):
        lines[name] = figures(p, -get_label_quality_scores(lists, p), find_label_issues(lists, p, n_jobs=1), spent)
    return pd.DataFrame(lines).T


def require(data):
    if data is None:
        raise SystemExit("This part needs the public datasets: give --data.")


def emotions(data, scratch):
    """As it is, and the means of ten draws in which each of its 593 × 6 labels is flipped with a chance of 5%."""
    require(data)
    table = pd.DataFrame(arff.loadarff(data / "emotions.arff")[0])
    X, truth = table.iloc[:, :-6], table.iloc[:, -6:].astype(int).to_numpy(bool)
    tuned = LogisticRegressionCV(Cs=np.logspace(-3, 0, 4), cv=3, scoring="neg_log_loss")
    peer, runs = make_pipeline(StandardScaler(), OneVsRestClassifier(tuned)), []
    print("As it is", compared(X, truth, np.zeros(len(X), bool), peer, X).round(3).to_string(), sep="\n")
    for seed in range(100, 110):
        flipped = np.random.default_rng(seed).random(truth.shape) < 0.05
        runs.append(compared(X, truth ^ flipped, flipped.any(axis=1), peer, X))
    print("5% flipped", (sum(runs) / len(runs)).round(3).to_string(), sep="\n")
    print("Draws in which our AUC is the highest:", sum(run["AUC"].idxmax() == "daskcomplexity" for run in runs))


def tagged_texts(data, scratch):
    """Banking77's queries, joined one to three at a time and tagged with their intents. A tenth of the tags is lost."""
    require(data)
    rng, queries = np.random.default_rng(0), pd.read_csv(data / "banking77.csv").sample(frac=1, random_state=0)
    message = np.repeat(np.arange(len(queries)), rng.integers(1, 4, len(queries)))[: len(queries)]
    texts = queries.iloc[:, 0].groupby(message).agg(" ".join).rename("text")
    truth = pd.crosstab(message, queries.iloc[:, 1].to_numpy()).to_numpy() > 0
    lost = truth & (rng.random(truth.shape) < 0.1)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    peer = OneVsRestClassifier(LogisticRegression(C=20, solver="liblinear", dual=True))
    found = compared(
        texts.to_frame(), truth & ~lost, lost.any(axis=1), peer, make_union(words, letters).fit_transform(texts)
    )
    print(f"{len(texts):,} texts, {truth.shape[1]} labels", found.round(3).to_string(), sep="\n")


def write_tagged(path, rows, labels):
    """Twenty columns, and labels whose shares fall from 30% with their rank."""
    mixing = np.random.default_rng(0).standard_normal((20, labels))
    mixing /= np.linalg.norm(mixing, axis=0)
    edges = np.quantile(np.random.default_rng(1).standard_normal(10**6), 1 - 0.3 / np.arange(1, labels + 1) ** 0.7)

    def part(seed, count):
        rng = np.random.default_rng(seed + 2)
        X = rng.standard_normal((count, 20))
        members = 0.95 * X @ mixing + 0.3 * rng.standard_normal((count, labels)) > edges
        tags = pa.ListArray.from_arrays(np.r_[0, np.cumsum(members.sum(axis=1))], np.nonzero(members)[1])
        return pa.table({**{f"c{k}": column for k, column in enumerate(X.T)}, "tags": tags})

    with pq.ParquetWriter(path, part(0, 1).schema) as writer:
        for seed, start in enumerate(range(0, rows, 20_000)):
            writer.write_table(part(seed, min(20_000, rows - start)))
    return path


def timed(scratch, rows, labels):
    table, store = write_tagged(scratch / f"{rows}-{labels}.parquet", rows, labels), scratch / f"{rows}-{labels}.zarr"
    run = measure([*COMMAND, "analyze", table, "--label", "tags", "--output", store, "--workers", "2"])
    assert run.code == 0, run.output
    print(
        f"{rows:,} rows, {labels:,} labels: {run.seconds:.0f} s, {run.cpu:.0f} CPU s, largest worker "
        f"{run.peak_child / 1e9:.2f} GB, mean AUC {dc.open_result(store).summary['model']['auc']:.3f}"
    )


def long_table(data, scratch):
    for rows in (200_000, 2_000_000):
        timed(scratch, rows, 20)


def many_labels(data, scratch):
    for labels in (100, 1000):
        timed(scratch, 20_000, labels)


if __name__ == "__main__":
    run_parts(__doc__, [emotions, tagged_texts, long_table, many_labels])
