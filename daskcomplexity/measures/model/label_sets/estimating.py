"""The steps on Dask that estimate the noise of every label, and keep it in the store."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ....engine.executor import Executor, groups
from ....engine.reduction import Arrays, Reduction, added, reduced, start_reduction
from ....engine.run import Run
from ....engine.step import Task
from ....learning.folds import read_groups
from ....learning.label_sets.predictions import read_label_p
from ....learning.packing import unflatten
from ....learning.report import LearnerReport
from ....storage.label_sets import read_sets
from ....storage.store import Store
from ....storage.table import load_table
from ....storage.target import NO_LABEL, load_given_target, load_target, read_labels
from ..batches import batch_of
from ..copies import compare_copies, read_copies
from ..histograms import UNITS_PER_ROW
from ..label_noise import GROUP, LabelNoise
from .companions import Companions, fit_companions, read_companions
from .figures import design_effect, errors_by_batch, is_bulky
from .noise import count_bins, drawn_to_usual, estimate_label, load_set_noise, save_set_noise, stacked, tabulate

_COUNT, _ESTIMATE, _SAVE = (f"measures.noise.{name}" for name in ("count", "estimate", "save"))
_LABELS_PER_TASK = 25


def estimate_set_noise(executor: Executor, run: Run, report: LearnerReport) -> None:
    """Afterwards `load_set_noise` has it, and `read_copies` tells the rows that hold nothing to judge them by."""
    store, labels = run.store, len(load_target(run.reference).labels)
    compare_copies(executor, run)
    if not _is_scoring(run):
        fit_companions(executor, run)
    reduction = Reduction(partial(_count_chunk, run, report.used_copies), added, bulky=is_bulky(load_target(store)))
    jobs = [(run, span) for span in groups(labels, -(-labels // _LABELS_PER_TASK))]
    with executor.working():
        counted = start_reduction(executor, store, _COUNT, len(load_table(store).chunks), reduction)
        estimated = executor.submit(store, _ESTIMATE, _estimate, jobs, after=[counted])
        executor.step(store, _SAVE, _save, [(run, report.labels_beating_chance, len(jobs))], after=[estimated])


def _is_scoring(run: Run) -> bool:
    return run.reference != run.store


def _companions(run: Run) -> Companions:
    return load_set_noise(run.reference).companions if _is_scoring(run) else read_companions(run.store)


def _count_chunk(run: Run, used_copies: bool, chunk: int) -> Iterator[Arrays]:
    """It counts the sets as they were given. Reviews mend the plainest mistakes, on which the estimate rests."""
    store, span, given = run.store, load_table(run.store).span(chunk), load_given_target(run.store)
    strata = read_labels(store, span)
    copies = read_copies(store, chunk, strata)
    judged = (strata != NO_LABEL) & (store.read(given.array, span) != NO_LABEL) & ~copies.empty
    p = read_label_p(store, span)[judged]
    members = read_sets(store, span, given)[judged, : p.shape[1]]
    units = np.ceil((np.ones(len(p)) if used_copies else copies.weights[judged]) * UNITS_PER_ROW)
    counts = {"by_bin": count_bins(_companions(run).log_odds(p, members), members, units)}
    if (row_groups := read_groups(store, chunk)) is not None:
        counts["by_batch"] = errors_by_batch(((p > 0.5) != members).sum(axis=1), batch_of(row_groups[judged]))
    yield counts


def _estimate(task: Task, run: Run, labels: range) -> None:
    by_bin, stored = _histograms(task.store), load_set_noise(run.reference) if _is_scoring(run) else None
    noises = [estimate_label(by_bin[label], stored and stored.of(label)) for label in labels]
    task.store.work.write_arrays(task.name, stacked(noises))


def _histograms(store: Store) -> np.ndarray:
    """A few groups that the model gets wrong throughout must not pass for many mistakes."""
    counts = reduced(store, _COUNT)
    return counts["by_bin"] / (design_effect(counts["by_batch"]) if "by_batch" in counts else 1)


def _save(task: Task, run: Run, beating_chance: list[int], tasks: int) -> None:
    parts, target = list(task.store.work.read_step(_ESTIMATE, tasks)), load_target(run.reference)
    noise = unflatten(LabelNoise, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, GROUP)
    rows = np.column_stack([target.labelled - np.array(target.label_rows), target.label_rows])
    checked = np.isin(np.arange(len(rows)), beating_chance)
    if not _is_scoring(run):
        by_bin = _histograms(task.store)
        noise = drawn_to_usual(noise, estimate_label(by_bin[checked].sum(axis=0), None), by_bin / UNITS_PER_ROW)
    set_aside = noise.set_aside | ~checked[:, None]
    noise = noise._replace(rate=noise.rate * ~set_aside, set_aside=set_aside)
    save_set_noise(task.store, tabulate(_companions(run), noise, checked, rows))
