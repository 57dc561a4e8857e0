"""Sparse input with default settings: accuracy and CPU against logistic regression, and cost by width and by length."""

import shutil
import time

import numpy as np
import pandas as pd
from common import run_parts
from scale import size_of, timed
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

import daskcomplexity as dc

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def with_cpu(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def peer(X, y, strength):
    with threadpool_limits(1):
        return cross_val_predict(LogisticRegression(C=strength, max_iter=1000), X, y, cv=FOLDS, method="predict_proba")


def banking_matrix(data):
    frame = pd.read_csv(data / "banking77.csv")
    return TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True).fit_transform(frame.text), pd.factorize(
        frame.category
    )[0]


def banking(data, scratch):
    """Banking77 as TF-IDF of words and word pairs."""
    if not data:
        return
    X, y = banking_matrix(data)
    dc.analyze(X[::4], y[::4], task="classification")  # Loads the compiled code.
    result, cpu = with_cpu(dc.analyze, X, y, output=scratch / "run.zarr")
    print(f"{X.shape[1]:,} columns, {X.nnz:,} non-zeros, a store of {size_of(scratch / 'run.zarr') / 1e6:.0f} MB")
    print(f"default run: {result.summary['model']['accuracy']:.1%} right, in {cpu:.1f} s of CPU")
    for strength in (1, 10):
        p, peer_cpu = with_cpu(peer, X, y, strength)
        right = np.mean(p.argmax(axis=1) == y)
        print(
            f"logistic regression, C={strength}: {right:.1%} in {peer_cpu:.1f} s; we take {cpu / peer_cpu:.2f}× its CPU"
        )


def flips(data, scratch):
    """5% of the same table's labels are changed to another class at random."""
    if not data:
        return
    (X, y), rng = banking_matrix(data), np.random.default_rng(0)
    flipped = rng.random(len(y)) < 0.05
    result = dc.analyze(X, (y + flipped * rng.integers(1, 77, len(y))) % 77, measures="model")
    suspect = result.suspect.compute()
    print(
        f"AUC {roc_auc_score(flipped, result.suspicion.compute()):.4f}; {flipped.sum()} flips and {suspect.sum()} "
        f"suspects, of which {(suspect & flipped).sum()} are flips"
    )


def clicks(rows, columns=10**6, topics=50):
    """20 of the columns in each row, by Zipf's law. Half follow the row's topic, and every column moves the label."""
    rng = np.random.default_rng(0)
    positions = (columns ** rng.random((rows, 20))).astype(np.int32)
    positions[:, :10] = (positions[:, :10] + 9973 * rng.integers(1, topics + 1, (rows, 1))) % columns
    starts = np.arange(rows + 1, dtype=np.int32) * 20
    X = sparse.csr_array((np.ones(positions.size), positions.ravel(), starts), (rows, columns))
    X.sum_duplicates()
    logits = X @ rng.normal(0, 0.5, columns)
    return X, (rng.logistic(size=rows) < logits - logits.mean()).astype(int)


def width(data, scratch):
    """The same non-zeros, spread over ever more columns."""
    X, y = clicks(10_000, 10_000)
    dc.analyze(X[:2500], y[:2500])
    for spacing in (1, 100, 10_000):
        wide = sparse.csr_array((X.data, X.indices * spacing, X.indptr), (X.shape[0], X.shape[1] * spacing))
        result, cpu = with_cpu(dc.analyze, wide, y, output=scratch / f"{spacing}.zarr")
        size = size_of(scratch / f"{spacing}.zarr") / 1e6
        print(
            f"{wide.shape[1]:>11,} columns: AUC {result.summary['model']['auc']:.3f}, {cpu:.1f} s of CPU, {size:.1f} MB"
        )


def long_table(data, scratch):
    """The model and the copies of a LIBSVM file of 1,000,000 columns, through the command, on workers of 2 GB."""
    for rows in (100_000, 1_000_000):
        (X, y), store = clicks(rows), scratch / "run.zarr"
        dump_svmlight_file(X, y, str(scratch / "clicks.svm"))
        timed(f"{rows:,} rows", scratch / "clicks.svm", store, "--label=label", "--measures", "model", "duplicates")
        train = rows * 4 // 5
        model = LogisticRegression(C=0.3, solver="liblinear").fit(X[:train], y[:train])
        peer_auc = roc_auc_score(y[train:], model.decision_function(X[train:]))
        print(
            f"    AUC {dc.open_result(store).summary['model']['auc']:.3f}; logistic regression in memory {peer_auc:.3f}"
        )
        shutil.rmtree(store)


if __name__ == "__main__":
    run_parts(__doc__, [banking, flips, width, long_table])
