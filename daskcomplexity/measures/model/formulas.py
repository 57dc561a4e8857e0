"""Each row's scores from its out-of-fold probabilities. π holds the classes' shares in the learner's table."""

import numpy as np

from ...learning.predictions import Probabilities

# A suspect's label is at most this likely, as a part of its class's share.
SUSPECT_LIFT = 0.5


def row_scores(
    found: Probabilities, labels: np.ndarray, shares: np.ndarray, beats_chance: bool
) -> dict[str, np.ndarray]:
    """The measure's arrays, each (rows,). Where the learners do no better than chance, they accuse no label."""
    label_p, suggested = found.label_p.astype(np.float64), found.classes[:, 0]
    label_share = np.append(shares, np.nan)[np.minimum(labels, len(shares))]
    # How often a label is given by mistake: 1/K if mistakes are even, and π if they follow the shares.
    mistake_share = np.sqrt(label_share / len(shares))
    return {
        "suggested": suggested,
        "confidence": found.p[:, 0].astype(np.float64),
        "suspicion": mistake_share / (mistake_share + label_p),
        "ambiguity": np.clip((1 - found.purity.astype(np.float64)) / (1 - (shares**2).sum()), 0, 1),
        "suspect": (suggested != labels) & (label_p < SUSPECT_LIFT * label_share) & beats_chance,
    }
