"""What reviews mean for the label audit."""

import numpy as np

from ...learning.predictions import Probabilities
from ...storage.reviews import DROP, load_reviewed
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import NO_LABEL


def as_given(
    store: Store, chunk: int, probabilities: Probabilities, labels: np.ndarray
) -> tuple[Probabilities, np.ndarray]:
    """A chunk with its corrections undone, for the estimate of how often labels are wrong.

    That estimate rests on the plainest mistakes, which are the first that a review mends. Without them, the labels
    that nobody has checked would pass for clean.
    """
    row, given, answer = load_reviewed(store).within(load_table(store).span(chunk))
    is_corrected = (given != answer) & (given != NO_LABEL) & (answer != DROP)
    row, given = row[is_corrected], given[is_corrected]
    labels, label_p = labels.copy(), probabilities.label_p.copy()
    labels[row] = given
    label_p[row] = (probabilities.p[row] * (probabilities.classes[row] == given[:, None])).sum(axis=1)
    return probabilities._replace(label_p=label_p), labels


def settled(store: Store, chunk: int, scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A label that a review has confirmed or corrected is right, whatever the model makes of it."""
    row, _, answer = load_reviewed(store).within(load_table(store).span(chunk))
    for name in ("suspect", "suspicion", "chance_wrong"):
        scores[name][row[answer != DROP]] = 0
    return scores
