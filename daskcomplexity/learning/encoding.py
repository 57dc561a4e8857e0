"""Prepare each fold's sample for the learners, and fit one learner to it. These are tasks, with their readers."""

from typing import NamedTuple

import numpy as np

from ..engine.run import Run
from ..engine.step import Task
from ..storage.store import Store
from ..storage.table import Rows, load_table
from . import evidence
from .blend import Judged, gather
from .columns import Plain, fit_columns
from .folds import FOLDS, part_of
from .kinds import ALL_KINDS
from .learner import Classes, Preprocessor, batches
from .level_totals import load_totals
from .levels import CountedLevels
from .packing import flatten, unflatten
from .planning import load_fold_plan
from .sample import load_fold, load_rates, sampled_nonzeros
from .views import Views, fit_views
from .votes import Training, Votes

ENCODE = "learning.encode"


class Sizes(NamedTuple):
    """Both are 0 where the training rows hold fewer than two classes."""

    training_rows: int
    judged_rows: int


class Prepared(NamedTuple):
    """A fold's sample, ready for its learners. Labels are in their numbering."""

    views: Views
    training: Plain
    labels: np.ndarray
    keys: np.ndarray
    judged: Plain


def encode_fold(task: Task, run: Run, fold: int, counted: bool) -> Sizes:
    """`counted` says that levels were counted over all rows."""
    store = task.store
    rows, keys = load_fold(run, fold, training=True)
    in_table, sampled = load_rates(store).training_rows[fold], np.unique(rows.label)
    known = sampled[np.argsort(-in_table[sampled], kind="stable")]
    classes = Classes(known, in_table[known] / max(in_table[known].sum(), 1))
    arrays = flatten(classes, "classes")
    if len(known) < 2:
        store.work.write_arrays(task.name, arrays)
        return Sizes(0, 0)
    levels = load_totals(store).encodings(fold) if counted else None
    judged, judged_keys = judged_rows(run, fold, classes)
    preprocessor, prepared = prepare(store, rows._replace(label=classes.number(rows.label)), keys, judged, levels)
    store.work.write_arrays(f"{task.name}-prepared", flatten(prepared, "prepared"))
    store.work.write_arrays(f"{task.name}-levels", {} if levels is None else levels._asdict())
    arrays |= flatten(preprocessor, "preprocessor")
    store.work.write_arrays(task.name, {**arrays, "labels": judged.label, "keys": judged_keys})
    return Sizes(len(keys), len(judged_keys))


def judged_rows(run: Run, fold: int, classes: Classes) -> tuple[Rows, np.ndarray]:
    """The fold's sampled rows of the classes that its learners know, in their numbering, and those rows' keys."""
    rows, keys = load_fold(run, fold, training=False)
    labels = classes.number(rows.label)
    return rows._replace(label=labels).take(labels >= 0), keys[labels >= 0]


def prepare(
    store: Store, rows: Rows, keys: np.ndarray, judged: Rows, levels: CountedLevels | None
) -> tuple[Preprocessor, Prepared]:
    folds = load_fold_plan(store).fold_of(keys)
    columns, plain = fit_columns(load_table(store), rows, part_of(keys), levels, folds)
    views = fit_views(plain, rows.label, columns.indicator_columns)
    plain = plain._replace(nonzeros=sampled_nonzeros(store, rows.row))
    judged_plain = columns.plain(judged)._replace(nonzeros=sampled_nonzeros(store, judged.row))
    return Preprocessor(columns, views), Prepared(views, plain, rows.label, keys, judged_plain)


def load_classes(store: Store, fold: int) -> Classes:
    return unflatten(Classes, store.work.read_arrays(f"{ENCODE}/{fold}"), "classes")


def load_preprocessor(store: Store, fold: int) -> Preprocessor:
    return unflatten(Preprocessor, store.work.read_arrays(f"{ENCODE}/{fold}"), "preprocessor")


def load_counted_levels(store: Store, fold: int) -> CountedLevels | None:
    arrays = store.work.read_arrays(f"{ENCODE}/{fold}-levels")
    return CountedLevels(**arrays) if arrays else None


def load_prepared(store: Store, fold: int) -> Prepared:
    return unflatten(Prepared, store.work.read_arrays(f"{ENCODE}/{fold}-prepared"), "prepared")


def fit_kind(task: Task, seed: int, kind: str, fold: int) -> None:
    fit_and_vote(task, seed, kind, fold, load_prepared(task.store, fold))


def fit_and_vote(task: Task, seed: int, name: str, fold: int, prepared: Prepared) -> None:
    """Fit one learner, and let it vote on its fold's judged rows."""
    kind, views, judged = ALL_KINDS[name], prepared.views, prepared.judged
    values = kind.view(views, prepared.training)
    model = kind.fit(Training(values, prepared.labels, part_of(prepared.keys), seed * FOLDS + fold))
    rows = np.arange(len(judged.values))
    parts = batches(rows, judged.values.shape[1]) or [rows]
    write_fitted(task, model, [model.vote(kind.view(views, judged.take(part))) for part in parts], model.shares)


def write_fitted(task: Task, model: tuple, votes: list[Votes], shares: np.ndarray) -> None:
    joined = Votes(*map(np.concatenate, zip(*votes)))
    task.store.work.write_arrays(f"{task.name}-model", flatten(model, "model"))
    task.store.work.write_arrays(task.name, {**flatten(joined, "votes"), "seen": shares})


def load_judged(store: Store, fold: int, tasks: list[str]) -> tuple[Judged, np.ndarray]:
    """The fold's judged rows with the votes of those tasks, and each row's class as the table numbers it."""
    encoded, fitted = store.work.read_arrays(f"{ENCODE}/{fold}"), [store.work.read_arrays(task) for task in tasks]
    classes, labels = unflatten(Classes, encoded, "classes"), encoded["labels"]
    candidates = gather(
        [unflatten(Votes, arrays, "votes") for arrays in fitted], [arrays["seen"] for arrays in fitted], classes.shares
    )
    rates, worth = load_rates(store).judged_rates[classes.known], evidence.independence_weights(encoded["keys"], labels)
    return Judged(candidates, labels, classes.shares, rates, worth), classes.known[labels]
