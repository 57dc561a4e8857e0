"""Sum the rows' scores by class and by region, and put the run into a JSON-ready summary."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine.executor import Executor, Task, groups
from ..engine.run import PROBE, SHELL, Run
from ..measures import mrca
from ..measures.verdict import against_chance, verdict
from ..search.count import Counted
from ..spaces.space import load_space
from ..storage.table import NO_LABEL, load_table
from .advice import class_warnings, ladder_warning

_SCORES = {PROBE: ("mri", "mri_chance", "hardness", "isolated", "mri_error"), SHELL: ("variation", "cohesiveness")}
_MEANS = ("mri", "mri_chance", "hardness", "variation", "cohesiveness")
_NOT_MEASURED = "This measure was not among `measures`."


@dataclass
class Facts:
    """What the earlier stages learned, beyond the arrays."""

    reading: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    sampling: dict[str, Any] = field(default_factory=dict)
    probe_loss: dict[str, Any] | None = None


def describe_counting(run: Run, name: str, counted: Counted, rung_pairs: list[float] | None, facts: Facts) -> None:
    """Store the space's shell statistics, and note how it was sampled."""
    space, rows = load_space(run.store, name), load_table(run.store).labelled
    neighbors, rival_shares, filled = counted.shell_totals
    last = space.shells if name == PROBE else int(np.flatnonzero(filled).max(initial=0)) + 1
    statistics = {
        "radius": space.step * np.arange(1, space.shells + 1),
        "neighbors": neighbors / rows,
        "rival_share": np.where(filled > 0, rival_shares / np.maximum(filled, 1), np.nan),
        "empty_share": 1 - filled / rows,
    }
    run.store.write_attributes("shells", {})
    run.store.put(f"shells/{name}", np.column_stack(list(statistics.values()))[:last], f"{name}_shell", "statistic")
    share = counted.references / load_table(run.reference).labelled
    facts.sampling[name] = {
        "method": "exact" if space.rates == [1.0] else "sampled",
        "rungs": len(space.rates),
        "reference_share": share,
        "dimensions": space.transform.columns,
        "shell_width": space.step,
    }
    if share < 1:
        facts.warnings.append(ladder_warning(name, share, max(rung_pairs) if rung_pairs else None))


def summarize(executor: Executor, run: Run, facts: Facts) -> dict[str, Any]:
    table = load_table(run.store)
    names = [score for space in run.spaces for score in _SCORES[space]]
    regions = len(run.store.read("centroids")) if PROBE in run.spaces else 0
    jobs = [(names, regions, group) for group in groups(len(table.chunks))]
    executor.step(run.store, "summary", _totals, jobs)
    parts = (arrays["totals"] for arrays in run.store.work.read_step("summary", len(jobs)))
    totals = sum(parts, np.zeros(1))
    by_class, by_region = totals[: len(table.classes)], totals[len(table.classes) :]

    overall = _means(by_class.sum(axis=0), names)
    classes = [{"label": label, **_means(sums, names)} for label, sums in zip(table.classes, by_class) if sums[0]]
    summary = {
        **overall,
        "rows": table.rows,
        "labelled_rows": table.labelled,
        "unlabelled_rows": table.rows - table.labelled,
    }
    summary["reference_rows"] = load_table(run.reference).labelled
    summary["balanced"] = {name: float(np.mean([own[name] for own in classes])) for name in _MEANS if name in names}
    summary["null_reasons"] = {name: _NOT_MEASURED for name in _MEANS if name not in names}
    summary |= dict.fromkeys(summary["null_reasons"])
    if SHELL in run.spaces:
        summary["cohesiveness_per_row"] = overall["cohesiveness"] / (summary["reference_rows"] - (not run.scoring))
    if PROBE in run.spaces:
        summary["verdict"] = _verdict(overall, facts.probe_loss)
    summary["method"] = "exact" if all(own["method"] == "exact" for own in facts.sampling.values()) else "sampled"
    summary["classes"] = classes
    summary["regions"] = [
        {"region": number, "name": name, **_means(sums, names)}
        for number, (name, sums) in enumerate(zip(mrca.region_names(regions), by_region))
    ]
    summary |= {"sampling": facts.sampling, "reading": facts.reading, "probe_loss": facts.probe_loss}
    summary["warnings"] = facts.warnings + class_warnings(run, summary)
    return summary


def _means(sums: np.ndarray, names: list[str]) -> dict[str, Any]:
    rows = int(sums[0])
    if not rows:
        return {"rows": 0, **dict.fromkeys(name for name in _MEANS if name in names), "reason": "No row is here."}
    means: dict[str, Any] = {"rows": rows, **{name: float(total / rows) for name, total in zip(names, sums[1:])}}
    if "mri" in names:
        means["isolated"] = int(sums[1 + names.index("isolated")])
        means["mri_error"] **= 0.5
        means["mri_ratio"] = against_chance(means["mri"], means["mri_chance"])
    return means


def _verdict(overall: dict[str, Any], loss: dict[str, Any] | None) -> dict[str, str]:
    word, sentence = verdict(overall["mri_ratio"])
    if loss is not None and word != "easy":
        word = "undecided"
        sentence = (
            f"These scores overstate the difficulty: a model on all columns is {loss['accuracy_all']:.0%} right, "
            "using columns that the probe space has lost. Follow the warning, and run again."
        )
    return {"word": word, "sentence": sentence}


def _totals(task: Task, names: list[str], regions: int, chunks: range) -> None:
    """A row per class, then per region: its rows, and the sum of each score (of the squares, for the error)."""
    table = load_table(task.store)
    totals = np.zeros((len(table.classes) + regions, 1 + len(names)))
    for span in map(table.span, chunks):
        labels = task.store.read("table/label", span)
        keep = labels != NO_LABEL
        keys = [labels[keep], *([len(table.classes) + task.store.read("region", span)[keep]] if regions else [])]
        scores = (task.store.read(name, span)[keep] ** (2.0 if name == "mri_error" else 1.0) for name in names)
        for column, weights in enumerate([None, *scores]):
            for key in keys:
                totals[:, column] += np.bincount(key, weights, len(totals))
    task.store.work.write_arrays(task.name, {"totals": totals})
