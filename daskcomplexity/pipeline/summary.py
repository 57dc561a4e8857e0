"""Total the rows' scores by class and by region, and put the run into a summary that is ready for JSON."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, added, reduce_now
from ..engine.run import Run
from ..errors import Notice, counted, quoted
from ..learning.predictions import read_report
from ..learning.product import PREDICTIONS
from ..learning.report import LearnerReport
from ..measures import measures_named, products_of
from ..measures.base import Findings, Measure, RowArray, Summary, Total
from ..measures.drift import weigh_verdict
from ..measures.verdict import Verdict, judge
from ..settings import MEASURES
from ..storage.reviews import DROP, load_reviewed
from ..storage.table import load_table, reference_rows
from ..storage.target import NO_LABEL, Target, load_target, read_labels
from ..storage.view import StoredRun
from .reviewing import review_findings, review_notices

ByMeasure = Mapping[Measure[Any], Findings[Any]]

_NOT_MEASURED = "This measure was not among `measures`."
_NEEDS_ONE_CLASS = "This measure needs one class a row, and these rows have sets of labels."
_NO_LABELS = "No row has a label."


def summary_of_analysis(executor: Executor, run: Run, reading: Findings[Summary], findings: ByMeasure) -> Summary:
    """The totals and the findings come first, then each measure's conclusions from them, and the verdict last."""
    summary, notices = _gathered(executor, run, reading, findings)
    if run.settings.reviews:
        summary["reviews"] = review_findings(run.store, summary)
        notices += review_notices(run.store)
    notices += _conclusions(run, summary)
    has_model = PREDICTIONS in products_of(run.settings)
    _add_verdict(summary, notices, findings, read_report(run.store) if has_model else None)
    return _with_notices(summary, notices)


def summary_of_scores(executor: Executor, run: Run, reading: Findings[Summary], findings: ByMeasure) -> Summary:
    """The same for new rows, whose verdict is withdrawn if too many lie outside the stored data."""
    summary, notices = _gathered(executor, run, reading, findings)
    notices += [*_unlabelled_rows(summary), *_unseen_labels(run)]
    for measure in findings:
        notices += measure.conclude_score(run, summary) if measure.conclude_score else []
    # What fitting found is about the stored rows' labels, and says nothing of these.
    _add_verdict(summary, notices, findings, None)
    weigh_verdict(run, summary)
    return _with_notices(summary, notices)


def _add_verdict(
    summary: Summary, notices: Sequence[Notice], findings: ByMeasure, report: LearnerReport | None
) -> None:
    codes, own_judge = (
        {notice.code for notice in notices},
        next((measure.judge for measure in findings if measure.judge), None),
    )
    if verdict := own_judge(summary, codes, report is None) if own_judge else judge(summary, codes, report):
        word, sentence = verdict
        if "bands" in summary["reading"] and not own_judge:
            sentence += " Here the classes are the label's quantile bands."
        summary["verdict"] = Verdict(word, sentence)._asdict()


def _gathered(
    executor: Executor, run: Run, reading: Findings[Summary], findings: ByMeasure
) -> tuple[Summary, list[Notice]]:
    table, target = load_table(run.store), load_target(run.store)
    regions = [name for found in findings.values() for name in found.regions]
    overall, classes, by_region = _totals(executor, run, regions)
    means = [array.name for array in _totalled(run.settings.measures, target) if array.total is Total.MEAN]
    absent = [measure.name for measure in measures_named(MEASURES) if measure.at_top and measure not in findings]
    nulls = {array.name: _NOT_MEASURED for array in _totalled(absent, target) if array.total is Total.MEAN}
    nulls |= {name: _NO_LABELS for name in means if overall[name] is None}
    overall.pop("reason", None)
    if target.is_sets:
        # The strata of sets would mean nothing to a reader, and a row's scores belong to no single label.
        classes, means = (
            [{"label": label, "rows": rows} for label, rows in zip(target.labels, target.label_rows) if rows],
            [],
        )
        nulls |= {array.name: _NEEDS_ONE_CLASS for array in _totalled(absent, target) if array.total is Total.MEAN}
    summary: Summary = {
        **overall,
        "rows": table.rows,
        "labelled_rows": target.labelled,
        "unlabelled_rows": table.rows - target.labelled - int((load_reviewed(run.store).answer == DROP).sum()),
        "reference_rows": reference_rows(run.reference),
        "balanced": {name: _mean_of_known([figures[name] for figures in classes]) for name in means},
        "null_reasons": nulls,
        **dict.fromkeys(nulls),
        "classes": classes,
        "regions": by_region,
        "sampling": {},
        "probe_loss": None,
        "reading": reading.summary,
    }
    for measure, found in findings.items():
        part = deepcopy(found.summary if measure.at_top else {measure.name: found.summary, **found.beside})
        summary |= part | {"sampling": summary["sampling"] | part.get("sampling", {})}
    summary["method"] = (
        "exact" if all(space["method"] == "exact" for space in summary["sampling"].values()) else "sampled"
    )
    return summary, [notice for found in (reading, *findings.values()) for notice in found.notices]


def with_other_regions(executor: Executor, run: Run, stored: StoredRun, regions: list[str]) -> Summary:
    """A stored run's summary, for a copy of it that has other regions."""
    summary = deepcopy(stored.summary)
    drawn_anew = {notice.code for notice in _conclusions(replace(run, settings=stored.settings), summary)}
    summary["regions"] = _totals(executor, run, regions)[2]
    kept = [notice for notice in stored.notices if notice.code not in drawn_anew]
    return _with_notices(summary, kept + _conclusions(run, summary))


def _with_notices(summary: Summary, notices: Sequence[Notice]) -> Summary:
    return summary | {
        "warnings": [notice.text for notice in notices],
        "warning_codes": [notice.code for notice in notices],
    }


def _conclusions(run: Run, summary: Summary) -> list[Notice]:
    notices = _unlabelled_rows(summary)
    for measure in measures_named(run.settings.measures, load_target(run.store).kind):
        notices += measure.conclude(run, summary) if measure.conclude else []
    return notices


def _unlabelled_rows(summary: Summary) -> list[Notice]:
    text = (
        f"{counted(summary['unlabelled_rows'], 'row')} without a label: they are no one's neighbours, and have NaN "
        "scores and region -1."
    )
    if summary["reading"].get("task") != "regression":
        text += " If a class is spelled like a missing value (NA, ?), set --na-values."
    return [Notice("unlabelled_rows", text)] if summary["unlabelled_rows"] and summary["labelled_rows"] else []


def _unseen_labels(run: Run) -> list[Notice]:
    unseen = load_target(run.store).classes[len(load_target(run.reference).classes) :]
    effect = (
        "the model never suggests or doubts them"
        if load_target(run.store).is_sets
        else "all neighbours of those rows are rivals"
    )
    text = f"The stored rows lack the labels {quoted(unseen)}, so {effect}."
    return [Notice("unseen_labels", text)] if unseen else []


def _totalled(measures: Sequence[str], target: Target) -> list[RowArray]:
    return [array for measure in measures_named(measures, target.kind) for array in measure.arrays if array.total]


def _totals(executor: Executor, run: Run, regions: list[str]) -> tuple[dict[str, Any], list[Any], list[Any]]:
    """The figures of all labelled rows, of each class that has rows, and of each region."""
    table, target, members = load_table(run.store), load_target(run.store), run.store.header()["members"]
    arrays = [array for array in _totalled(run.settings.measures, target) if array.name in members]
    squared = {array.name: array.total is Total.ROOT_MEAN_SQUARE for array in arrays}
    reduction = Reduction(partial(_chunk_totals, run, squared, len(regions)), added)
    totals, mix = reduce_now(executor, run.store, "summary", len(table.chunks), reduction).values()
    by_class, by_region = totals[: len(target.classes)], totals[len(target.classes) :]
    figures = partial(_figures, run, arrays)
    return (
        figures(by_class.sum(axis=0)),
        [{"label": label, **figures(sums)} for label, sums in zip(target.classes, by_class) if sums[0]],
        [
            {"region": k, "name": name, **figures(sums), **_largest_class(target, mix[k])}
            for k, (name, sums) in enumerate(zip(regions, by_region))
        ],
    )


def _largest_class(target: Target, rows: np.ndarray) -> dict[str, Any]:
    if not rows.any():
        return {}
    return {"largest_class": {"label": target.classes[rows.argmax()], "share": float(rows.max() / rows.sum())}}


def _chunk_totals(run: Run, squared: dict[str, bool], regions: int, chunk: int) -> Iterator[Arrays]:
    """`totals` is (classes + regions, 1 + 2 · scores): the rows, then each score's sum and the rows that lack it.

    `mix` is (regions, classes): the rows.
    """
    table, target = load_table(run.store), load_target(run.store)
    span, totals = table.span(chunk), np.zeros((len(target.classes) + regions, 1 + 2 * len(squared)))
    labels = read_labels(run.store, span)
    keep, arrays = labels != NO_LABEL, run.store.read_all([*squared, *(["region"] if regions else [])], span)
    keys = [labels[keep], *([len(target.classes) + arrays["region"][keep]] if regions else [])]
    columns: list[Any] = [None]
    for name, square in squared.items():
        scores = arrays[name][keep].astype(np.float64) ** (2.0 if square else 1.0)
        columns += [np.nan_to_num(scores), np.isnan(scores)]
    for column, weights in enumerate(columns):
        for key in keys:
            totals[:, column] += np.bincount(key, weights, len(totals))
    mix = np.zeros((regions, len(target.classes)), np.int32)
    if regions:
        mix += np.bincount((keys[1] - mix.shape[1]) * mix.shape[1] + keys[0], minlength=mix.size).reshape(mix.shape)
    yield {"totals": totals, "mix": mix}


def _figures(run: Run, arrays: list[RowArray], sums: np.ndarray) -> dict[str, Any]:
    if not (rows := int(sums[0])):
        return {
            "rows": 0,
            **{array.name: None for array in arrays if array.total is Total.MEAN},
            "reason": "No row is here.",
        }
    figures: dict[str, Any] = {"rows": rows}
    for array, total, lacking in zip(arrays, sums[1::2], sums[2::2]):
        mean = float(total / (rows - lacking)) if lacking < rows else None
        root = mean**0.5 if mean and array.total is Total.ROOT_MEAN_SQUARE else mean
        figures[array.name] = int(total) if array.total is Total.COUNT else root
    for measure in measures_named(run.settings.measures):
        if measure.derive_figures:
            measure.derive_figures(figures)
    return figures


def _mean_of_known(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
