"""From the spellings in nominal columns to their levels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..engine.executor import Executor, groups
from ..engine.step import Task
from ..errors import Notice, quoted
from ..settings import Reading
from ..storage.store import Store
from . import spellings, values
from .conversion import LABEL
from .pieces import Pieces, Spans, read_spans, read_with_text

ClassRows = dict[str, Counter[int]]
"""For each spelling, its rows in each class."""


@dataclass
class Levels:
    """One nominal column's levels. They start as its spellings, some of which are then joined."""

    name: str
    rows: Mapping[str, int]
    """The number of rows with each spelling."""
    stored: Sequence[str] = ()
    renamed: dict[str, str] = field(default_factory=dict)
    """The level of each spelling that is not a level itself."""
    kept_apart: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """New levels follow the stored ones, so that a code means the same in scored rows as in the stored rows."""
        return [*self.stored, *sorted(set(self.rows).difference(self.stored, self.renamed))]

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.renamed:
            notes.append(f'In "{self.name}", spellings of one level are joined: {spellings.described(self.renamed)}.')
        if self.kept_apart:
            notes.append(f'In "{self.name}", {quoted(self.kept_apart)} stay apart, because their labels differ.')
        return notes

    def match_stored(self, stored: Sequence[str], keep_spellings: bool) -> None:
        self.stored = stored
        forms = spellings.forms_for(len(self.stored), keep_spellings)
        self.renamed = spellings.matched(self.rows, self.stored, forms)
        new = set(self.rows).difference(self.stored, self.renamed)
        self.renamed |= spellings.commonest(spellings.alike(new, forms[-1]), self.rows)

    def join(self, sets: list[list[str]], class_rows: ClassRows, table_rows: int) -> None:
        """Join each set of like spellings, unless their case carries meaning."""
        # Spellings that fill a column would leave a constant, and their case is all that it can tell.
        fills_column = sum(self.rows[spelling] for spelling in sets[0]) == table_rows
        joined = []
        for similar in sets:
            if not fills_column and not _labels_differ(similar, class_rows):
                joined.append(similar)
                continue
            parts = [
                part
                for same_case in spellings.alike(similar, spellings.tidied)
                for part in (spellings.alike(same_case, str) if _labels_differ(same_case, class_rows) else [same_case])
            ]
            joined += parts
            if _labels_differ(similar, class_rows):
                self.kept_apart += [part[0] for part in parts]
        self.renamed = spellings.commonest(joined, self.rows)


def join_spellings(
    executor: Executor,
    store: Store,
    step: str,
    columns: dict[str, Levels],
    pieces: Pieces,
    label_pieces: Pieces,
    class_of: Callable[[str], int],
    reading: Reading,
) -> list[Notice]:
    """Join like spellings in the columns that have few levels. Returns a warning for those in the other columns."""
    to_join, warnings = {}, []
    for key, column in columns.items():
        sets = spellings.alike(column.rows)
        several = [similar for similar in sets if len(similar) > 1]
        if several and len(sets) <= spellings.FEW_LEVELS:
            to_join[key] = several
        elif several:
            column.renamed = spellings.commonest(spellings.alike(column.rows, spellings.as_code), column.rows)
            warnings += _counted_apart(column, several)
    if not to_join:
        return warnings

    wanted = {key: [spelling for similar in sets for spelling in similar] for key, sets in to_join.items()}
    label_spans = [label_pieces.covering(slice(*ends)) for ends in zip(pieces.starts, pieces.starts[1:])]
    paired = list(zip(pieces.names, label_spans))
    jobs = [([paired[piece] for piece in group], wanted, class_of, reading) for group in groups(len(paired))]
    class_rows: dict[str, ClassRows] = {key: {spelling: Counter() for spelling in wanted[key]} for key in wanted}
    for counts in executor.step(store, step, _count_classes, jobs):
        for key, spelling, code, rows in counts:
            class_rows[key][spelling][code] += rows
    for key, sets in to_join.items():
        columns[key].join(sets, class_rows[key], pieces.rows)
    return warnings


def _counted_apart(column: Levels, sets: list[list[str]]) -> list[Notice]:
    remaining = [[spelling for spelling in similar if spelling not in column.renamed] for similar in sets]
    if not (apart := [spelling for similar in remaining if len(similar) > 1 for spelling in similar]):
        return []
    text = (
        f'The "{column.name}" values {quoted(apart)} differ only by case or spaces or a full stop. Among so many '
        "levels they may be different codes, so they are counted apart. Spell them alike if they are one."
    )
    return [Notice("similar_spellings", text)]


def _labels_differ(similar: Sequence[str], class_rows: ClassRows) -> bool:
    classes = sorted({code for spelling in similar for code in class_rows[spelling]})
    return spellings.labels_differ(np.array([[class_rows[spelling][code] for code in classes] for spelling in similar]))


def _count_classes(
    task: Task,
    pieces: list[tuple[str, Spans]],
    wanted: dict[str, list[str]],
    class_of: Callable[[str], int],
    reading: Reading,
) -> list[tuple[str, str, int, int]]:
    """(column, spelling, class, rows) for the `wanted` spellings."""
    totals: Counter[tuple[str, str, int]] = Counter()
    for piece, label_spans in pieces:
        batch = read_with_text(task.store, piece, list(wanted), reading)
        labels = pa.concat_arrays([_text(part[LABEL]) for part in read_spans(task.store, label_spans)])
        for key, similar in wanted.items():
            text = _text(batch[key])
            chosen = pc.is_in(text, pa.array(similar, pa.large_string()))
            pairs = pd.DataFrame({"level": text.filter(chosen).to_pandas(), "label": labels.filter(chosen).to_pandas()})
            for (spelling, label), rows in pairs.value_counts().items():
                totals[key, spelling, class_of(label)] += int(rows)
    return [(*cell, rows) for cell, rows in sorted(totals.items())]


def _text(column: pa.Array) -> pa.Array:
    return values.plain(column).cast(pa.large_string())
