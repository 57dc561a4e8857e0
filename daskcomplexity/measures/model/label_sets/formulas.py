"""Each row's scores from its probabilities. See docs/method/label-sets.md."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ....storage.target import NO_LABEL
from ..histograms import bin_of_log_odds
from .companions import log_odds_of
from .noise import SetNoise

_MOST_CHANGES = 8
# Two labels that were swapped vouch for each other, so the columns alone keep this much of a say in the ranking.
_COLUMNS_ALONE = 0.25
# Without an estimate, the ranking takes this share of the labels to be drawn at random.
_ASSUMED_RATE = 0.05


class Doubts(NamedTuple):
    """What speaks against some rows' sets."""

    suspicion: np.ndarray
    chance_wrong: np.ndarray
    suspect: np.ndarray
    doubted: np.ndarray
    """(rows,) the position of the most doubtful label."""
    changes: np.ndarray
    """(rows, labels) bool: the labels to add or to remove."""


def row_scores(
    p: np.ndarray,
    members: np.ndarray,
    labelled: np.ndarray,
    judged: np.ndarray,
    is_reviewed: np.ndarray,
    shares: np.ndarray,
    noise: SetNoise | None,
) -> dict[str, np.ndarray]:
    """The measure's arrays, with sets as booleans. `members` may have further labels, which the model does not know.

    `shares` are the labels' among the rows that the model learned from. A reviewed set is right, whatever it says.
    """
    known, doubtful = members[:, : len(shares)], judged & ~is_reviewed
    given = p[doubtful], known[doubtful], shares
    found = _doubts_without_noise(*given) if noise is None else _doubts(*given, noise)
    scores = {name: np.where(judged, 0, np.nan) for name in ("suspicion", "chance_wrong")}
    scores |= {"suspect": np.zeros(len(p), bool), "doubted": np.full(len(p), NO_LABEL, np.int32)}
    for name, values in scores.items():
        values[doubtful] = getattr(found, name)
    changes, predicted = np.zeros((2, *members.shape), bool)
    changes[doubtful, : len(shares)], predicted[:, : len(shares)] = found.changes, p > 0.5
    p = p.astype(np.float64)
    return scores | {
        "suggested": np.where(labelled[:, None], members ^ changes, predicted),
        "to_add": changes & ~members,
        "to_remove": changes & members,
        "confidence": np.maximum(p, 1 - p).prod(axis=1),
        "ambiguity": np.minimum((p * (1 - p)).sum(axis=1) / max(shares @ (1 - shares), 1e-12), 1),
    }


def _doubts_without_noise(p: np.ndarray, members: np.ndarray, shares: np.ndarray) -> Doubts:
    """Where nothing is known of how often labels are wrong. The rows are still ranked."""
    odds = _ASSUMED_RATE * np.where(members, shares, 1 - shares) * _odds_against(log_odds_of(p), members)
    unknown, nothing = np.full(len(p), np.nan), np.zeros_like(members)
    return Doubts(_suspicion(odds), unknown, nothing[:, 0], odds.argmax(axis=1), nothing)


def _doubts(p: np.ndarray, members: np.ndarray, shares: np.ndarray, noise: SetNoise) -> Doubts:
    log_odds, odds, chances, suspect = _weighed(p, members, noise)
    rows, is_suspect = np.arange(len(p)), np.count_nonzero(suspect, axis=1) > 0
    doubted = np.where(is_suspect, (odds * suspect).argmax(axis=1), odds.argmax(axis=1))
    # A row that is no suspect names its most doubtful label only if the model disagrees with it.
    sides = np.where(members[rows, doubted], 1, -1)
    disagrees = sides * log_odds[rows, doubted] < np.minimum(sides * log_odds_of(shares)[doubted], 0)
    changes = np.zeros_like(members)
    changes[rows, doubted] = is_suspect | disagrees & noise.checked[doubted]

    # Of two labels that contradict each other only one need go, so each further change is judged after those before.
    open_rows = np.flatnonzero(suspect.sum(axis=1) > 1)
    for _ in range(_MOST_CHANGES - 1):
        _, later_odds, _, still = _weighed(p[open_rows], members[open_rows] ^ changes[open_rows], noise)
        still &= suspect[open_rows] & ~changes[open_rows]
        open_rows, chosen = open_rows[still.any(axis=1)], (later_odds * still).argmax(axis=1)[still.any(axis=1)]
        changes[open_rows, chosen] = True

    chance_wrong = 1 - (1 - np.nan_to_num(chances)).prod(axis=1)
    if noise.by_label.set_aside.all():
        chance_wrong[np.isnan(chances).all(axis=1)] = np.nan
    return Doubts(_suspicion(odds), chance_wrong, is_suspect, doubted, changes)


def _weighed(p: np.ndarray, members: np.ndarray, noise: SetNoise) -> tuple[np.ndarray, ...]:
    """For each row and label: the log odds, the ranking odds that it is wrong, that chance, and if it is suspect."""
    log_odds, labels, given = noise.companions.log_odds(p, members), np.arange(p.shape[1]), members.view(np.uint8)
    against = _odds_against(log_odds, members) + _COLUMNS_ALONE * _odds_against(log_odds_of(p), members)
    cells = labels, given, bin_of_log_odds(log_odds)
    odds = noise.given_by_mistake[labels, given] * against / (1 + _COLUMNS_ALONE)
    return log_odds, odds, noise.chance[cells].astype(np.float64), noise.suspect[cells]


def _odds_against(log_odds: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.exp(np.where(members, -log_odds, log_odds).clip(-30, 30))


def _suspicion(odds: np.ndarray) -> np.ndarray:
    return expit(np.log(odds.sum(axis=1) + 1e-300))
