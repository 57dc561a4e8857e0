"""Compare a text column of two tables: by its words, by the texts' length, and then by all their n-grams at once."""

import numpy as np

from ...errors import quoted
from ...ingest.texts.phrases import distinct_leaders, phrase_matrix
from .census import CHARACTERS_KEPT
from .changes import Change, number, percent
from .evidence import Pair, Shares, marked
from .numbers import largest_difference, movement

_FEWEST_TEXTS, _WORDS_NAMED = 5, 4


def text_change(pair: Pair, name: str) -> Change | None:
    pair = pair.split(4)
    return _word_change(pair, name) or _length_change(pair, name) or _overall_change(pair, name)


def _word_change(pair: Pair, name: str) -> Change | None:
    before, after = pair.before.texts(name), pair.after.texts(name)
    matrix, phrases = phrase_matrix([*before, *after], _FEWEST_TEXTS)
    is_new, present = np.arange(matrix.shape[0]) >= len(before), np.concatenate([before, after]) != ""
    shares = Shares(*(count for side in (~is_new, is_new) for count in (side @ matrix, (side & present).sum())))
    pair = pair.split(len(phrases))
    scores = np.where(pair.differs(shares), shares.log_likelihood_ratio, 0)
    leaders = [
        k
        for k in distinct_leaders(matrix, phrases, scores, 2 * _WORDS_NAMED)
        if pair.holds_for_groups(*np.split(marked(matrix[:, [k]].toarray()[:, 0], present), [len(before)]))
    ]
    if not leaders:
        return None
    first, rose = leaders[0], shares.now > shares.was
    was, now = float(shares.was[first]), float(shares.now[first])
    are_cut = any((census.text_lengths(name) > CHARACTERS_KEPT).any() for census in (pair.before, pair.after))
    where = f"the first {CHARACTERS_KEPT} characters of " if are_cut else ""
    text = (
        f'The texts in column "{name}" use other words: "{phrases[first]}" is in {where}{percent(now)} of them, '
        f"against {percent(was)} before."
    )
    for title, is_commoner in (("Commoner", True), ("Rarer", False)):
        if others := [phrases[k] for k in leaders[1:] if rose[k] == is_commoner][:_WORDS_NAMED]:
            text += f" {title} now: {quoted(others)}."
    return Change(name, "words", text, {"word": phrases[first], "before": was, "after": now}, shares.effect[first])


def _length_change(pair: Pair, name: str) -> Change | None:
    lengths = [census.text_lengths(name) for census in (pair.before, pair.after)]
    if not (difference := largest_difference(pair, *lengths)):
        return None
    text = (
        f'The texts in column "{name}" have changed length: {percent(difference.now)} of them have up to '
        f"{number(difference.cut)} characters, against {percent(difference.was)} before."
    )
    return Change(name, "length", text, {"before": difference.was, "after": difference.now}, difference.effect)


def _overall_change(pair: Pair, name: str) -> Change | None:
    if not (moved := movement(pair, *pair.vectors(name))):
        return None
    text = (
        f'The texts in column "{name}" have changed, though no single word has by much: {percent(moved.now)} of them '
        f"are of a kind that made up {percent(moved.was)} before."
    )
    return Change(name, "texts", text, {"before": moved.was, "after": moved.now}, moved.effect)
