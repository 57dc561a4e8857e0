"""The words and short phrases of texts, spelled out, for answers that name them."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from scipy import sparse

from ...storage.sparse import csr_of
from . import ngrams

# In a script without spaces, nothing shows where a word ends, so every run of up to so many letters is a phrase.
_LONGEST_RUN = 6
_WORD = re.compile(r"(?P<spaced>L[LM]*(?:'L[LM]*)*|EM*)|UM*")
_SAME_TEXTS = 0.7
_CODES = {ngrams.SPACE: " ", ngrams.LETTER: "L", ngrams.UNSPACED: "U", ngrams.MARK: "M"}


class _Roles(dict[int, str]):
    """For `str.translate`: each character's role as a letter. An emoji is a word, and most signs end a phrase."""

    def __missing__(self, code: int) -> str:
        sign = "'" if chr(code) in "'-" else "E" if unicodedata.category(chr(code)) in ("So", "Sc") else "."
        return self.setdefault(code, _CODES.get(ngrams.role_of(code), sign))


_ROLES = _Roles()


def phrases_of(text: str) -> set[str]:
    """Its words and pairs of words, in lower case."""
    text = " ".join(unicodedata.normalize("NFC", ngrams.shortened(text)).lower().replace("’", "'").split())
    roles, phrases = text.translate(_ROLES), set()
    starts: list[int] = []
    last_end, was_spaced = 0, True
    for word in _WORD.finditer(roles):
        (start, end), is_spaced = word.span(), bool(word.lastgroup)
        follows = is_spaced == was_spaced and roles[last_end:start] == (" " if is_spaced else "")
        starts = [*starts[-1 if is_spaced else 1 - _LONGEST_RUN :], start] if follows else [start]
        phrases.update([text[first:end] for first in starts])
        last_end, was_spaced = end, is_spaced
    return phrases


def phrase_matrix(texts: Iterable[str], fewest_texts: int) -> tuple[sparse.csc_array, list[str]]:
    """(texts, phrases) with 1 where a text has a phrase, and the phrases in order. Rare ones are left out."""
    numbers: dict[str, int] = {}
    rows = [np.array([numbers.setdefault(phrase, len(numbers)) for phrase in phrases_of(text)], int) for text in texts]
    indices, indptr = np.concatenate([np.empty(0, int), *rows]), np.cumsum([0, *map(len, rows)])
    holders = np.bincount(indices, minlength=len(numbers))
    common = sorted(phrase for phrase, number in numbers.items() if holders[number] >= fewest_texts)
    matrix = csr_of(np.ones(len(indices), np.float32), indices, indptr, len(numbers))
    return matrix[:, np.array([numbers[phrase] for phrase in common], int)].tocsc(), common


def distinct_leaders(matrix: sparse.csc_array, phrases: list[str], scores: np.ndarray, count: int) -> list[int]:
    """The phrases with the highest positive scores, without those that say again what an earlier one does.

    That is one which overlaps an earlier one in most of its texts, or has the same texts. Longer ones win a near tie.
    """
    candidates = np.flatnonzero(scores > 0)
    lengths = np.array([len(phrases[k]) for k in candidates], int).clip(max=20)
    chosen: dict[int, set[int]] = {}

    def repeats(phrase: int, texts: set[int], earlier: int) -> bool:
        shared = len(texts & chosen[earlier])
        overlaps = _overlap(phrases[phrase], phrases[earlier])
        return shared >= _SAME_TEXTS * (len(texts) if overlaps else len(texts) + len(chosen[earlier]) - shared)

    for k in candidates[np.argsort(-scores[candidates] * (1 + lengths / 100), kind="stable")[: 20 * count]].tolist():
        texts = set(matrix.indices[matrix.indptr[k] : matrix.indptr[k + 1]].tolist())
        if len(chosen) < count and not any(repeats(k, texts, earlier) for earlier in chosen):
            chosen[k] = texts
    return list(chosen)


def _overlap(first: str, second: str) -> bool:
    """Whether one holds the other, or they share a word. Without spaces, two letters in a row count as one."""

    def words(phrase: str) -> set[str]:
        return set(map("".join, pairwise(phrase))) if "U" in phrase.translate(_ROLES) else set(phrase.split())

    return first in second or second in first or bool(words(first) & words(second))
