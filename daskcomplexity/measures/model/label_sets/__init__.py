"""The label audit for sets of labels. See docs/method/label-sets.md.

companions         what a row's other labels say of each label
noise, estimating  how often each label is missing or spurious
formulas           each row's scores, and the labels to add and to remove
figures, verdict   the summary
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from ....engine.executor import Executor
from ....engine.reduction import Arrays, Reduction, added, reduce_now
from ....engine.run import Run
from ....errors import Notice
from ....learning.folds import read_groups
from ....learning.holdouts.choice import QuickModel
from ....learning.holdouts.findings import Figures, HoldoutFindings
from ....learning.holdouts.running import run_holdouts
from ....learning.label_sets.given import notices_on_given
from ....learning.label_sets.holdouts import MOST_TESTED_LABELS, HeldLabel, SetScoring
from ....learning.label_sets.predictions import predict_scored_sets, predict_sets_out_of_fold, read_label_p
from ....learning.learner import load_stored_plan
from ....learning.report import LearnerReport
from ....storage.label_sets import packed, read_sets
from ....storage.missing import empty_rows
from ....storage.reviews import reviewed_rows
from ....storage.table import load_table, read_rows
from ....storage.target import NO_LABEL, load_target, read_labels
from ....storage.view import StoredRun
from ...base import Findings, Measure, RowArray, Total
from .. import label_noise
from ..batches import batch_of
from ..figures import learned
from ..formulas import SUSPECT_CHANCE
from ..tallies import exact_sum
from . import figures, formulas
from .estimating import estimate_set_noise
from .findings import SetFindings
from .noise import load_set_noise
from .verdict import judge

_CELLS_AT_ONCE = 2**19


def _compute(executor: Executor, run: Run) -> Findings[SetFindings]:
    model = _audit(executor, run, executor.shared(predict_sets_out_of_fold, run))
    notices: list[Notice] = notices_on_given(run.store) if model["given_probabilities"] else []
    return Findings(model, notices, beside={"holdouts": _holdouts(executor, run, model)})


def _score(executor: Executor, run: Run) -> Findings[SetFindings]:
    """Scored rows may share the stored rows' people, days and leaks, so what failed there is still in doubt."""
    model = _audit(executor, run, executor.shared(predict_scored_sets, run))
    return Findings(model, beside={"holdouts": StoredRun(run.reference).summary["holdouts"]})


def _audit(executor: Executor, run: Run, report: LearnerReport) -> SetFindings:
    store, table, target = run.store, load_table(run.store), load_target(run.store)
    with executor.stage("measures", "model"):
        if has_noise := bool(report.labels_beating_chance):
            estimate_set_noise(executor, run, report)
        reduction = Reduction(partial(_write_chunk, run, has_noise), added, bulky=figures.is_bulky(target))
        totals = reduce_now(executor, store, "measures.model", len(table.chunks), reduction)
    noise = load_set_noise(store) if has_noise else None
    findings: dict[str, Any] = {
        "labels": figures.by_label(totals, target, report, noise),
        **figures.reached(totals, table.group is not None),
        "suspects": int(totals["suspects"]),
        "unlikely_labels": int(totals["suspects"] - totals["likely_wrong"]),
        "unjudged": int(target.labelled - totals["judged"]),
        **figures.wrong_sets(totals, target, noise, report.beats_chance),
        "given_probabilities": run.settings.probabilities is not None,
    }
    fitted = {name: value for name, value in learned(report).items() if name in SetFindings.__annotations__}
    return cast(SetFindings, findings | fitted)


def _write_chunk(run: Run, has_noise: bool, chunk: int) -> Iterator[Arrays]:
    store, table = run.store, load_table(run.store)
    span, shares = table.span(chunk), load_target(run.reference).label_shares
    p, members, groups = read_label_p(store, span), read_sets(store, span), read_groups(store, chunk)
    labelled, is_reviewed = read_labels(store, span) != NO_LABEL, reviewed_rows(store, span)
    judged = labelled & ~empty_rows(table, read_rows(store, chunk))
    batch, noise = batch_of(np.r_[span] if groups is None else groups), load_set_noise(store) if has_noise else None
    parts, totals, size = [], None, max(_CELLS_AT_ONCE // len(shares), 1)
    for rows in (slice(start, start + size) for start in range(0, len(p), size)):
        scores = formulas.row_scores(
            p[rows], members[rows], labelled[rows], judged[rows], is_reviewed[rows], shares, noise
        )
        kept, suspect = labelled[rows], scores["suspect"]
        counts = figures.tally(p[rows][kept], members[rows][kept, : len(shares)], shares, batch[rows][kept]) | {
            "suspects": suspect.sum(),
            "likely_wrong": (suspect & (scores["chance_wrong"] > SUSPECT_CHANCE)).sum(),
            "judged": judged[rows].sum(),
            "chance_wrong": exact_sum(scores["chance_wrong"]),
            "changes": np.array([scores[name][suspect].sum(axis=0) for name in ("to_add", "to_remove")]),
        }
        totals = counts if totals is None else added(totals, counts)
        parts.append({name: packed(values) if values.ndim == 2 else values for name, values in scores.items()})
    store.write_chunk(span.start, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    yield cast(Arrays, totals)


def _holdouts(executor: Executor, run: Run, model: SetFindings) -> list[HoldoutFindings]:
    # Nothing shows how the rows were held out for the user's own probabilities, and their model cannot be refitted.
    if model["auc"] is None or model["given_probabilities"]:
        return []
    labels = [
        HeldLabel(position, label["label"], (label["share"] or 0) > 0.5, label["auc"])
        for position, label in enumerate(model["labels"])
        if label["auc"] is not None and (label["beats_chance"] or not any(x["beats_chance"] for x in model["labels"]))
    ]
    shares = load_target(run.store).label_shares
    commonest = sorted(labels, key=lambda label: abs(shares[label.position] - 0.5))[:MOST_TESTED_LABELS]
    reached = cast(Figures, {name: value for name, value in model.items() if name in Figures.__annotations__})
    quick_model = QuickModel(reached, model["beats_chance"], model["loss_left"], model["weights"])
    scoring = SetScoring(commonest, len(shares)).scoring
    return run_holdouts(executor, run, load_stored_plan(run.store), quick_model, scoring)


MEASURE = Measure(
    name="model",
    compute=_compute,
    score=_score,
    arrays=(
        RowArray("suggested", "u1", sets=True),
        RowArray("to_add", "u1", sets=True),
        RowArray("to_remove", "u1", sets=True),
        RowArray("doubted", "i4", column=False),
        RowArray("confidence", "f8"),
        RowArray("suspicion", "f8"),
        RowArray("chance_wrong", "f8"),
        RowArray("ambiguity", "f8", Total.MEAN),
        RowArray("suspect", "?", Total.COUNT),
    ),
    members=(label_noise.GROUP,),
    judge=judge,
)
