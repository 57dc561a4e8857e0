"""Raw text with default settings: accuracy and CPU against scikit-learn, wrong labels, an encoder, and long tables."""

import shutil
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from common import run_parts
from scale import timed
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from threadpoolctl import threadpool_limits

import daskcomplexity as dc

PEERS = {
    "words, defaults": ({}, {}),
    "words and pairs, C=10": ({"ngram_range": (1, 2), "sublinear_tf": True}, {"C": 10}),
    "3 to 5 letters, C=10": ({"analyzer": "char_wb", "ngram_range": (3, 5), "sublinear_tf": True}, {"C": 10}),
}


def with_cpu(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def peer_probabilities(texts, codes, name):
    vectorizer, model = TfidfVectorizer(**PEERS[name][0]), LogisticRegression(max_iter=1000, **PEERS[name][1])
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with threadpool_limits(1):
        return cross_val_predict(model, vectorizer.fit_transform(texts), codes, cv=folds, method="predict_proba")


def against_peers(title, data, frame, label):
    dc.analyze(frame.sample(min(len(frame), 2500), random_state=0), label=label)  # Loads the compiled code.
    result, cpu = with_cpu(dc.analyze, data, label=label)
    print(f"{title}: {result.summary['model']['accuracy']:.1%} right, in {cpu:.1f} s of CPU")
    codes = pd.factorize(frame[label])[0]
    for name in PEERS:
        p, peer_cpu = with_cpu(peer_probabilities, frame.text, codes, name)
        right = np.mean(p.argmax(axis=1) == codes)
        print(f"    TF-IDF of {name}: {right:.1%} in {peer_cpu:.1f} s; we take {cpu / peer_cpu:.1f}× its CPU")


def banking(data, scratch):
    if data:
        against_peers("banking77.csv", data / "banking77.csv", pd.read_csv(data / "banking77.csv"), "category")


def flips(data, scratch):
    """5% of Banking77's labels are changed to another class at random."""
    if not data:
        return
    from cleanlab.rank import get_label_quality_scores

    frame, rng = pd.read_csv(data / "banking77.csv"), np.random.default_rng(0)
    codes, classes = pd.factorize(frame.category)
    flipped = rng.random(len(codes)) < 0.05
    codes = (codes + flipped * rng.integers(1, len(classes), len(codes))) % len(classes)
    result = dc.analyze(frame.assign(category=classes[codes]), label="category")
    p = peer_probabilities(frame.text, codes, "words and pairs, C=10")
    scores = {"suspicion": result.suspicion.compute(), "cleanlab": -get_label_quality_scores(codes, p)}
    for name, score in scores.items():
        print(f"{name}: AUC {roc_auc_score(flipped, score):.4f}, AP {average_precision_score(flipped, score):.3f}")


def african_news(data, scratch):
    for language, rows in pd.read_csv(data / "african_news.csv").groupby("language") if data else ():
        frame = rows[["text", "truth"]].reset_index(drop=True)
        against_peers(f"{len(frame):,} headlines in {language}", frame, frame, "truth")


def encoder(data, scratch):
    if data:
        result, cpu = with_cpu(dc.analyze, data / "banking77.csv", label="category", encoder="all-MiniLM-L6-v2")
        print(f"all-MiniLM-L6-v2: {result.summary['model']['accuracy']:.1%} right, in {cpu:.0f} s of CPU")


def write_texts(path, rows, classes=20, vocabulary=200_000):
    """Texts of 8 to 40 made-up words by Zipf's law. A fifth of them follow the class, and 3% of labels are random."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (vocabulary, 9), np.uint8)
    words = pa.array([bytes(word[:length]).decode() for word, length in zip(letters, rng.integers(2, 10, vocabulary))])
    schema = pa.schema([("text", pa.string()), ("y", pa.string())])
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, rows, 50_000):
            count = min(50_000, rows - start)
            y, lengths = rng.integers(0, classes, count), rng.integers(8, 41, count)
            ranks = (vocabulary ** rng.random(lengths.sum())).astype(int)
            shifts = (rng.random(len(ranks)) < 0.2) * np.repeat(y + 1, lengths) * 1009
            lists = pa.ListArray.from_arrays(np.r_[0, lengths.cumsum()], words.take((ranks + shifts) % vocabulary))
            y = np.where(rng.random(count) < 0.03, rng.integers(0, classes, count), y)
            writer.write_table(pa.table([pc.binary_join(lists, " "), [f"topic {k}" for k in y]], schema=schema))
    return path


def growth(scratch, rows):
    store, runs = scratch / "run.zarr", []
    for count in (rows, 10 * rows):
        runs.append(timed(f"{count:,} texts", write_texts(scratch / "texts.parquet", count), store))
        print(f"    {dc.open_result(store).summary['model']['accuracy']:.1%} right")
        shutil.rmtree(store)
    small, large = runs
    print(
        f"{large.seconds / small.seconds:.1f}× the time, {large.cpu / small.cpu:.1f}× the CPU, "
        f"{large.peak_child / small.peak_child:.2f}× a worker's memory, "
        f"{large.peak_total / small.peak_total:.2f}× in all"
    )


def hundred_thousand(data, scratch):
    growth(scratch, 10_000)


def million(data, scratch):
    growth(scratch, 100_000)


if __name__ == "__main__":
    run_parts(__doc__, [banking, flips, african_news, encoder, hundred_thousand, million])
