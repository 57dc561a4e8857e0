"""Store the user's own probabilities as the run's predictions, in place of the quick model's."""

from collections import defaultdict
from itertools import groupby
from operator import itemgetter

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..ingest.probabilities import ClassColumns, Share, by_chunk, class_columns, require_for_labelled, share_out
from ..ingest.readers.source import Source
from ..storage.keys import digest
from ..storage.table import load_table
from ..storage.target import NO_LABEL, load_target, read_labels
from .given_report import report_on_given
from .predictions import (
    Probabilities,
    declare_predictions,
    joined_probabilities,
    likeliest,
    read_report,
    save_report,
    write_probabilities,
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
    # A resumed run may get the same values in other parts.
    step = f"learning.given-{digest([share.rows.stop for share in shares])[:8]}"
    written = executor.step(run.store, step, _reduce, [(run, columns, share) for share in shares])
    pieces = defaultdict(list)
    for number, chunks in enumerate(written):
        for chunk in chunks:
            pieces[chunk].append(f"{step}/{number}-{chunk}")
    # The group comes first, so that Zarr finds its arrays under it.
    run.store.write_attributes(PREDICTIONS.name, {})
    declare_predictions(run.store, len(classes))
    executor.step(run.store, "learning.predict", _assemble, [(chunk, pieces[chunk]) for chunk in table.chunks])


def _reduce(task: Task, run: Run, columns: ClassColumns, share: Share) -> list[int]:
    """Write the likeliest classes of the share's rows, with an object for each chunk. Returns those chunks."""
    table, class_shares, chunks = load_table(task.store), load_target(run.reference).shares, []
    for chunk, batches in groupby(by_chunk(columns, share.rows, share.parts, table.chunk_rows), itemgetter(0)):
        span, pieces = table.span(chunk), []
        labels = read_labels(task.store, span)
        for _, within, p in batches:
            require_for_labelled(p, labels[within] != NO_LABEL, span.start + within.start)
            pieces.append(likeliest(np.where(np.isnan(p), class_shares, p), labels[within]))
        task.store.work.write_arrays(f"{task.name}-{chunk}", joined_probabilities(pieces)._asdict())
        chunks.append(chunk)
    return chunks


def _assemble(task: Task, chunk: int, pieces: list[str]) -> None:
    found = [Probabilities(**task.store.work.read_arrays(piece)) for piece in pieces]
    write_probabilities(task.store, chunk, joined_probabilities(found))
