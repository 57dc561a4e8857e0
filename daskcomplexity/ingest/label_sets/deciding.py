"""From the pieces' labels to the target, in three passes: how the sets are written, their labels, and their counts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ... import limits
from ...engine.executor import Executor, groups
from ...engine.step import Task
from ...errors import InputError, counted, quoted
from ...storage.label_sets import packed, strata_of
from ...storage.store import Store
from ...storage.target import NO_LABEL, Target
from .. import spellings, values
from ..conversion import LABEL
from ..labels import as_stored
from ..pieces import Pieces, read_piece
from ..selection import Selection, too_many_labels
from ..set_cells import BLANK, LIST, LIST_OF_NUMBERS, LIST_OF_TEXT, MAY_LIST, Form, items_of
from .flags import Flag, flag_of, too_many_values
from .forms import form_of_lists, form_of_text, note_on_classes

_SAMPLED_SPELLINGS = 2_000
# Spellings are joined later, so somewhat more of them than the limit on labels are counted.
_SPELLINGS_PER_LABEL = 8
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.0*)?")
_LACKS, _UNKNOWN = -1, -2


class SetEncoder(NamedTuple):
    """Turns the label of a piece into the target's arrays."""

    form: Form
    codes: list[dict[str, int]]
    """Each item's position in the labels, or _LACKS. Sets that go by position have a mapping for each position."""
    rarest_first: list[int]

    def encode(self, batch: pa.RecordBatch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's stratum, its members, and the labels of which nothing is known. One such leaves no stratum."""
        unknown = np.zeros((len(batch), len(self.rarest_first)), bool)
        if not self.codes:
            return np.full(len(batch), NO_LABEL, np.int32), unknown, unknown
        lists, spelling_of_row = _distinct_lists(batch, self.form)
        spelling, position, items = _flattened(lists, self.form)
        vocabulary = items.dictionary.to_pylist()
        table = np.array([[codes.get(item, _UNKNOWN) for item in vocabulary] for codes in self.codes], np.int32)
        found = table[position, items.indices.to_numpy()]
        members, blanks = np.zeros((2, len(lists) + 1, len(self.rarest_first)), bool)
        members[spelling[found >= 0], found[found >= 0]] = True
        blanks[spelling[found == _UNKNOWN], position[found == _UNKNOWN]] = True
        members, unknown = members[spelling_of_row], blanks[spelling_of_row]
        labelled = (spelling_of_row >= 0) & ~unknown.any(axis=1)
        return strata_of(members, labelled, self.rarest_first), members, unknown

    def arrays(self, batches: Iterable[pa.RecordBatch], target: Target) -> dict[str, np.ndarray]:
        strata, members, unknown = map(np.concatenate, zip(*map(self.encode, batches)))
        arrays = {target.array: strata, target.sets: packed(members), target.blanks: packed(unknown)}
        return {path: array for path, array in arrays.items() if path}

    @classmethod
    def from_json(cls, fields: Sequence[Any]) -> "SetEncoder":
        return cls(Form(*fields[0]), *fields[1:])


class LabelSets(NamedTuple):
    """`target` and `encoder` are None where the label holds no sets."""

    target: Target | None
    encoder: SetEncoder | None
    notes: list[str]


class _Passes(NamedTuple):
    executor: Executor
    store: Store
    step: str
    pieces: Pieces

    def run(self, name: str, function: Any, *arguments: Any) -> Iterator[Any]:
        """What each task of the pass has written."""
        jobs = [([self.pieces.names[k] for k in group], *arguments) for group in groups(len(self.pieces.names))]
        self.executor.step(self.store, f"{self.step}.{name}", function, jobs)
        return (self.store.work.read_json(f"{self.step}.{name}/{number}") for number in range(len(jobs)))


def decide_sets(
    executor: Executor,
    store: Store,
    step: str,
    pieces: Pieces,
    selection: Selection,
    stored: Target | None,
    keep_spellings: bool,
) -> LabelSets:
    """The labels of a `stored` target come first."""
    passes, name = _Passes(executor, store, step, pieces), selection.label_name
    if selection.label is None or not pieces.profiles[LABEL].seen and not selection.label_columns:
        return _without_labels(stored)
    form, notes = _form(passes, selection, stored)
    if form is None:
        return LabelSets(None, None, notes)
    counts: list[Counter[str]] = []
    for part in passes.run("items", _count_items, form, selection.label_columns or [name]):
        counts = [total + Counter(more) for total, more in zip(counts or [Counter()] * len(part), part)] or counts
        _check_counts(counts, form, selection.label_columns or [name])
    if not counts or form.cells == "delimited" and not any(counts[0]):
        return _without_labels(stored)

    flags = _flags(selection, counts, stored) if form.by_position else []
    if flags:
        labels, codes = _by_position(flags, stored)
    else:
        sorts = pieces.profiles[LABEL].seen
        is_text = LIST_OF_TEXT in sorts and LIST_OF_NUMBERS not in sorts
        labels, codes, notes = _by_name(name, counts[0], is_text, stored, keep_spellings)
    if len(labels) > limits.LABELS:
        raise too_many_labels(name, f"{len(labels):,}")
    encoder = SetEncoder(form, codes, _rarest_first(counts, codes, len(labels), stored))
    class_rows, label_rows = (np.sum(part, axis=0) for part in zip(*passes.run("sets", _count_sets, encoder)))
    target = Target(
        name,
        ["", *labels],
        class_rows.tolist(),
        "multilabel",
        labels=labels,
        label_rows=label_rows.tolist(),
        rarest_first=encoder.rarest_first,
        sets="target/sets",
        blanks="target/blanks" if form.cells == "columns" else None,
        written=form._asdict() | {"columns": selection.label_columns, "flags": [list(flag) for flag in flags]},
    )
    if stored is None:
        _check_target(target, selection)
    return LabelSets(target, encoder, [*_notes(target, form, pieces.rows), *notes])


def _without_labels(stored: Target | None) -> LabelSets:
    if stored is None or not stored.is_sets:
        return LabelSets(None, None, [])
    counts: dict[str, Any] = {"class_rows": [0] * len(stored.classes), "label_rows": [0] * len(stored.labels)}
    target = replace(stored, array="target/label", sets="target/sets", blanks=None, **counts)
    return LabelSets(target, SetEncoder(Form("lists"), [], stored.rarest_first), [])


def _form(passes: _Passes, selection: Selection, stored: Target | None) -> tuple[Form | None, list[str]]:
    name, profile = selection.label_name, passes.pieces.profiles[LABEL]
    task = stored.kind if stored else selection.reading.task
    are_lists = bool({LIST_OF_NUMBERS, LIST_OF_TEXT, LIST} & set(profile.seen))
    if task not in ("auto", "multilabel"):
        if are_lists:
            cure = "the stored run has one label a row" if stored else f'task is "{task}". Leave that option out'
            raise InputError(f'The label "{name}" holds a set of labels in each row, but {cure}.')
        return None, []
    if selection.label_columns:
        return Form("columns", by_position=True), []
    if task == "auto" and not are_lists and MAY_LIST not in profile.traits:
        return None, []
    sample = _first_by_hash([spelling for part in passes.run("spellings", _sample_spellings) for spelling in part])
    if are_lists:
        return form_of_lists(sample), []
    form = form_of_text(name, sample, task == "multilabel", stored.written["separator"] if stored else "")
    return form, [] if form else note_on_classes(name, sample)


def _first_by_hash(found: Sequence[str]) -> list[str]:
    """A sample of distinct spellings that does not depend on how the rows are cut into pieces."""
    distinct = np.array(sorted(set(found)), object)
    return distinct[np.argsort(pd.util.hash_array(distinct), kind="stable")[:_SAMPLED_SPELLINGS]].tolist()


def _sample_spellings(task: Task, pieces: list[str]) -> None:
    sample: list[str] = []
    for piece in pieces:
        text = values.plain(read_piece(task.store, piece)[LABEL])
        sample = _first_by_hash(sample + pc.unique(text).drop_null().to_pylist())
    task.store.work.write_json(task.name, sample)


def _distinct_lists(batch: pa.RecordBatch, form: Form) -> tuple[pa.Array, np.ndarray]:
    """The items of each distinct spelling, and each row's spelling, which is −1 where its label is missing."""
    text = values.plain(batch[LABEL]).cast(pa.large_string())
    if form.cells == "delimited" and BLANK in batch.schema.names:
        text = pc.if_else(batch[BLANK], "", text)
    encoded = pc.dictionary_encode(text)
    return items_of(encoded.dictionary, form), encoded.indices.fill_null(-1).to_numpy()


def _flattened(lists: pa.Array, form: Form) -> tuple[np.ndarray, np.ndarray, pa.DictionaryArray]:
    """Each item's list, its position if that matters and else 0, and the items."""
    parents = pc.list_parent_indices(lists).to_numpy()
    positions = np.arange(len(parents)) - lists.offsets.to_numpy()[parents]
    return parents, positions * form.by_position, pc.dictionary_encode(lists.flatten())


def _count_items(task: Task, pieces: list[str], form: Form, names: list[str]) -> None:
    counts: list[Counter[str]] = []
    for piece in pieces:
        lists, spelling_of_row = _distinct_lists(read_piece(task.store, piece), form)
        if not len(lists):
            continue
        sizes = set(pc.list_value_length(lists).to_pylist()) if form.by_position else {1}
        counts = counts or [Counter() for _ in range(max(sizes))]
        if sizes != {len(counts)}:
            raise InputError(
                f'The label "{names[0]}" holds lists of 0 and 1 of different lengths. Give each row a flag for every '
                "label, or list the labels that it has."
            )
        spelling, position, items = _flattened(lists, form)
        rows = np.bincount(spelling_of_row[spelling_of_row >= 0], minlength=len(lists))[spelling]
        vocabulary = items.dictionary.to_pylist()
        cells, cell = np.unique(position * len(vocabulary) + items.indices.to_numpy(), return_inverse=True)
        for key, total in zip(cells.tolist(), np.bincount(cell, rows).tolist()):
            counts[key // len(vocabulary)][vocabulary[key % len(vocabulary)]] += int(total)
        _check_counts(counts, form, names)
    task.store.work.write_json(task.name, counts)


def _check_counts(counts: list[Counter[str]], form: Form, names: list[str]) -> None:
    if len(counts) > limits.LABELS:
        raise too_many_labels(names[0], f"{len(counts):,}")
    for position, items in enumerate(counts):
        if form.by_position and len(items) > _SPELLINGS_PER_LABEL:
            raise too_many_values(names[min(position, len(names) - 1)], sorted(filter(None, items)))
        if len(items) > _SPELLINGS_PER_LABEL * limits.LABELS:
            raise too_many_labels(names[0], f"over {_SPELLINGS_PER_LABEL * limits.LABELS:,}")


def _count_sets(task: Task, pieces: list[str], encoder: SetEncoder) -> None:
    labels = len(encoder.rarest_first)
    class_rows, label_rows = np.zeros(labels + 1, np.int64), np.zeros(labels, np.int64)
    for piece in pieces:
        batch = read_piece(task.store, piece)
        for start in range(0, len(batch), size := 2**24 // max(labels, 1)):
            strata, members, _ = encoder.encode(batch.slice(start, size))
            class_rows += np.bincount(strata[strata != NO_LABEL], minlength=labels + 1)
            label_rows += members[strata != NO_LABEL].sum(axis=0)
    task.store.work.write_json(task.name, [class_rows.tolist(), label_rows.tolist()])


def _flags(selection: Selection, counts: list[Counter[str]], stored: Target | None) -> list[Flag]:
    """Columns without names are the stored labels in their order, or else are known by their positions."""
    is_named = bool(selection.label_columns) and (selection.labels or selection.source).named
    names: list[Any] = selection.label_columns if is_named else list(range(len(counts)))
    if stored is None:
        return [flag_of(name, rows, None) for name, rows in zip(names, counts)]
    known = [Flag(*flag) for flag in stored.written["flags"]] or [Flag(label, [], []) for label in stored.labels]
    by_name = dict(zip(map(str, stored.written["columns"] or stored.labels), known))
    if len(names) != len(known) or is_named and set(names) != set(by_name):
        raise InputError(
            f"The new rows have flags for {counted(len(names), 'label')} ({quoted(names)}), but the stored run has "
            f"{quoted(list(by_name))}. Give a flag for each of those."
        )
    matched = [by_name[name] for name in names] if is_named else known
    return [flag_of(name, rows, flag) for name, rows, flag in zip(names, counts, matched)]


def _by_position(flags: list[Flag], stored: Target | None) -> tuple[list[Any], list[dict[str, int]]]:
    labels = stored.labels if stored else [flag.label for flag in flags]
    return labels, [
        dict.fromkeys(flag.yes, labels.index(flag.label)) | dict.fromkeys(flag.no, _LACKS) for flag in flags
    ]


def _by_name(
    name: str, rows: Counter[str], is_text: bool, stored: Target | None, keep_spellings: bool
) -> tuple[list[Any], list[dict[str, int]], list[str]]:
    """The labels, each spelling's code, and notes."""
    spelled, known = sorted(filter(None, rows)), stored.labels if stored else []
    are_numbers = not is_text and all(map(_WHOLE_NUMBER.fullmatch, spelled))
    given = [int(spelling.partition(".")[0]) if are_numbers else spelling for spelling in spelled]
    found = as_stored(given, known, keep_spellings)
    if not keep_spellings and not are_numbers:
        new = {label: rows[spelling] for label, spelling in zip(found, spelled) if label not in known}
        commonest = spellings.commonest(spellings.alike(new), new)
        found = [commonest.get(label, label) for label in found]
    labels = [*known, *sorted(set(found).difference(known))]
    position = {label: code for code, label in enumerate(labels)}
    renamed = {str(before): str(after) for before, after in zip(given, found) if str(before) != str(after)}
    notes = [f'In "{name}", spellings of one label are joined: {spellings.described(renamed)}.'] if renamed else []
    return labels, [{"": _LACKS} | {spelling: position[label] for spelling, label in zip(spelled, found)}], notes


def _rarest_first(
    counts: list[Counter[str]], codes: list[dict[str, int]], labels: int, stored: Target | None
) -> list[int]:
    """Scored rows keep the stored order, so that their strata can be compared."""
    if stored:
        return [*stored.rarest_first, *range(len(stored.labels), labels)]
    rows = np.zeros(labels, np.int64)
    for items, code_of in zip(counts, codes):
        for item, times in items.items():
            if code_of.get(item, _UNKNOWN) >= 0:
                rows[code_of[item]] += times
    return np.argsort(rows, kind="stable").tolist()


def _check_target(target: Target, selection: Selection) -> None:
    if not target.labelled:
        raise InputError(
            f'No row has a value for the label "{target.name}"'
            f"{' in all of its columns' if selection.label_columns else ''}. Check --label and --na-values."
        )
    if not any(0 < rows < target.labelled for rows in target.label_rows):
        raise InputError(f'Every row has the same set of labels in "{target.name}". Check --label.')
    is_matrix = selection.labels is not None and selection.label_columns and selection.reading.task == "auto"
    if is_matrix and _one_label_each(target):
        raise InputError(
            f"y has {len(target.labels)} columns, and each row has exactly one of them. Give one label for each row, "
            'not a one-hot matrix. If a row could have several, give task="multilabel".'
        )


def _one_label_each(target: Target) -> bool:
    return sum(target.label_rows) == target.labelled and not target.class_rows[0]


def _notes(target: Target, form: Form, rows: int) -> list[str]:
    notes = []
    if form.cells == "delimited":
        between = f', with "{form.separator}" between them' if form.separator else ""
        notes.append(
            f'The label "{target.name}" is read as sets of {counted(len(target.labels), "label")}{between}. If each '
            "value is one class, give --task classification (task=)."
        )
        if target.class_rows[0]:
            notes.append(
                f"A blank label is the empty set, in {counted(target.class_rows[0], 'row')}. Write NA where a label is "
                "not known."
            )
    elif form.by_position and form.cells != "columns":
        notes.append(f'The label "{target.name}" is read as a flag for each label. The labels are their positions.')
    elif form.cells == "columns" and (unlabelled := rows - target.labelled):
        notes.append(f"A label column is missing in {counted(unlabelled, 'row')}, so no label of those is used.")
    if target.labelled and _one_label_each(target):
        notes.append("Each row has exactly one label. As a column of classes, it would get the papers' measures too.")
    return notes
