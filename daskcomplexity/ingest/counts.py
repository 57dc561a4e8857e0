"""Count the spellings in columns of text, over all pieces."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from .. import limits
from ..engine.executor import Executor, groups
from ..engine.step import Task
from ..errors import InputError, counted
from ..settings import Reading
from ..storage.store import Store
from . import kinds, values
from .conversion import LABEL
from .labels import not_classes
from .pieces import Pieces, read_with_text

Counts = dict[str, Counter[str]]
"""For each of a piece's columns, the rows that have each spelling."""
_CHARACTERS_IN_OUTCOME = 2**13


class _Counted(NamedTuple):
    name: str
    hint: str
    only_words: bool


def count_spellings(
    executor: Executor,
    store: Store,
    step: str,
    pieces: Pieces,
    names: dict[str, str],
    reading: Reading,
    numeric: Collection[str] = (),
) -> Counts:
    """`names` gives the user's name for each column to count. In the `numeric` ones, only words are counted."""
    if not names:
        return {}
    columns = {
        key: _Counted(name, kinds.level_hint(pieces.profiles[key]), key in numeric) for key, name in names.items()
    }
    jobs = [([pieces.names[piece] for piece in group], columns, reading) for group in groups(len(pieces.names))]
    totals: Counts = {key: Counter() for key in names}
    for number, outcome in enumerate(executor.step(store, step, _count, jobs)):
        for key, counts in (outcome or store.work.read_json(f"{step}/{number}")).items():
            totals[key].update(counts)
        _check_limits(totals, columns)
    return totals


def _count(task: Task, pieces: list[str], columns: dict[str, _Counted], reading: Reading) -> dict[str, dict[str, int]]:
    """Returns the counts if they are few, which spares the client a request. Otherwise it writes them."""
    totals: Counts = {key: Counter() for key in columns}
    as_text = [key for key, column in columns.items() if not column.only_words]
    for piece in pieces:
        batch = read_with_text(task.store, piece, as_text, reading)
        for key, column in columns.items():
            text = batch[key]
            if pa.types.is_floating(text.type) or text.null_count == len(text):
                continue
            counts = pc.value_counts((values.words(text) if column.only_words else text).drop_null())
            totals[key].update(dict(zip(counts.field(0).to_pylist(), counts.field(1).to_pylist())))
        _check_limits(totals, columns)
    if sum(len(spelling) + 8 for counts in totals.values() for spelling in counts) <= _CHARACTERS_IN_OUTCOME:
        return {key: dict(counts) for key, counts in totals.items()}
    task.store.work.write_json(task.name, totals)
    return {}


def _check_limits(totals: Counts, columns: dict[str, _Counted]) -> None:
    if LABEL in totals and len(totals[LABEL]) > limits.CLASSES:
        raise not_classes(columns[LABEL].name, f"has more distinct values than the limit of {limits.CLASSES:,} classes")
    if sum(map(len, totals.values())) > limits.LEVELS:
        largest = columns[max(totals, key=lambda key: len(totals[key]))]
        raise InputError(
            f'The nominal columns have over {counted(limits.LEVELS, "level")}, most of them in "{largest.name}". '
            + largest.hint
        )
