"""Store the user's own probabilities as the run's predictions, in place of the quick model's."""

from functools import lru_cache, partial

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..ingest.probabilities import ClassColumns, Share, by_chunk, class_columns, require_for_labelled, share_out
from ..ingest.readers.source import Source
from ..storage.table import load_table
from ..storage.target import NO_LABEL, load_target, read_labels
from .given_copy import Batches, begin_group, copy_given
from .given_report import report_on_given
from .predictions import (
    declare_predictions,
    likeliest,
    read_report,
    save_report,
)
from .product import PREDICTIONS
from .regression.given import store_given_values
from .report import LearnerReport


def store_given(executor: Executor, run: Run, source: Source) -> None:
    """Afterwards, `predict_out_of_fold` finds the predictions made."""

    def make() -> LearnerReport:
        if load_target(run.store).is_quantity:
            return store_given_values(executor, run, source)
        _copy(executor, run, source)
        save_report(run.store, report := report_on_given(executor, run))
        return report

    with executor.stage("learning", "the given probabilities"):
        PREDICTIONS.made_once(run.store, make)


def store_given_for_scored_rows(executor: Executor, run: Run, source: Source) -> None:
    """As with a stored learner, what is known of the model comes from the stored run."""
    if load_target(run.store).is_quantity:
        store_given_values(executor, run, source)
    else:
        _copy(executor, run, source)
        save_report(run.store, read_report(run.reference))


def _copy(executor: Executor, run: Run, source: Source) -> None:
    table, classes = load_table(run.store), load_target(run.reference).classes
    shares, names = share_out(executor, source, table.rows, len(table.chunks))
    columns = class_columns(source, names, classes, lone_column=False)
    begin_group(run.store)
    declare_predictions(run.store, len(classes))
    copy_given(executor, run.store, shares, partial(_likeliest_classes, run, columns))


def _likeliest_classes(run: Run, columns: ClassColumns, share: Share) -> Batches:
    table, class_shares = load_table(run.store), load_target(run.reference).shares
    labels_of = lru_cache(maxsize=1)(lambda chunk: read_labels(run.store, table.span(chunk)))
    for chunk, within, p in by_chunk(columns, share.rows, share.parts, table.chunk_rows):
        labels = labels_of(chunk)[within]
        require_for_labelled(p, labels != NO_LABEL, table.span(chunk).start + within.start)
        yield chunk, likeliest(np.where(np.isnan(p), class_shares, p), labels)._asdict()
