"""One pass over a stored table, for a description of bounded size: exact counts and ranges, and a seeded sample."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...engine.executor import Executor, groups
from ...learning.folds import fold_keys, read_groups
from ...storage import ranks
from ...storage.layout import CHUNK_BYTES
from ...storage.sparse import given_names, names_at, read_sparse, stacked
from ...storage.store import Store
from ...storage.table import Rows, Table, join_rows, load_levels, load_table, read_rows, stored_width
from ...storage.target import Target, load_target
from ...storage.texts import read_texts

_MOST_SAMPLED = 2**16
_MOST_COUNTS = 2**23  # Over all tasks, each of which returns a count for every level.
_PURPOSE = 96
CHARACTERS_KEPT = 400


class Tally(NamedTuple):
    """Of some of a table's rows, with or without a label."""

    missing: np.ndarray
    """(numeric columns + vector columns,) rows without a value."""
    low: np.ndarray
    """(numeric columns,) NaN where no row has a value."""
    high: np.ndarray
    level_rows: list[np.ndarray]
    """For each nominal column, the rows that have each code."""
    sample: Rows
    keys: np.ndarray
    """(sampled rows,) uint64 hashes, equal for the rows of a group, or without groups for copies."""
    values: np.ndarray
    """(sampled rows,) those of a quantity, and NaN for classes. For sets, (sampled rows, bytes) of their bits."""
    texts: np.ndarray
    """(sampled rows, text columns) objects: the start of each text, or ""."""
    text_lengths: np.ndarray
    nonzeros: list[sparse.csr_array]
    """The sampled rows of each of `Table.sparse_inputs`."""


@dataclass(frozen=True)
class Census:
    """All that drift is judged from. It can be taken of any store, whatever its format and its measures."""

    table: Table
    target: Target
    levels: list[np.ndarray]
    tally: Tally
    given_names: Sequence[np.ndarray | None] = ()
    """For each of `Table.sparse_inputs`, those of its columns."""

    @cached_property
    def position(self) -> dict[str, int]:
        """Each column's place among the numeric, the nominal or the vector columns, whichever it is."""
        blocks = self.table.numeric, self.table.nominal, self.table.vectors
        return {column["name"]: place for block in blocks for place, column in enumerate(block)}

    @property
    def values(self) -> np.ndarray:
        return self.tally.values

    def numbers(self, name: str) -> np.ndarray:
        """(sampled rows,) float64."""
        return self.tally.sample.numeric[:, self.position[name]]

    def codes(self, name: str) -> np.ndarray:
        """(sampled rows,) int32."""
        return self.tally.sample.nominal[:, self.position[name]]

    def lone_levels(self, name: str) -> np.ndarray:
        """(codes,) bool: those that only one row or group has. They predict how many rows will have new levels."""
        lone = self.tally.level_rows[self.position[name]] == 1
        if self.table.group is not None:
            holders = pd.Series(self.tally.keys).groupby(self.codes(name)).nunique()
            lone[holders.index[holders == 1]] = True
        return lone

    def vectors(self, name: str) -> np.ndarray:
        """(sampled rows, coordinates) float32."""
        return self.tally.sample.vectors[:, self.table.vector_spans[self.position[name]]]

    def nonzeros(self, name: str) -> sparse.csr_array:
        return self.tally.nonzeros[self._sparse_position(name)]

    def position_names(self, name: str, positions: np.ndarray) -> list[str]:
        place = self._sparse_position(name)
        return names_at(self.table.sparse_inputs[place], self.given_names[place], positions)

    def _sparse_position(self, name: str) -> int:
        return [column["name"] for column in self.table.sparse_inputs].index(name)

    def texts(self, name: str) -> np.ndarray:
        return self.tally.texts[:, self._text_position(name)]

    def text_lengths(self, name: str) -> np.ndarray:
        """(sampled rows,) characters, and NaN for a missing text."""
        lengths = self.tally.text_lengths[:, self._text_position(name)]
        return np.where(lengths > 0, lengths, np.nan)

    def _text_position(self, name: str) -> int:
        return [column["name"] for column in self.table.texts].index(name)


def take_census(executor: Executor, store: Store, seed: int) -> Census:
    table = load_table(store)
    levels = sum(column["levels"] for column in table.nominal)
    parts = groups(len(table.chunks), _MOST_COUNTS // (levels + 1))
    tallies = executor.run("drift.census", [(_tally_chunks, store, chunks, seed) for chunks in parts])
    names = [given_names(store, column) for column in table.sparse_inputs]
    return Census(table, load_target(store), load_levels(store), merged(tallies), names)


def _tally_chunks(store: Store, chunks: range, seed: int) -> Tally:
    table = load_table(store)

    path = load_target(store).values or load_target(store).sets

    def tally(chunk: int) -> Tally:
        values = store.read(path, table.span(chunk)) if path else None
        texts = [read_texts(store, column, table.span(chunk)) for column in table.texts]
        matrices = [read_sparse(store, column, table.span(chunk)) for column in table.sparse_inputs]
        return tally_rows(table, read_rows(store, chunk), read_groups(store, chunk), seed, values, texts, matrices)

    return merged(map(tally, chunks))


def tally_rows(
    table: Table,
    rows: Rows,
    row_groups: np.ndarray | None,
    seed: int,
    values: np.ndarray | None = None,
    texts: Sequence[np.ndarray] = (),
    matrices: Sequence[sparse.csr_array] = (),
) -> Tally:
    width = stored_width(table.features, table.rows) if matrices else table.width
    rate = min(_MOST_SAMPLED, CHUNK_BYTES // (8 * width + 4 * CHARACTERS_KEPT * len(texts))) / table.rows
    chosen = ranks.rank(rows.row, seed, _PURPOSE) < rate
    sample = rows.take(chosen)
    empty_vectors = [np.isnan(rows.vectors[:, span]).all(axis=1).sum() for span in table.vector_spans]
    strings = np.array([column[chosen] for column in texts], object).reshape(len(texts), len(sample.row)).T
    return Tally(
        np.append(np.isnan(rows.numeric).sum(axis=0), empty_vectors).astype(np.int64),
        np.fmin.reduce(rows.numeric),
        np.fmax.reduce(rows.numeric),
        [np.bincount(codes, minlength=column["levels"] + 1) for column, codes in zip(table.nominal, rows.nominal.T)],
        sample,
        fold_keys(sample, None if row_groups is None else row_groups[chosen], seed, split_copies=False),
        np.full(len(sample.row), np.nan) if values is None else values[chosen],
        np.frompyfunc(lambda text: text[:CHARACTERS_KEPT], 1, 1)(strings),
        np.frompyfunc(len, 1, 1)(strings).astype(np.int64),
        [matrix[chosen] for matrix in matrices],
    )


def merged(tallies: Iterable[Tally]) -> Tally:
    return reduce(_merge, tallies)


def _merge(first: Tally, second: Tally) -> Tally:
    return Tally(
        first.missing + second.missing,
        np.fmin(first.low, second.low),
        np.fmax(first.high, second.high),
        list(map(np.add, first.level_rows, second.level_rows)),
        join_rows([first.sample, second.sample]),
        np.concatenate([first.keys, second.keys]),
        np.concatenate([first.values, second.values]),
        np.concatenate([first.texts, second.texts]),
        np.concatenate([first.text_lengths, second.text_lengths]),
        [stacked(list(pair), pair[0].shape[1]) for pair in zip(first.nonzeros, second.nonzeros)],
    )
