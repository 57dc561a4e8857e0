"""TF-IDF of hashed n-grams, with the document frequencies of a sample."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...storage.sparse import csr_of, row_of_entries
from ..reduction import Reduction, fit_reduction
from . import ngrams

# A word has many runs of letters, which together would outweigh it.
_WEIGHT_OF_LETTERS = 0.75
_TEXTS_AT_ONCE = 4096


class Idf(NamedTuple):
    positions: np.ndarray
    """(n-grams,) ascending: those that the sample has."""
    weights: np.ndarray
    """(n-grams + 1,) float32: the weight of each, and last that of any other."""

    @classmethod
    def fit(cls, counts: sparse.csr_array) -> "Idf":
        positions, texts = np.unique(counts.indices, return_counts=True)
        return cls(positions, (1 + np.log((1 + counts.shape[0]) / (1 + np.append(texts, 0)))).astype(np.float32))

    def apply(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Rows of length 1, in float32. A row's bits do not depend on the other rows."""
        by_position = np.full(ngrams.COLUMNS, self.weights[-1])
        by_position[self.positions] = self.weights[:-1]
        by_position[ngrams.FIRST_OF_LETTERS :] *= _WEIGHT_OF_LETTERS
        values, rows = (1 + np.log(counts.data)) * by_position[counts.indices], row_of_entries(counts)
        values /= np.sqrt(np.bincount(rows, values**2)).astype(np.float32)[rows]
        return csr_of(values, counts.indices, counts.indptr, ngrams.COLUMNS)

    def of_texts(self, texts: Sequence[str]) -> sparse.csr_array:
        return self.apply(ngrams.count_ngrams(texts))


def fit_on_texts(sample: Iterable[str], seed: int) -> tuple[Idf, Reduction]:
    # A stock phrase counts once, so that it neither loses its words' weight nor takes a direction for itself.
    counts = ngrams.count_ngrams(list(dict.fromkeys(filter(None, sample))))
    idf = Idf.fit(counts)
    return idf, fit_reduction(idf.apply(counts), seed)


def reduced_together(texts: np.ndarray) -> np.ndarray:
    """(texts, coordinates) for a sample that fits in memory, with NaN for a missing text."""
    idf, reduction = fit_on_texts(texts[:: -(-len(texts) // _TEXTS_AT_ONCE)], 0)
    parts = np.split(texts, range(_TEXTS_AT_ONCE, len(texts), _TEXTS_AT_ONCE))
    reduced = np.concatenate([reduction.apply(idf.of_texts(part.tolist())) for part in parts])
    reduced[texts == ""] = np.nan
    return reduced
