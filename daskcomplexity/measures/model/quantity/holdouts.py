"""A quantity's holdouts, which stand at the top of the summary."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ....engine.executor import Executor
from ....engine.run import Run
from ....learning.holdouts.choice import QuickModel
from ....learning.holdouts.running import run_holdouts
from ....learning.learner import load_stored_plan
from ....learning.regression.holdouts import SCORING
from ...base import Findings
from .findings import QuantityFindings

_FIGURES = ("r2", "r2_error", "mae", "mae_error", "baseline_mae", "baseline_mae_error")


def with_holdouts(
    audit: Callable[[Executor, Run], Findings[QuantityFindings]], executor: Executor, run: Run
) -> Findings[QuantityFindings]:
    findings = audit(executor, run)
    model, holdouts = findings.summary, []
    if model["r2"] is not None and not model["given_probabilities"]:
        figures: Any = {name: value for name, value in model.items() if name in _FIGURES}
        weights = dict(model["weights"])
        weights["linear"] = weights.get("linear", 0) + weights.pop("log_linear", 0)
        quick = QuickModel(figures, model["beats_chance"], model["loss_left"], weights, bool(model["counted_columns"]))
        holdouts = run_holdouts(executor, run, load_stored_plan(run.store), quick, SCORING)
    return replace(findings, beside={"holdouts": holdouts})
