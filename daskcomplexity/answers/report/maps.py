"""Two coordinates for each sampled row, to draw it at."""

from typing import Any

import numpy as np

from ...spaces.loading import load_space
from ...storage.table import Rows
from ...storage.view import StoredRun
from ..sampling import Sample

_LEARNED_PLACES = "spaces/probe/coordinates"
_LEVELS_DRAWN = 8


def map_arrays(stored: StoredRun) -> list[str]:
    """The stored arrays that the sample must hold."""
    return [_LEARNED_PLACES] if stored.space == "learned" else []


def map_points(stored: StoredRun, sample: Sample, most: int) -> tuple[np.ndarray, list[str]]:
    """(rows, 2) for the sample's first rows, and the names of the axes: in the probe space, where there is one."""
    rows = sample.rows.take(slice(most))
    if stored.space == "learned":
        points, title = _principal(sample.scores[_LEARNED_PLACES][:most]), "Learned axis"
    elif stored.space is None:
        points, title = _principal(_plain_numbers(stored, rows)), "Principal axis"
    else:
        space: Any = load_space(stored.store, "probe")
        points = space.encoding.one_hot(rows.numbers, rows.nominal)
        if stored.space == "pca" and space.components.size:
            points, title = points @ space.components - space.offset, "Probe-space axis"
        else:
            points, title = _principal(points), "Principal axis"
    if points.shape[1] == 1:
        return np.column_stack([points, np.random.default_rng(0).random(len(points))]), [f"{title} 1", "Random spread"]
    return points[:, :2], [f"{title} 1", f"{title} 2"]


def _plain_numbers(stored: StoredRun, rows: Rows) -> np.ndarray:
    """Standardised numbers, vectors as they are, and each nominal column's commonest levels."""
    numbers = np.ma.masked_invalid(rows.numbers.clip(-1e150, 1e150))
    scale = np.ones(numbers.shape[1])
    scale[: len(stored.table.numeric)] = numbers[:, : len(stored.table.numeric)].std(axis=0).filled(0)
    centred = (numbers - numbers.mean(axis=0)).filled(0) / np.where(scale > 0, scale, 1)
    levels = [codes == code for codes in rows.nominal.T for code in np.argsort(-np.bincount(codes))[:_LEVELS_DRAWN]]
    return np.column_stack([centred, *levels])


def _principal(points: np.ndarray) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    left, sizes, _ = randomized_svd(points - points.mean(axis=0), 2, random_state=0)
    return left * sizes
