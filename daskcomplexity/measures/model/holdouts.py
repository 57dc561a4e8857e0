"""The model's holdouts, which stand at the top of the summary."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from ...engine.executor import Executor
from ...engine.product import Workload
from ...engine.run import Run
from ...learning.holdouts.choice import QuickModel
from ...learning.holdouts.findings import Figures, HoldoutFindings
from ...learning.holdouts.preparing import MOST_SCREENED_ROWS
from ...learning.holdouts.running import run_holdouts
from ...learning.holdouts.sample import LARGEST_SAMPLE
from ...learning.learner import load_stored_plan
from ...storage.view import StoredRun
from ..base import F, Findings
from .findings import ModelFindings

Audit = Callable[[Executor, Run], Findings[ModelFindings]]

MOST_ROWS_BY_STEP = {"holdouts.screen": MOST_SCREENED_ROWS, "holdouts.confirm": LARGEST_SAMPLE}


def holdout_seconds(workload: Workload) -> dict[str, float]:
    """Most tables need only the screen."""
    return {"holdouts.screen.fit": 1e-4 * min(workload.rows, MOST_SCREENED_ROWS) * workload.widening}


def with_holdouts(audit: Audit, executor: Executor, run: Run) -> Findings[ModelFindings]:
    findings = audit(executor, run)
    return replace(findings, beside={"holdouts": _holdouts_of(executor, run, findings.summary)})


def with_stored_holdouts(audit: Callable[[Executor, Run], Findings[F]], executor: Executor, run: Run) -> Findings[F]:
    """Scored rows may share the stored rows' people, days and leaks, so what failed there is still in doubt."""
    return replace(audit(executor, run), beside={"holdouts": StoredRun(run.reference).summary.get("holdouts", [])})


def _holdouts_of(executor: Executor, run: Run, model: ModelFindings) -> list[HoldoutFindings]:
    # Nothing shows how the rows were held out for the user's own probabilities, and their model cannot be refitted.
    if model["auc"] is None or model["given_probabilities"]:
        return []
    figures = cast(Figures, {name: value for name, value in model.items() if name in Figures.__annotations__})
    quick_model = QuickModel(
        figures, model["beats_chance"], model["loss_left"], model["weights"], bool(model["counted_columns"])
    )
    return run_holdouts(executor, run, load_stored_plan(run.store), quick_model)
