"""The values of the sampled rows, and each fold's sample as the learners see it."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import Rows, load_table
from ...storage.target import load_target, read_values
from ..columns import Plain, fit_columns
from ..encoding import ENCODE
from ..folds import FoldPlan, part_of
from ..learner import Preprocessor
from ..level_totals import load_totals
from ..moving import RowSupply, labelled_rows
from ..packing import flatten, unflatten
from ..planning import chunk_ranges, load_fold_plan
from ..sample import draw_sample, load_fold, sampled_nonzeros, sampled_rows
from ..views import fit_views
from .scale import STEPS, Scale, fit_scale

_VALUES, _SCALE = "learning.values", "learning.scale"
_FEWEST_ROWS = 4


class Part(NamedTuple):
    """Sampled rows, in the table's order."""

    row: np.ndarray
    plain: Plain
    values: np.ndarray
    keys: np.ndarray


def draw_values(executor: Executor, run: Run) -> None:
    """Draw the sample. Afterwards `load_scale` gives the scale of its values."""
    store, drawn = run.store, draw_sample(executor, run)
    gathered = executor.submit(store, _VALUES, _gather, [(k,) for k in range(len(chunk_ranges(store)))], after=[drawn])
    executor.step(store, _SCALE, _fit_scale, [()], after=[gathered])


def read_at(store: Store, path: str, rows: np.ndarray) -> np.ndarray:
    """An array's entries for some rows, given by their ascending numbers."""
    table = load_table(store)
    parts = np.split(rows, np.flatnonzero(np.diff(rows // table.chunk_rows)) + 1) if len(rows) else []
    spans = (table.span(int(part[0]) // table.chunk_rows) for part in parts)
    return np.concatenate(
        [np.empty(0), *(store.read(path, span)[part - span.start] for span, part in zip(spans, parts))]
    )


def values_at(store: Store, rows: np.ndarray) -> np.ndarray:
    return read_at(store, str(load_target(store).values), rows)


def _gather(task: Task, number: int) -> None:
    rows = sampled_rows(task.store, number)
    task.store.work.write_arrays(task.name, {"row": rows, "values": values_at(task.store, rows)})


def _sampled_values(store: Store) -> tuple[np.ndarray, np.ndarray]:
    parts = list(store.work.read_step(_VALUES, len(chunk_ranges(store))))
    return np.concatenate([part["row"] for part in parts]), np.concatenate([part["values"] for part in parts])


def _fit_scale(task: Task) -> None:
    task.store.work.write_arrays(task.name, flatten(fit_scale(_sampled_values(task.store)[1]), "scale"))


@lru_cache(maxsize=1)
def load_scale(store: Store) -> Scale:
    return unflatten(Scale, store.work.read_arrays(f"{_SCALE}/0"), "scale")


def supply_in_steps(plan: FoldPlan) -> RowSupply:
    """All labelled rows, with `Scale.to_steps` of their values in the place of their labels."""
    return RowSupply(partial(_rows_in_steps, plan), plan, plan.drops_crossing_copies, _step_codes)


def _rows_in_steps(plan: FoldPlan, store: Store, chunk: int) -> tuple[Rows, np.ndarray]:
    (rows, keys), span = labelled_rows(plan, store, chunk), load_table(store).span(chunk)
    return rows._replace(label=load_scale(store).to_steps(read_values(store, span)[rows.row - span.start])), keys


def _step_codes(store: Store) -> np.ndarray:
    scale = load_scale(store)
    return scale.codes(scale.from_steps(np.arange(STEPS + 1))) / np.sqrt(2)


def encode_fold(task: Task, run: Run, fold: int, counted: bool) -> tuple[int, int]:
    """Returns its training rows and its judged rows. Both are 0 where there is nothing to learn from."""
    store, (all_rows, all_values) = task.store, _sampled_values(task.store)
    (rows, keys), (judged, judged_keys) = (load_fold(run, fold, training) for training in (True, False))
    values, judged_values = (all_values[np.searchsorted(all_rows, part.row)] for part in (rows, judged))
    if len(values) < _FEWEST_ROWS or not np.ptp(values):
        return 0, 0
    levels, folds = load_totals(store).encodings(fold) if counted else None, load_fold_plan(store).fold_of(keys)
    coded = rows._replace(label=load_scale(store).codes(values))
    columns, plain = fit_columns(load_table(store), coded, part_of(keys), levels, folds)
    views = fit_views(plain, np.unique(rows.label, return_inverse=True)[1], columns.indicator_columns)
    for name, part in (
        ("training", Part(rows.row, plain, values, keys)),
        ("judged", Part(judged.row, columns.plain(judged), judged_values, judged_keys)),
    ):
        part = part._replace(plain=part.plain._replace(nonzeros=sampled_nonzeros(store, part.row)))
        store.work.write_arrays(f"{task.name}-{name}", flatten(part, "part"))
    store.work.write_arrays(f"{task.name}-levels", {} if levels is None else levels._asdict())
    answers = {"row": judged.row, "values": judged_values, "keys": judged_keys}
    store.work.write_arrays(task.name, flatten(Preprocessor(columns, views), "preprocessor") | answers)
    return len(keys), len(judged_keys)


def load_part(store: Store, fold: int, training: bool) -> Part:
    return unflatten(Part, store.work.read_arrays(f"{ENCODE}/{fold}-{'training' if training else 'judged'}"), "part")


def load_answers(store: Store, folds: list[int]) -> list[np.ndarray]:
    """The row numbers, values and keys of these folds' judged rows, one fold after another."""
    parts = [store.work.read_arrays(f"{ENCODE}/{fold}") for fold in folds]
    return [np.concatenate([part[name] for part in parts]) for name in ("row", "values", "keys")]
