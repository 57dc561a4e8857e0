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
from ....storage.target import load_target
from ...base import Findings
from .findings import QuantityFindings, few_suspects_hide_signal

_FIGURES = ("r2", "r2_error", "mae", "mae_error", "baseline_mae", "baseline_mae_error")


def with_holdouts(
    audit: Callable[[Executor, Run], Findings[QuantityFindings]], executor: Executor, run: Run
) -> Findings[QuantityFindings]:
    findings = audit(executor, run)
    model, holdouts = findings.summary, []
    if model["r2"] is not None and not model["given_probabilities"]:
        left_out = "suspect" if few_suspects_hide_signal(model, load_target(run.store).labelled) else None
        errors = model["without_suspects"] if left_out else model
        figures: Any = {name: value for name, value in errors.items() if name in _FIGURES}
        weights = dict(model["weights"])
        weights["linear"] = weights.get("linear", 0) + weights.pop("log_linear", 0)
        quick = QuickModel(
            figures, model["beats_chance"], model["loss_left"], weights, bool(model["counted_columns"]), left_out
        )
        holdouts = run_holdouts(executor, run, load_stored_plan(run.store), quick, SCORING)
    return replace(findings, beside={"holdouts": holdouts})
