"""A whole measure in one file: how far each row's first column lies from its mean."""

from typing import TypedDict

from daskcomplexity.answers.report.blocks import Section
from daskcomplexity.answers.report.presentation import Presentation
from daskcomplexity.engine.product import Resources
from daskcomplexity.errors import Notice
from daskcomplexity.measures.base import Findings, Measure, RowArray, Total
from daskcomplexity.spaces.survey import survey
from daskcomplexity.storage.table import load_table, read_rows
from daskcomplexity.storage.view import StoredRun


class ToyFindings(TypedDict):
    centre: float


def _compute(executor, run):
    return _offsets_from(executor, run, float(executor.shared(survey, run).moments.mean[0]))


def _score(executor, run):
    return _offsets_from(executor, run, StoredRun(run.reference).summary["toy"]["centre"])


def _offsets_from(executor, run, centre):
    executor.step(run.store, "toy", _write, [(chunk, centre) for chunk in load_table(run.store).chunks])
    return Findings(ToyFindings(centre=centre), [Notice("toy", "It is only a toy.")])


def _write(task, chunk, centre):
    rows = read_rows(task.store, chunk)
    task.store.write_chunk(rows.row[0], {"offset": abs(rows.numeric[:, 0] - centre)})


def _sentence(summary):
    return f"The first column is centred on {summary['toy']['centre']:.3f}."


MEASURE = Measure(
    name="toy",
    compute=_compute,
    score=_score,
    # Far more than it needs, so that they show in a plan.
    resources=lambda workload: Resources(task_bytes=3e9, disk_bytes_per_row=1e6),
    arrays=(RowArray("offset", "f8", Total.MEAN),),
    ranks_by="offset",
)

PRESENTATION = Presentation(
    lambda summary: [_sentence(summary)],
    details=(lambda facts: Section("toy", "Where is the centre?", _sentence(facts.summary)),),
)
