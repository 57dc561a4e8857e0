"""A sample of a column's distinct values, from one pass, which tells keys, categories and text apart."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor, groups
from ..engine.step import Task
from ..settings import Reading
from ..storage.store import Store
from . import exact, values
from .pieces import Pieces, read_as_given, read_with_text

WORDS_OF_FREE_TEXT = 3
_SIZE, _LETTERS_READ = 4096, 200
_CHINESE_OR_JAPANESE, _SOUTHEAST_ASIAN = (
    re.compile(f"[{values.IDEOGRAPHS}]"),
    re.compile(f"[{values.UNSPACED_LETTERS}]"),
)
_NO_LETTER = re.compile(r"[\s\d!-@\[-`{-~]")


class Sketch(NamedTuple):
    """The values with the smallest hashes, in order: a sample that holds all of a value's rows."""

    hash: np.ndarray
    rows: np.ndarray
    words: np.ndarray
    """0 for the missing value."""
    characters: np.ndarray
    letter_share: np.ndarray
    """Of the characters that are no spaces."""

    @property
    def is_complete(self) -> bool:
        return len(self.hash) < _SIZE

    @property
    def distinct(self) -> float:
        """In the whole column, within 2%. The k-th smallest of n uniform hashes lies near k / n of their range."""
        return len(self.hash) if self.is_complete else _SIZE * 2.0**64 / float(self.hash[-1])


def word_count(text: str) -> float:
    # Chinese and Japanese words are about two characters long, and those of Thai and its neighbours about four.
    return len(text.split()) + len(_CHINESE_OR_JAPANESE.findall(text)) / 2 + len(_SOUTHEAST_ASIAN.findall(text)) / 4


def sketch_columns(
    executor: Executor, store: Store, step: str, pieces: Pieces, keys: list[str], as_text: list[str], reading: Reading
) -> dict[str, Sketch]:
    """The columns that are not read `as_text` must hold whole numbers."""
    jobs = [([pieces.names[piece] for piece in group], keys, as_text, reading) for group in groups(len(pieces.names))]
    executor.step(store, step, _sketch_pieces, jobs)
    sketches: dict[str, Sketch] = {}
    for arrays in store.work.read_step(step, len(jobs)):
        for key in keys:
            part = Sketch(*(arrays[f"{key} {field}"] for field in Sketch._fields))
            sketches[key] = _merged(sketches[key], part) if key in sketches else part
    return sketches


def _sketch_pieces(task: Task, pieces: Sequence[str], keys: list[str], as_text: list[str], reading: Reading) -> None:
    sketches: dict[str, Sketch] = {}
    for piece in pieces:
        batch = read_with_text(task.store, piece, as_text, reading)
        given = read_as_given(task.store, piece, batch, [key for key in keys if key not in as_text])
        for key in keys:
            if key in as_text:
                counts = pc.value_counts(values.plain(batch[key]).cast(pa.large_string()).fill_null(""))
                part = _sketch(counts.field(0).to_numpy(zero_copy_only=False), counts.field(1).to_numpy())
            else:
                whole = exact.integers(given.get(key, batch[key]), batch[key].to_numpy())
                assert whole is not None
                part = _sketch(*np.unique(whole, return_counts=True))
            sketches[key] = _merged(sketches[key], part) if key in sketches else part
    arrays = {f"{key} {field}": array for key, sketch in sketches.items() for field, array in sketch._asdict().items()}
    task.store.work.write_arrays(task.name, arrays)


def _sketch(distinct: np.ndarray, rows: np.ndarray) -> Sketch:
    hashes = pd.util.hash_array(distinct, categorize=False)
    smallest = np.argsort(hashes)[:_SIZE]
    texts = list(map(str, distinct[smallest]))
    features = (np.array(list(map(function, texts))) for function in (word_count, len, _letter_share))
    return Sketch(hashes[smallest], rows[smallest], *features)


def _letter_share(text: str) -> float:
    visible = "".join(text[:_LETTERS_READ].split())
    return len(_NO_LETTER.sub("", visible)) / max(len(visible), 1)


def _merged(first: Sketch, second: Sketch) -> Sketch:
    both = Sketch(*map(np.concatenate, zip(first, second)))
    _, places, inverse = np.unique(both.hash, return_index=True, return_inverse=True)
    merged = Sketch(*(array[places] for array in both))._replace(rows=np.bincount(inverse, both.rows))
    return Sketch(*(array[:_SIZE] for array in merged))
