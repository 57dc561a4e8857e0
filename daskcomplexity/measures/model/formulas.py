"""Each row's scores from its out-of-fold probabilities. π holds the shares of the K classes that the model knows."""

import numpy as np
from scipy.special import betaln, logsumexp, xlog1py, xlogy

from ...learning.predictions import Probabilities
from .copies import Copies
from .histograms import bins_of
from .label_noise import LabelNoise

SUSPECT_CHANCE = 0.5
# An unlikely label has less than this part of its class's share. With few classes the limit is lower in proportion,
# since overlap alone would give many such rows.
_UNLIKELY_PART, _MANY_CLASSES = 0.5, 10
# The ranking allows for this rate of further mistakes on doubtful rows, which is where people's mistakes fall.
_DOUBTFUL_RATE = 0.02
# The ranking is sensitive to luck in the rates, so it moves each towards that of even mistakes by up to this factor.
_RATE_LUCK = 1.5
# A probability is moved towards what its bin's rows show, and itself counts as this many rows that have the label.
_PRIOR_HITS = 20
# Copies that disagree show that mistakes happen, so their rate is at least this part of the label's share.
_LEAST_RATE_PART = 0.004
# The model's doubt never rules the class of the copies' majority out.
_LEAST_PRIOR = 0.05


def plain_scores(
    probabilities: Probabilities, labels: np.ndarray, shares: np.ndarray, beats_chance: bool
) -> dict[str, np.ndarray]:
    """The measure's arrays, each (rows,), where there is no estimate of the label noise."""
    label_p, suggested = probabilities.label_p.astype(np.float64), probabilities.classes[:, 0]
    label_share = np.append(shares, np.nan)[np.minimum(labels, len(shares))]
    mistake_share = _usual_mistake_share(label_share, len(shares))
    return {
        "suggested": suggested.copy(),
        "confidence": probabilities.p[:, 0].astype(np.float64),
        "suspicion": mistake_share / (mistake_share + label_p),
        "chance_wrong": np.full(len(labels), np.nan),
        "ambiguity": np.clip((1 - probabilities.purity.astype(np.float64)) / (1 - (shares**2).sum()), 0, 1),
        "suspect": (suggested != labels) & (label_p < _UNLIKELY_PART * label_share) & beats_chance,
    }


def row_scores(
    probabilities: Probabilities, labels: np.ndarray, shares: np.ndarray, noise: LabelNoise, copies: Copies
) -> dict[str, np.ndarray]:
    """The measure's arrays, by Bayes' rule. Rows without a known label, and empty rows, are not judged."""
    scores = plain_scores(probabilities, labels, shares, beats_chance=False)
    scores["suspicion"][copies.empty] = np.nan
    judged = np.flatnonzero(~np.isnan(scores["suspicion"]))
    judged_copies = Copies(*(values[judged] for values in copies))
    for name, values in _judge(probabilities.take(judged), labels[judged], shares, noise, judged_copies).items():
        scores[name][judged] = values
    return scores


def _usual_mistake_share(label_share: np.ndarray, classes: int) -> np.ndarray:
    """How often a mistake gets this label: between 1 / K, if mistakes are even, and π, if they follow the shares."""
    return np.sqrt(label_share / classes)


def _judge(
    probabilities: Probabilities, labels: np.ndarray, shares: np.ndarray, noise: LabelNoise, copies: Copies
) -> dict[str, np.ndarray]:
    classes, label_p = len(shares), probabilities.label_p.astype(np.float64)
    is_rival = (probabilities.classes >= 0) & (probabilities.classes != labels[:, None])
    rival = probabilities.classes[np.arange(len(labels)), is_rival.argmax(axis=1)]
    # How often a row like this gets its label if it is of another class, and if it is of that class.
    if_wrong, if_right = _rate_into_label(probabilities, labels, is_rival, noise), 1 - noise.rate[labels]
    expected = _calibrated(probabilities, labels, if_wrong, noise)
    # expected = prior × if_right + (1 − prior) × if_wrong, where prior is the probability of the label's true class.
    prior = np.clip((expected - if_wrong) / np.maximum(if_right - if_wrong, 1e-3), 0, 1)
    chance = _posterior_wrong(prior, if_wrong, if_right)

    if (split := copies.disagree).any():
        split_copies = Copies(*(values[split] for values in copies))
        outvoted = split_copies.majority_rows > split_copies.agreeing
        majority = np.where(outvoted & (split_copies.majority < classes), split_copies.majority, rival[split])
        rate = noise.rate[majority] * noise.destinations.between(majority, labels[split])
        rate = np.maximum(rate, _LEAST_RATE_PART * shares[labels[split]])
        chance[split], label_p[split] = _among_copies(split_copies, prior[split], rate, if_right[split])
        rival[split] = majority

    wrong, suggested = chance > SUSPECT_CHANCE, probabilities.classes[:, 0]
    unlikely_below = _UNLIKELY_PART * min(classes / _MANY_CLASSES, 1) * shares[labels]
    unlikely = noise.set_aside[suggested] & (suggested != labels) & (label_p < unlikely_below)
    # A wrong label is never its own suggestion, and outvoted copies take their majority's label.
    overruled = wrong & (suggested != rival)
    usual = _usual_mistake_share(shares[labels], classes)
    ranked = _for_ranking(noise)
    into_label = _rate_into_label(probabilities, labels, is_rival, ranked)
    into_label = np.clip(ranked.share / (classes - 1), into_label / _RATE_LUCK, into_label * _RATE_LUCK)
    mistake_share = (into_label * (1 - 1 / classes) + _DOUBTFUL_RATE * usual) / (ranked.share + _DOUBTFUL_RATE)
    return {
        "suggested": np.where(overruled, rival, suggested),
        "confidence": np.where(overruled, chance, probabilities.p[:, 0]),
        "suspicion": mistake_share / (mistake_share + label_p),
        "chance_wrong": np.where(wrong, chance, np.nan) if noise.set_aside.all() else chance,
        "suspect": wrong | unlikely,
    }


def _for_ranking(noise: LabelNoise) -> LabelNoise:
    """A class that is set aside may have mistakes too. With a rate of 0, a review would never come to them."""
    if noise.set_aside.all() or not noise.set_aside.any():
        return noise
    bound = noise.top_rates[np.arange(len(noise.rate)) % len(noise.top_rates)]
    return noise._replace(rate=np.where(noise.set_aside, np.minimum(bound, noise.rate.max()), noise.rate))


def _rate_into_label(
    probabilities: Probabilities, labels: np.ndarray, is_rival: np.ndarray, noise: LabelNoise
) -> np.ndarray:
    """The rate at which each row's other likely classes are given its label, weighted by their probabilities."""
    total_rate, total_weight = np.zeros((2, len(labels)))
    for true, p, counts in zip(probabilities.classes.T, probabilities.p.T, is_rival.T):
        weight = np.where(counts, p.astype(np.float64) + 1e-30, 0)
        total_rate += weight * noise.rate[true] * noise.destinations.between(true, labels)
        total_weight += weight
    return total_rate / np.maximum(total_weight, 1e-300)


def _calibrated(probabilities: Probabilities, labels: np.ndarray, least: np.ndarray, noise: LabelNoise) -> np.ndarray:
    """How often rows with such a probability really have the label. Mistakes alone give it the `least` rate."""
    label_p = np.maximum(probabilities.label_p, np.maximum(least, 1e-9))
    is_label = probabilities.classes == labels[:, None]
    bins = bins_of(probabilities)[np.arange(len(labels)), is_label.argmax(axis=1)]
    hits, rows = noise.calibration[:, labels % noise.calibration.shape[1], bins]
    shrunken = (hits + _PRIOR_HITS) / (rows + _PRIOR_HITS / label_p)
    # A probability that is far too low must not outweigh what the rows show beyond luck.
    at_least = (hits - 1.5 * np.sqrt(hits)) / np.maximum(rows, 1)
    return np.where(is_label.any(axis=1), np.maximum(shrunken, at_least), label_p)


def _posterior_wrong(prior: np.ndarray, if_wrong: np.ndarray, if_right: np.ndarray) -> np.ndarray:
    wrong = (1 - prior) * if_wrong
    return wrong / np.maximum(wrong + prior * if_right, 1e-300)


def _among_copies(
    copies: Copies, prior: np.ndarray, if_wrong: np.ndarray, if_right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chance that a label is wrong and the probability of that label, given the labels of all of the row's copies.

    Half of the prior is that the copies are one thing, of the label's class or of another. The other half is that they
    are different things that the features cannot tell apart, with a beta-distributed share of the label.
    """
    agreeing, others = copies.agreeing, copies.rows - copies.agreeing
    prior = np.where(agreeing > others, np.maximum(prior, _LEAST_PRIOR), prior)
    prior = np.where(copies.majority_rows > agreeing, np.minimum(prior, 1 - _LEAST_PRIOR), prior).clip(1e-6, 1 - 1e-6)
    if_right = np.minimum(if_right, 1 - 1e-4)
    log_odds = np.array(
        [
            np.log1p(-prior) + xlogy(agreeing, if_wrong) + xlog1py(others, -if_wrong),
            np.log(prior) + xlogy(agreeing, if_right) + xlog1py(others, -if_right),
            betaln(prior + agreeing, 1 - prior + others) - betaln(prior, 1 - prior),
        ]
    )
    all_wrong, all_right, mixed = np.exp(log_odds - logsumexp(log_odds, axis=0))
    label_share = (prior + agreeing) / (copies.rows + 1)
    true_share = np.clip((label_share - if_wrong) / np.maximum(if_right - if_wrong, 1e-3), 0, 1)
    chance = all_wrong + mixed * _posterior_wrong(true_share, if_wrong, if_right)
    return np.minimum(chance, 1), all_wrong * if_wrong + all_right * if_right + mixed * label_share
