"""A table whose true sets of labels are known."""

import numpy as np
import pandas as pd

GENRES = np.array(["Action", "Comedy", "Drama", "Sci Fi"])


def films(rows, seed=0, flipped=0.0):
    """The features, the given members, and those that were flipped. Each genre follows one column."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 4))
    members = X + 0.1 * rng.standard_normal(X.shape) > [0.3, 0.5, 0, 0.9]
    wrong = rng.random(members.shape) < flipped
    frame = pd.DataFrame(X, columns=["stunts", "jokes", "tears", "robots"]).round(4)
    return frame.assign(studio=rng.choice(["north", "south"], rows)), members ^ wrong, wrong


def as_lists(members):
    return [GENRES[row].tolist() for row in members]


def as_members(lists):
    return np.array([[genre in list(labels) for genre in GENRES] for labels in lists]).reshape(-1, len(GENRES))
