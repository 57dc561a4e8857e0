"""What has changed from one table to another. `score` runs it as a measure, and the command line against a baseline."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...errors import Notice
from ...search.distance import Distance
from ...spaces.robust import PLAIN, RobustScales
from ...storage.table import load_table, read_rows
from ...storage.target import NO_LABEL, read_labels
from ...storage.view import StoredRun
from ..base import Findings, Measure, RowArray, Summary
from ..verdict import Verdict
from .census import Census, take_census
from .changes import Change, Drift, percent
from .classes import aligned_classes, class_changes
from .columns import column_changes, steady_columns
from .correlations import MOST_COLUMNS, correlation_changes
from .evidence import Pair, Shares, threshold_for
from .findings import DriftFindings
from .label_sets import set_changes
from .labels import label_changes
from .outside import build_fence, lie_outside
from .quantity import quantity_changes

_FENCE = "drift.fence/0"
_MANY = 0.2
"""The share of rows outside the stored data, or without neighbours, from which a verdict means nothing."""
_USUALLY_OUTSIDE, _TOO_MANY_OUTSIDE = 0.04, 0.1


def find_drift(before: Census, after: Census, seed: int) -> Drift:
    pair = Pair(before, after)
    columns, unchecked = column_changes(pair), []
    if len(steady := steady_columns(pair, columns)) > MOST_COLUMNS:
        unchecked.append(f"Correlations were compared among the first {MOST_COLUMNS:,} columns only.")
    columns += correlation_changes(pair, steady)
    if not (before.target.labelled and after.target.labelled):
        return Drift(columns, [], [*unchecked, "There are no labels to compare, so only the columns were compared."])
    compare = _OF_LABELS[after.target.kind] if before.target.kind == after.target.kind else _change_of_kind
    changes, reason = compare(pair, steady_columns(pair, columns), seed)
    if reason:
        unchecked.append(f"Whether the labels still fit the rows was not checked, because {reason}.")
    return Drift(columns, changes, unchecked)


def _class_changes(pair: Pair, steady: list[dict[str, Any]], seed: int) -> tuple[list[Change], str | None]:
    classes = aligned_classes(pair)
    if (misfits := label_changes(pair, classes, steady, seed)) is not None:
        return class_changes(pair, classes) + misfits, None
    reason = "there are too few labelled rows" if steady else "no column other than a date is as it was"
    return class_changes(pair, classes), reason


def _change_of_kind(pair: Pair, steady: list[dict[str, Any]], seed: int) -> tuple[list[Change], str | None]:
    was, now = (_KINDS[census.target.kind] for census in (pair.before, pair.after))
    text = f"The label was read as {was}, and now as {now}. Give both runs the same --task (task=)."
    return [Change(None, "type", text, {"before": was, "after": now})], "the label is of another kind"


_KINDS = {"classification": "classes", "regression": "a quantity", "multilabel": "sets of labels"}
# Each gives the label's changes, and the reason if the labels' fit to the rows could not be checked.
_OF_LABELS = {"classification": _class_changes, "regression": quantity_changes, "multilabel": set_changes}


class _Outside(NamedTuple):
    rows: int
    labelled: int


def _score(executor: Executor, run: Run) -> Findings[DriftFindings]:
    seed, table = run.settings.random_state, load_table(run.store)
    with executor.stage("drift"):
        before, after = executor.side_by_side(
            *(partial(take_census, executor, store, seed) for store in (run.reference, run.store))
        )
        run.store.work.write_arrays(_FENCE, dict(build_fence(before, _stored_scales(run), seed)))
        marking = executor.submit(run.store, "drift.outside", _mark_chunk, [(chunk,) for chunk in table.chunks])
        drift = find_drift(before, after, seed)
        outside = _Outside(*map(sum, zip(*executor.outcomes(marking))))
    summary, many = drift.as_summary(), outside_notice(before.table.rows, outside.rows, table.rows)
    summary["drifted"] |= bool(many)
    summary["outside"] = {
        "rows": outside.rows,
        "labelled_rows": outside.labelled,
        "sentence": many[0].text if many else None,
    }
    return Findings(summary, drift.notices() + many)


def _stored_scales(run: Run) -> RobustScales:
    return Distance.load(run.reference).robust if Distance.is_in(run.reference) else PLAIN


def outside_notice(stored_rows: int, outside: int, rows: int) -> list[Notice]:
    """Rows can leave the stored data though no single column has changed."""
    shares = Shares(_USUALLY_OUTSIDE * stored_rows, stored_rows, outside, rows)
    if shares.now < _TOO_MANY_OUTSIDE or shares.log_likelihood_ratio <= threshold_for(2):
        return []
    text = (
        f"{outside:,} of the {rows:,} new rows ({percent(shares.now)}) lie outside the stored data, so their scores "
        'and suggested labels are guesses. The column "outside" marks them.'
    )
    return [Notice("drift_outside", text)]


def _mark_chunk(task: Task, chunk: int) -> _Outside:
    table, rows = load_table(task.store), read_rows(task.store, chunk)
    outside = lie_outside(task.store.work.read_arrays(_FENCE), table, rows)
    task.store.write_chunk(table.span(chunk).start, {"outside": outside})
    labels = read_labels(task.store, table.span(chunk))
    return _Outside(int(outside.sum()), int(np.count_nonzero(outside & (labels != NO_LABEL))))


def weigh_verdict(run: Run, summary: Summary) -> None:
    """Scored rows without neighbours have no rivals, and would pass for easy. With many, the verdict is undecided."""
    summary["drift"]["doubt"] = doubt = _doubt(run, summary) if summary["labelled_rows"] else None
    if doubt and "verdict" in summary:
        sentence = f"There is no telling how hard these rows are: {doubt}, so their scores are no evidence."
        summary["verdict"] = Verdict("undecided", sentence)._asdict()


def doubt_about(summary: Summary) -> str | None:
    """Why a run's scores are no evidence, as a clause, if that is so."""
    return summary.get("drift", {}).get("doubt")


def _doubt(run: Run, summary: Summary) -> str | None:
    if (outside := summary["drift"]["outside"]["labelled_rows"] / summary["labelled_rows"]) >= _MANY:
        return f"{percent(outside)} of the new labelled rows lie outside the stored data"
    if (isolated := _isolated_share(summary)) >= _isolated_share(StoredRun(run.reference).summary) + _MANY:
        return f"{percent(isolated)} of the new labelled rows have no neighbour among the stored rows"
    return None


def _isolated_share(summary: Summary) -> float:
    return (summary.get("isolated") or 0) / summary["labelled_rows"]


MEASURE = Measure(name="drift", compute=_score, score=_score, arrays=(RowArray("outside", bool),))
