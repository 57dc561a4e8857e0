"""Public datasets as (features, labels). `data` is the folder that holds them, as they are published.

Fashion-MNIST's pictures come from Debian's `dataset-fashion-mnist`. Banking77's sentences are embedded once, and kept
in the folder that DASKCOMPLEXITY_CACHE names.
"""

import gzip
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

CACHE = Path(os.environ.get("DASKCOMPLEXITY_CACHE", Path(tempfile.gettempdir()) / "daskcomplexity-benchmarks"))
PICTURES = Path("/usr/share/datasets/fashion-mnist")
KEEL = ("banana", "phoneme", "ring", "spambase", "twonorm", "satimage", "shuttle")
ENCODER = "Xenova/all-MiniLM-L6-v2"


def _last_is_label(frame):
    frame = frame.rename(columns=lambda position: f"c{position}")
    return frame.iloc[:, :-1], pd.factorize(frame.iloc[:, -1], sort=True)[0]


def keel(data, name):
    return _last_is_label(pd.read_csv(data / f"{name}.dat", comment="@", header=None, skipinitialspace=True))


def adult(data):
    return _last_is_label(pd.read_csv(data / "adult.data", header=None, skipinitialspace=True, na_values="?"))


def mammography(data):
    return _last_is_label(pd.read_csv(data / "mammography.csv", header=None))


def flights(data):
    """Whether a flight arrived over 15 minutes late, from what is known before it leaves."""
    frame = pd.read_csv(data / "flights.csv.zip", parse_dates=["time_hour"]).dropna(subset="arr_delay")
    known = ["month", "day", "sched_dep_time", "sched_arr_time", "carrier", "flight", "tailnum", "origin", "dest"]
    return frame[[*known, "distance", "time_hour"]].reset_index(drop=True), (frame.arr_delay > 15).to_numpy(int)


def write_flights(data, path, share=1.0):
    """The flights that arrived, with the 15 columns known at take-off. `y` is being over 15 minutes late."""
    frame = pd.read_csv(data / "flights.csv.zip", parse_dates=["time_hour"]).dropna(subset="arr_delay")
    frame = frame.assign(y=frame.arr_delay > 15).drop(columns=["year", "arr_time", "arr_delay", "air_time"])
    frame.sample(frac=share, random_state=0).sort_index().to_parquet(path, index=False)
    return path


def fashion(data):
    """The 10,000 test pictures, with 784 grey levels each."""
    pixels = gzip.decompress((PICTURES / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((PICTURES / "t10k-labels-idx1-ubyte.gz").read_bytes())
    grey = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(float)
    return pd.DataFrame(grey).rename(columns="p{}".format), np.frombuffer(labels, np.uint8, offset=8).astype(int)


def fashion_disputed(data):
    """The test pictures whose label got under a tenth of the annotators' votes (Ishida et al., 2023)."""
    votes, labels = np.loadtxt(data / "fmh_counts.csv", delimiter=","), fashion(data)[1]
    return votes[np.arange(len(labels)), labels] < votes.sum(axis=1) / 10


def banking(data):
    """An Arrow table with one vector column, and the labels."""
    path = CACHE / "banking77.parquet"
    if not path.exists():
        frame = pd.read_csv(data / "banking77.csv")
        vectors = embed(frame.text.tolist())
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        CACHE.mkdir(parents=True, exist_ok=True)
        pq.write_table(
            pa.table({"text": frame.text.tolist(), "category": frame.category.tolist(), "vector": column}), path
        )
    table = pq.read_table(path)
    return table.select(["vector"]), pd.factorize(table["category"].to_pandas(), sort=True)[0]


def embed(texts):
    """(texts, 384) float32 of length 1: the mean of the encoder's outputs over each text's tokens."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    encoder = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"), options)
    tokens = [encoding.ids for encoding in tokenizer.compile().encode_batch(texts)]
    lengths, vectors = np.array(list(map(len, tokens))), np.empty((len(texts), 384), np.float32)
    # Texts of one length make a batch that needs no padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 64)):
            ids = np.array([tokens[row] for row in batch])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[batch] = encoder.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
