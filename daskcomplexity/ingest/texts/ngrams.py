"""Texts as counts of hashed n-grams: of words, and of letters. It needs no vocabulary, and knows no language.

Stored reductions and learners depend on these hashes.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from ...jit import jit
from ...storage.sparse import csr_of, stacked
from .. import values

MOST_CHARACTERS = 20_000
"""Of a longer text, only so many are read: half from its start, and half from its end."""
_HASH_BITS = 22
FIRST_OF_LETTERS, COLUMNS = 1 << _HASH_BITS, 2 << _HASH_BITS
"""Words and their pairs have the first half of the columns, and runs of letters the second."""
# Runs of letters make up for spelling and inflection. A long text has enough words without them.
_MOST_SPELLED = 256
_SHORTEST_RUN, _LONGEST_RUN = 3, 4
_RUNS = _LONGEST_RUN - _SHORTEST_RUN + 1
_CHARACTERS_AT_ONCE = 2**18

SPACE, LETTER, SIGN, UNSPACED, MARK = range(5)
"""What a character is to a word: a break, a part, one of its own (twice), or a part of whatever it follows."""
_UNSPACED = re.compile(f"[{values.IDEOGRAPHS}{values.UNSPACED_LETTERS}]")


def shortened(text: str) -> str:
    half = MOST_CHARACTERS // 2
    return text if len(text) <= MOST_CHARACTERS else f"{text[: half - 1]} {text[-half:]}"


def normalised(text: str) -> str:
    """Without the differences of case, width and composition."""
    return unicodedata.normalize("NFKC", shortened(text)).casefold()


@cache
def role_of(code: int) -> int:
    """In a script without spaces, such as Chinese or Thai, each letter counts as a word. So does a sign or an emoji."""
    category = unicodedata.category(chr(code))
    if category[0] == "M" or (category == "Cf" and code != 0x200B):
        return MARK
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return SPACE
    if category[0] not in "LN":
        return SIGN
    return UNSPACED if _UNSPACED.match(chr(code)) else LETTER


def expected_nonzeros(words: np.ndarray, characters: np.ndarray) -> np.ndarray:
    read = np.minimum(MOST_CHARACTERS / np.maximum(characters, 1), 1)
    return 2 * words * read + _RUNS * np.minimum(characters, _MOST_SPELLED)


def count_ngrams(texts: Sequence[str]) -> sparse.csr_array:
    """(texts, COLUMNS) float32, with sorted columns."""
    plain = [normalised(text) for text in texts]
    lengths = np.fromiter(map(len, plain), np.int64, len(plain))
    edges = [0, *np.flatnonzero(np.diff(np.cumsum(lengths) // _CHARACTERS_AT_ONCE)) + 1, len(plain)]
    return stacked([_counts(plain[start:stop], lengths[start:stop]) for start, stop in pairwise(edges)], COLUMNS)


def _counts(plain: list[str], lengths: np.ndarray) -> sparse.csr_array:
    codes = np.frombuffer("".join(plain).encode("utf-32-le"), np.uint32).astype(np.int64)
    present = np.flatnonzero(np.bincount(codes))
    roles = np.zeros(present.max(initial=0) + 1, np.uint8)
    roles[present] = [role_of(code) for code in present.tolist()]
    most = 3 * lengths + _RUNS * np.minimum(2 * lengths + 1, _MOST_SPELLED)
    columns, starts = np.empty(int(most.sum()), np.int64), np.zeros(len(plain) + 1, np.int64)
    _hash_ngrams(codes, roles[codes], np.append(0, np.cumsum(lengths)), columns, starts)
    # One sort of all n-grams, by text and then by hash, is several times as quick as a sort for each text.
    firsts = np.arange(len(plain) + 1) * COLUMNS
    keys, counts = np.unique(columns[: starts[-1]] + np.repeat(firsts[:-1], np.diff(starts)), return_counts=True)
    return csr_of(counts.astype(np.float32), keys & COLUMNS - 1, np.searchsorted(keys, firsts), COLUMNS)


@jit
def _hash_ngrams(
    codes: np.ndarray, roles: np.ndarray, edges: np.ndarray, columns: np.ndarray, starts: np.ndarray
) -> None:
    """Text t is codes[edges[t]:edges[t + 1]]. Its n-grams' hashes go to columns[starts[t]:starts[t + 1]]."""

    def mixed(state: int, value: int) -> int:
        state = (state ^ value) * 0x2545F4914F6CDD1D
        return state ^ (state >> 32 & 0xFFFFFFFF)

    def column(state: int) -> int:
        return mixed(state, 1) & FIRST_OF_LETTERS - 1

    # The text's first words, with one space around each.
    spelled, filled = np.full(_MOST_SPELLED, 32), 0
    for text in range(len(edges) - 1):
        at, stop, length = edges[text], edges[text + 1], 1
        last_word, last_pair, unspaced = 0, 0, 0
        while at < stop:
            if roles[at] == SPACE:
                at += 1
                continue
            end = at + 1
            while end < stop and (roles[end] == MARK or roles[end] == roles[at] == LETTER):
                end += 1
            word, unspaced = 1, unspaced + 1 if roles[at] == UNSPACED else 0
            for place in range(at, end + 1):
                code = codes[place] if place < end else 32
                word = mixed(word, code)
                if length < _MOST_SPELLED and not unspaced:
                    spelled[length] = code
                    length += 1
            pair = mixed(mixed(last_word, 2), word)
            columns[filled] = column(word)
            filled += 1
            if last_word:
                columns[filled] = column(pair)
                filled += 1
            if unspaced >= 3:
                columns[filled] = column(mixed(mixed(last_pair, 2), word))
                filled += 1
            last_word, last_pair, at = word, pair, end
        for first in range(length - _SHORTEST_RUN + 1):
            run = 3
            for place in range(first, min(first + _LONGEST_RUN, length)):
                run = mixed(run, spelled[place])
                if place - first + 1 >= _SHORTEST_RUN:
                    columns[filled] = column(run) + FIRST_OF_LETTERS
                    filled += 1
        starts[text + 1] = filled
