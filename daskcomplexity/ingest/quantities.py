"""Read the label as a quantity, or find that its numbers are codes. See docs/guides/quantities.md.

Whole numbers can be told from codes only by the features. So such a label is written after them, in a pass of its own.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..errors import InputError, counted
from ..settings import Reading
from ..storage.table import load_table
from ..storage.target import NO_LABEL, Target, load_target
from . import profiles
from .bands import band_edges, band_names
from .chunks import Vocabulary
from .conversion import LABEL
from .evidence import example
from .given_types import described_type
from .label_numbers import FRACTION, LEADING_ZERO, MOST_RATINGS, TOO_LARGE, LabelNumbers, label_numbers, survey_label
from .label_order import order_of_values
from .labels import Labels
from .pieces import Pieces, Spans, read_spans
from .selection import Selection

_NEARLY_ALL = 0.95
_VALUES, _CODES = "target/values", "ingest/0-codes"
_MISWRITTEN = ("other_decimal", "amount", "formatted")
# Three digits after a mark may be thousands, and zeros after one are no fraction.
_WRITTEN_FRACTION = re.compile(r"[.,](?!0+\b)(\d{1,2}|\d{4,})\b")


class Quantity(NamedTuple):
    """A label that is a quantity, or may be. Its target's bands have no rows yet."""

    target: Target
    reading: Reading
    """By which its text is parsed."""
    undecided: LabelNumbers | None = None
    """Its numbers, where it is for the features to say whether they are codes."""

    def band_of(self, spelling: str) -> int:
        return int(self.target.bands_of(label_numbers(pa.array([spelling]), self.reading))[0])


def find_quantity(executor: Executor, run: Run, step: str, selection: Selection, pieces: Pieces) -> Quantity | None:
    """None where the label is known to be something else."""
    stored = load_target(selection.reference) if selection.reference else None
    is_text = (selection.labels or selection.source).untyped
    reading = selection.reading if is_text else replace(selection.reading, decimal=".")
    if stored is not None and not stored.is_quantity:
        return None
    if stored is None and (selection.label is None or not _may_be_quantity(selection, pieces)):
        return None
    name = selection.label_name
    if stored is not None:
        if selection.label is not None:
            _require_numbers(name, numbers := survey_label(executor, run, step, pieces, reading), reading)
            stored = replace(stored, whole=stored.whole and _are_whole(numbers))
        return Quantity(replace(stored, array=Target.array, values=_VALUES, notes=[]), reading)

    numbers = survey_label(executor, run, step, pieces, reading)
    unit = " in seconds" * described_type(pieces.profiles[LABEL])["type"].startswith("duration")
    is_many = len(np.unique(numbers.sample.value)) > MOST_RATINGS
    # Someone chose to keep a typed table's numbers as text, as codes such as "250.01" are kept.
    has_fractions = FRACTION in numbers.seen and (is_text or "number" in pieces.profiles[LABEL].seen)
    if reading.task == "regression":
        reason = "as task says"
    elif not _are_numbers(name, numbers, reading):
        return None
    elif has_fractions and (is_many or not numbers.strays):
        reason = "because it has fractions"
    elif is_many and (is_text or FRACTION in numbers.seen or "number" in pieces.profiles[LABEL].seen):
        return Quantity(_target(name, numbers, "because near values go with like rows", unit), reading, numbers)
    else:
        return None
    _require_numbers(name, numbers, reading)
    return Quantity(_target(name, numbers, reason, unit), reading)


def _may_be_quantity(selection: Selection, pieces: Pieces) -> bool:
    if LABEL not in pieces.profiles or selection.label_columns:
        return False
    if selection.reading.task != "auto":
        return selection.reading.task == "regression"
    profile = pieces.profiles[LABEL]
    is_declared = selection.labels is None and selection.label in selection.nominal
    return profiles.SEVERAL_DIGITS in profile.traits and "categories" not in described_type(profile) and not is_declared


def _are_numbers(name: str, numbers: LabelNumbers, reading: Reading) -> bool:
    """Whether nearly all labels are plain numbers. Those that are written in another way are refused."""
    times = {sort: found.times for sort, found in numbers.seen.items()}
    plain, strays = times.get("number", 0), sum(found.times for found in numbers.strays.values())
    miswritten = {sort: found for sort, found in numbers.seen.items() if sort in _MISWRITTEN[:2]}
    if miswritten and plain + sum(times.get(sort, 0) for sort in _MISWRITTEN) >= _NEARLY_ALL * (plain + strays):
        if _are_tiers(numbers):
            return False
        raise InputError(
            f'The label "{name}" has {example(miswritten)}. If it is a quantity, write plain numbers with '
            f'"{reading.decimal}" as the decimal mark (--decimal). Otherwise give --task classification or multilabel.'
        )
    return plain >= _NEARLY_ALL * (plain + strays) and LEADING_ZERO not in times


def _are_tiers(numbers: LabelNumbers) -> bool:
    """A few whole amounts, such as "$10" and "$20", are classes however they are written."""
    distinct = len(np.unique(numbers.sample.value)) + len(numbers.other_spellings)
    has_fractions = FRACTION in numbers.seen or any(map(_WRITTEN_FRACTION.search, numbers.other_spellings))
    return distinct <= MOST_RATINGS and not has_fractions


def _require_numbers(name: str, numbers: LabelNumbers, reading: Reading) -> None:
    if misfits := numbers.strays or {sort: found for sort, found in numbers.seen.items() if sort == TOO_LARGE}:
        mark = f' Its decimal mark is taken to be "{reading.decimal}" (--decimal).' * ("other_decimal" in misfits)
        raise InputError(
            f'The label "{name}" is a quantity (task "regression"), so it must hold finite numbers, but has '
            f"{example(misfits)}. Mend it, or add it to --na-values.{mark}"
        )


def _target(name: str, numbers: LabelNumbers, reason: str, unit: str) -> Target:
    if not numbers.extremes:
        raise InputError(f'No row has a value for the label "{name}". Check --label and --na-values.')
    if numbers.extremes[0] == numbers.extremes[1]:
        raise InputError(f'The label "{name}" is {numbers.extremes[0]:g} in every row. Check --label.')
    edges = band_edges(numbers.sample.value, numbers.extremes)
    note = (
        f'The label "{name}" is read as a quantity{unit}, {reason}. Neighbours are rivals if they lie in another of '
        f"its {len(edges) + 1} quantile bands."
    )
    median = float(np.median(numbers.sample.value))
    target = Target(name, band_names(edges), [], "regression", values=_VALUES, edges=edges, median=median, notes=[note])
    return replace(target, whole=_are_whole(numbers))


def _are_whole(numbers: LabelNumbers) -> bool:
    # Beyond 2**53 every float is whole, and soon too large for an integer type.
    return FRACTION not in numbers.seen and max(map(abs, numbers.extremes), default=0) <= 2**53


def write_label(
    executor: Executor, run: Run, step: str, quantity: Quantity, pieces: Pieces, as_classes: Callable[[], Labels]
) -> None:
    """Decide what is still open, and store the target. The table's features must be in the store."""
    store, table, target = run.store, load_table(run.store), quantity.target
    codes = None
    if quantity.undecided and not _order_matters(executor, run, step, quantity, quantity.undecided):
        target, codes, notes, _ = as_classes()
        read_as = (
            f'The label "{target.name}" is read as {counted(len(target.classes), "class")}, because near values do '
            "not go with like rows. If it is a quantity, give --task regression."
        )
        target = replace(target, notes=[read_as, *notes])
    target.declare(store, table.rows, table.chunk_rows)
    spans = [table.span(chunk) for chunk in table.chunks]
    jobs = [
        (target, quantity.reading, span, pieces.covering(span) if LABEL in pieces.profiles else None) for span in spans
    ]
    if codes is None:
        class_rows = np.sum(executor.step(store, "ingest.values", _write_values, jobs), axis=0).tolist()
        target = replace(target, class_rows=class_rows)
    else:
        store.work.write_json(_CODES, codes)
        executor.step(store, "ingest.codes", _write_codes, [(target.array, *job[2:]) for job in jobs])
    target.save(store, table.rows, table.chunk_rows)


def _order_matters(executor: Executor, run: Run, step: str, quantity: Quantity, numbers: LabelNumbers) -> bool:
    name, order = quantity.target.name, order_of_values(executor, run.store, f"{step}.order", numbers.sample)
    if order == "matters":
        _require_numbers(name, numbers, quantity.reading)
        return True
    sizes = np.unique(numbers.sample.value, return_counts=True)[1]
    # Where the rows are the visits of patients, each age has its own few people, and so looks like a class.
    if (order == "is arbitrary" and not sizes_form_a_hill(sizes)) or (order == "unknown" and numbers.strays):
        return False
    low, high = numbers.extremes
    raise InputError(
        f'The label "{name}" holds many numbers, from {low:,.15g} to {high:,.15g}, and the rows do not show '
        'whether their order matters. Give --task regression (task="regression") if it is a quantity, or --task '
        "classification if they are codes for classes."
    )


def sizes_form_a_hill(sizes: np.ndarray) -> bool:
    """Neighbouring values are about as frequent, and the tail is thin. Codes by frequency only ever fall."""
    roots, steps = np.sqrt(sizes), np.diff(np.sqrt(sizes))
    smooth = np.mean(steps**2) < 0.5 * np.var(roots)
    return bool(smooth and sizes[-1] < 0.2 * sizes.max() and roots.max() > roots[0] + 2)


def _write_values(task: Task, target: Target, reading: Reading, span: slice, spans: Spans | None) -> list[int]:
    """Returns the rows of each band. Scored rows may have no label, and then no `spans`."""
    numbers = np.full(span.stop - span.start, np.nan)
    if spans is not None:
        numbers = np.concatenate([label_numbers(batch[LABEL], reading) for batch in read_spans(task.store, spans)])
    bands = target.bands_of(numbers)
    task.store.write_chunk(span.start, {target.array: bands, _VALUES: numbers})
    return np.bincount(bands[bands != NO_LABEL], minlength=len(target.classes)).tolist()


def _write_codes(task: Task, array: str, span: slice, spans: Spans) -> None:
    classes = Vocabulary.of(task.store.work.read_json(_CODES), NO_LABEL)
    codes = [classes.encode(batch[LABEL]) for batch in read_spans(task.store, spans)]
    task.store.write_chunk(span.start, {array: np.concatenate(codes)})
