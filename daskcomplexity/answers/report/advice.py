"""What to do next, for the top of the report and of the command's output."""

from . import faults
from .blocks import Advice, Urgency
from .facts import Facts
from .presentation import presentation_of_target

_MOST_ADVICE = 5


def advice_from_summary(facts: Facts) -> list[Advice]:
    """The report's advice, but for what needs another pass over the rows, as that on slices does."""
    advice = [*presentation_of_target(facts.summary).advice(facts), *faults.advice(facts)]
    return [step for step, _ in most_urgent([(step, "") for step in advice] + advice_on_changes(facts))]


def most_urgent(advice: list[tuple[Advice, str]]) -> list[tuple[Advice, str]]:
    """Going ahead is not advised beside a fault that must be mended first."""
    blocked = any(step.urgency <= Urgency.LABELS for step, _ in advice)
    kept = [pair for pair in advice if not (blocked and pair[0].urgency is Urgency.TRAIN)]
    return sorted(kept, key=lambda pair: pair[0].urgency)[:_MOST_ADVICE]


def advice_on_changes(facts: Facts) -> list[tuple[Advice, str]]:
    drifted = any(facts.summary.get(key, {}).get("drifted") for key in ("drift", "baseline_drift"))
    if drifted:
        reason = "Until the changes are explained, the figures below may show a fault and not the problem itself."
        return [(Advice(Urgency.CHANGE, "Find out why the rows have changed.", reason), "changes")]
    failed = [gate["sentence"] for gate in facts.summary.get("gates", []) if gate["failed"]]
    return [(Advice(Urgency.CHANGE, "Find out why a check failed.", " ".join(failed)), "changes")] if failed else []
