"""The checks that make a job exit with 3: limits on hardness, and drift."""

from typing import Any, NamedTuple

from ..errors import InputError, Notice, counted, quoted
from ..measures.drift import doubt_about
from ..storage.view import StoredRun
from .jobfile import JobOptions

_MOST_NAMED = 4


class Gate(NamedTuple):
    """`name` is the option that asked for it. A limit's `value` is None where no row has a label."""

    name: str
    failed: bool
    sentence: str
    value: float | None = None
    limit: float | None = None


def require_checkable(job: JobOptions, measures: tuple[str, ...], baseline: StoredRun | None) -> None:
    if job.limits_hardness and ("mrca" not in measures or (baseline and "mrca" not in baseline.settings.measures)):
        raise InputError('A limit on hardness needs "mrca" among the measures, in the baseline too.')
    if baseline and job.max_hardness_increase is not None and baseline.summary["hardness"] is None:
        raise InputError("The baseline has no labelled rows, and so no hardness. Give another as --baseline.")


def check_gates(job: JobOptions, summary: dict[str, Any], baseline: StoredRun | None) -> list[Gate]:
    gates = []
    if job.max_hardness is not None:
        gates.append(_limit("max_hardness", "max_hardness", summary, job.max_hardness))
    if baseline and job.max_hardness_increase is not None:
        limit = baseline.summary["hardness"] + job.max_hardness_increase
        words = "the baseline's plus max_hardness_increase"
        gates.append(_limit("max_hardness_increase", words, summary, limit))
    if job.fail_on_drift and "drift" in summary:
        gates.append(_drift([summary[key] for key in ("drift", "baseline_drift") if key in summary]))
    return gates


def _limit(name: str, words: str, summary: dict[str, Any], limit: float) -> Gate:
    if summary["reading"].get("task") == "multilabel":
        return Gate(
            name, True, f"Sets of labels have no hardness to hold to {words}. Leave that option out.", None, limit
        )
    if (hardness := summary["hardness"]) is None:
        return Gate(name, True, f"No row has a label, so hardness cannot be held to {words}.", None, limit)
    side = "above" if hardness > limit else "within"
    sentence = f"Mean hardness is {hardness:.4f}, {side} {words} ({limit:.4f})."
    if doubt := doubt_about(summary):
        sentence += f" That is no evidence, since {doubt}."
    return Gate(name, hardness > limit, sentence, hardness, limit)


def _drift(drifts: list[dict[str, Any]]) -> Gate:
    if not any(drift["drifted"] for drift in drifts):
        return Gate("fail_on_drift", False, "No drift was found.")
    columns = dict.fromkeys(change["column"] for drift in drifts for change in drift["columns"])
    labels = dict.fromkeys(change["label"] for drift in drifts for change in drift["classes"])
    classes = [label for label in labels if label is not None]
    places = [
        f"{counted(len(names), noun)} ({quoted(names, _MOST_NAMED)})"
        for names, noun in ((columns, "column"), (classes, "class"))
        if names
    ]
    if None in labels:
        places.append("the labels")
    where = f"in {' and in '.join(places)}" if places else "outside the stored data"
    return Gate("fail_on_drift", True, f"The rows have drifted {where}.")


def unpinned_space(job: JobOptions, stored: StoredRun) -> list[Notice]:
    """A limit that was set in one kind of space means something else in the other."""
    left_pca = stored.space == "learned" and stored.settings.space == "auto" and not stored.scored
    if not (left_pca and job.limits_hardness and job.baseline is None):
        return []
    text = (
        'space="auto" left PCA for the learned space, where hardness is on another scale, so a limit that was set '
        "under PCA does not apply. Pin the space with --space pca or --space learned, or give a --baseline."
    )
    return [Notice("unpinned_space", text)]
