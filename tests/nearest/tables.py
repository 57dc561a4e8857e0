"""Tables with what makes a search go wrong: ties, copies, missing values and a large offset."""

import numpy as np
import pandas as pd

COLUMNS = {
    "plain": ["far", "grade", "size", "fixed"],
    "nominal": ["colour", "shape"],
    "vector": ["vector"],
    "mixed": ["grade", "colour", "vector", "size"],
}


def awkward(rows, kind, seed=0):
    """A frame of features, and a list of labels with None for a missing one."""
    rng = np.random.default_rng(seed)
    vectors = list(rng.integers(-2, 3, (rows, 6)).astype(np.float32))
    frame = pd.DataFrame(
        {
            "far": 1e6 + rng.integers(0, 8, rows) / 4,
            "grade": rng.integers(-2, 3, rows) * rng.choice([1.0, -1.0], rows),
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 6, rows)),
            "fixed": 7.0,
            "colour": rng.choice(np.array(["red", "green", "blue", None]), rows),
            "shape": rng.integers(0, 30, rows).astype(str).astype(object) + "-sided",
            "vector": [None if row % 97 == 5 else own * (row % 89 != 7) for row, own in enumerate(vectors)],
        }
    )
    source = np.where(rng.random(rows) < 0.25, rng.integers(0, rows, rows), np.arange(rows))
    source[rng.random(rows) < 0.1] = 1
    labels = rng.choice(np.array(["a", "b", "c", None]), rows, p=[0.6, 0.25, 0.1, 0.05])
    return frame.iloc[source][COLUMNS[kind]].reset_index(drop=True), labels.tolist()


def clustered(rows):
    """A vector column of 32 numbers in overlapping clusters, and labels that follow them. Fewer rows are a prefix."""
    centres = np.random.default_rng(0).standard_normal((20, 32))
    cluster = np.random.default_rng(1).integers(0, 20, rows)
    vectors = centres[cluster] + 0.9 * np.random.default_rng(2).standard_normal((rows, 32))
    return pd.DataFrame({"vector": list(vectors.astype(np.float32))}), (cluster % 3).tolist()
