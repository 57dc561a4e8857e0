"""Store the user's own probabilities of each label in place of the quick model's, and check them against it."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import logit

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...errors import Notice, quoted
from ...ingest.label_sets.probabilities import label_columns, labels_by_chunk
from ...ingest.probabilities import ClassColumns, Share, require_for_labelled, share_out
from ...ingest.readers.source import Source
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.target import NO_LABEL, load_target, read_labels
from ..given_copy import Batches, begin_group, copy_given
from ..planning import chunk_ranges
from ..predictions import GROUP, read_report, save_report
from ..product import PREDICTIONS
from ..report import LearnerReport
from .blend import fit_set_blend, weigh_sets
from .fitting import Fitted, blend_of, fit_models, load_judged
from .predictions import LABEL_P, declare_label_p, read_label_p

_CHECK = f"{GROUP}/check"
_GATHER = "learning.given.sample"
# Probabilities are too good with this part of the quick model's loss, if that is not small itself.
_TOO_GOOD, _SMALL_LOSS = 0.35, 0.1
# They do not fit a label of which the quick model removes this much of the loss, while they know nothing of it.
_CLEAR_GAIN = 50


def store_given_sets(executor: Executor, run: Run, source: Source) -> None:
    """Afterwards, `predict_sets_out_of_fold` finds the predictions made."""

    def make() -> LearnerReport:
        _copy(executor, run, source)
        with executor.working():
            fitted, step = fit_models(executor, run)
            jobs = [(fitted.folds, chunks) for chunks in chunk_ranges(run.store)]
            gathered = executor.submit(run.store, _GATHER, _gather, jobs)
            executor.step(run.store, "learning.given.check", _check, [(fitted,)], after=[step, gathered])
        return read_report(run.store)

    with executor.stage("learning", "the given probabilities"):
        PREDICTIONS.made_once(run.store, make)


def store_given_for_scored_sets(executor: Executor, run: Run, source: Source) -> None:
    """As with a stored learner, what is known of the model comes from the stored run."""
    _copy(executor, run, source)
    save_report(run.store, read_report(run.reference))


def notices_on_given(store: Store) -> list[Notice]:
    return [Notice(*notice) for notice in store.attributes(_CHECK)["notices"]]


def _copy(executor: Executor, run: Run, source: Source) -> None:
    table, labels = load_table(run.store), load_target(run.reference).labels
    shares, names = share_out(executor, source, table.rows, len(table.chunks))
    columns = label_columns(source, names, labels)
    begin_group(run.store)
    declare_label_p(run.store, len(labels))
    copy_given(executor, run.store, shares, partial(_probabilities, run, columns))


def _probabilities(run: Run, columns: ClassColumns, share: Share) -> Batches:
    table, shares = load_table(run.store), load_target(run.reference).label_shares
    labelled = lru_cache(maxsize=1)(lambda chunk: read_labels(run.store, table.span(chunk)) != NO_LABEL)
    for chunk, within, p in labels_by_chunk(columns, share.rows, share.parts, table.chunk_rows):
        require_for_labelled(p, labelled(chunk)[within], table.span(chunk).start + within.start)
        yield chunk, {LABEL_P.removeprefix(f"{GROUP}/"): np.where(np.isnan(p), shares, p).astype(np.float32)}


def _gather(task: Task, folds: list[int], chunks: range) -> None:
    """The probabilities of the rows on which the quick model is judged."""
    rows, parts = np.sort(load_judged(task.store, folds).row), []
    for span in map(load_table(task.store).span, chunks):
        parts.append(read_label_p(task.store, span)[rows[(rows >= span.start) & (rows < span.stop)] - span.start])
    task.store.work.write_arrays(task.name, {"p": np.concatenate(parts)})


def _check(task: Task, fitted: Fitted) -> None:
    store, target = task.store, load_target(task.store)
    judged, (_, ours, our_gains) = load_judged(store, fitted.folds), blend_of(store, fitted)
    p = np.concatenate([arrays["p"] for arrays in store.work.read_step(_GATHER, len(chunk_ranges(store)))])
    p, shares = p[np.argsort(np.argsort(judged.row))].clip(1e-6, 1 - 1e-6), target.label_shares.clip(1e-6, 1 - 1e-6)
    # Their scale is fitted, so that a model which is too sure of itself is judged by how it ranks the rows.
    ratios = (logit(p) - logit(shares)).astype(np.float32)[None]
    blend, gains = fit_set_blend(ratios, judged, shares)
    theirs, notices = weigh_sets(blend.p(ratios, len(p)), gains, judged), []
    misfits = [
        label for label, gain, our_gain in zip(target.labels, gains, our_gains) if our_gain > _CLEAR_GAIN > 10 * gain
    ]
    if misfits:
        text = (
            f"Your probabilities say nothing of {quoted(misfits)}, which a quick model predicts. Check that their rows "
            f"are in the table's order, and their columns in that of the labels: {quoted(target.labels)}."
        )
        notices.append(Notice("probabilities_mismatch", text))
    elif ours.loss_left > _SMALL_LOSS and theirs.loss_left < _TOO_GOOD * ours.loss_left:
        text = (
            f"Your probabilities leave {theirs.loss_left:.0%} of the log loss of guessing, and a quick model that has "
            f"not seen these labels leaves {ours.loss_left:.0%}. If your model was fitted on these rows, it hides "
            "their wrong labels. Give out-of-fold probabilities, as cross_val_predict makes them."
        )
        notices.append(Notice("probabilities_too_good", text))
    unknown: dict[str, Any] = {"used_copies": False, "more_rows_help": None, "sampled_rows": 0}
    save_report(store, LearnerReport(**theirs._asdict(), **unknown, weights={}, importance={}, date_parts={}))
    store.write_attributes(_CHECK, {"notices": notices})
