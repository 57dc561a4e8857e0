"""Results as plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import counted, quoted
from ..measures.ho_basu import MEANINGS
from .terminal import table


def reading_lines(summary: dict[str, Any]) -> list[str]:
    reading = summary["reading"]
    lines = [
        f"Read {counted(summary['rows'], 'row')} in {counted(len(summary['classes']), 'class')} of "
        f"{quoted([reading['label']])}, with {len(reading['numeric']):,} numeric and "
        f"{len(reading['nominal']):,} nominal columns."
    ]
    for title, names in (
        ("Nominal", reading["nominal"]),
        ("Vectors", list(reading.get("vectors", ()))),
        ("Left out", reading["left_out"]),
        ("Left out as constant", reading["constant"]),
    ):
        lines += [f"{title}: {quoted(names)}."] if names else []
    lines.append(
        f"Missing: {counted(reading['missing_numbers'], 'number')}, "
        f"{counted(reading['missing_levels'], 'nominal value')} "
        f"and {counted(summary['unlabelled_rows'], 'label')}."
    )
    return lines + reading["notes"]


def result_lines(summary: dict[str, Any], hardest: Any, identifier: list[str], suspects: Any = None) -> list[str]:
    lines = [*reading_lines(summary), ""]
    if "verdict" in summary:
        lines.append(f"Verdict: {summary['verdict']['word']}. {summary['verdict']['sentence']}")
    if "model" in summary:
        lines += model_lines(summary)
    if summary.get("space") == "learned":
        lines.append(f"MRCA counts in the learned space. {summary['space_reason']}")
    if summary["mri"] is not None:
        lines.append(
            f"MRI {summary['mri']:.3f} against {summary['mri_chance']:.3f} by chance; "
            f"hardness {summary['hardness']:.3f}."
        )
    if summary["variation"] is not None:
        lines.append(f"Variation {summary['variation']:.3f}; cohesiveness {summary['cohesiveness']:.6g}.")
    lines += duplicate_lines(summary["duplicates"]) if "duplicates" in summary else []
    lines += nearest_lines(summary) if "nearest" in summary else []
    if summary["method"] == "sampled":
        shares = " and ".join(
            f"{own['reference_share']:.1%} in the {space} space" for space, own in summary["sampling"].items()
        )
        error = f"; a row's MRI is typically within {summary['mri_error']:.4f}" if summary["mri"] is not None else ""
        lines.append(f"Counts are sampled{error}. Rows used as references: {shares}.")
    if summary["regions"]:
        keys = ("name", "rows", "mri", "mri_chance", "hardness")
        rows = (
            [region[key] if region[key] is not None else "no rows" for key in keys] for region in summary["regions"]
        )
        lines += ["", *table(("region", "rows", "MRI", "chance", "hardness"), rows)]
    if "ho_basu" in summary:
        lines += [""] * bool(lines[-1]) + _ho_basu_lines(summary)
    if suspects is not None and len(suspects):
        names = ["suggested", "confidence", "suspicion"]
        lines += ["", "Labels to check first (rows count from 0):", *_listed(suspects, identifier, names)]
    if hardest is not None and len(hardest):
        names = ["hardness", "mri", "variation", "region_name", "disagreement"]
        names = [name for name in names if name in hardest]
        lines += ["", "Hardest rows (counted from 0):", *_listed(hardest, identifier, names)] if names else []
    return lines


def _listed(rows: Any, identifier: list[str], scores: list[str]) -> list[str]:
    # Where one of the user's columns has a score's name, ours has its measure's after it.
    names = [
        "row",
        *identifier,
        "label",
        *(f"{name} (model)" if f"{name} (model)" in rows else name for name in scores),
    ]
    as_text = [name for name in names if name in ("row", *identifier, "label") or name.startswith("suggested")]
    cells = rows[names].astype(dict.fromkeys(as_text, str)).itertuples(index=False)
    return table([name.removesuffix("_name") for name in names], cells)


def model_lines(summary: dict[str, Any]) -> list[str]:
    model = summary["model"]
    if model["accuracy"] is None:
        return []
    auc = "" if model["auc"] is None else f", and AUC {model['auc']:.3f}"
    reached = (
        f"A quick model is {model['accuracy']:.1%} right on rows that it has not seen, against a baseline of "
        f"{model['baseline_accuracy']:.1%} for always guessing the largest class. "
        f"Its balanced accuracy is {model['balanced_accuracy']:.1%}{auc}."
    )
    if not model["suspects"]:
        return [reached, "There are no suspect labels."]
    wrong = model["wrong_labels"]
    estimate = model["wrong_labels_reason"] if wrong is None else f"About {wrong:.1%} of all labels seem to be wrong."
    return [reached, f"{counted(model['suspects'], 'suspect label')}. {estimate}"]


def _ho_basu_lines(summary: dict[str, Any]) -> list[str]:
    found = summary["ho_basu"]
    rows = (
        [name, _measure_cell(own), f"± {own['error']:.2g}" if own["error"] else "", own["rows_used"]]
        for name, own in found.items()
    )
    lines = ["The standard measures (higher is harder):", *_with_meanings(["", "value", "error", "rows"], rows)]
    if 0 < found["N1"]["rows_used"] < summary["labelled_rows"]:
        lines.append(f"Those from samples describe a table of {found['N1']['rows_used']:,} rows, not the whole table.")
    for reason in dict.fromkeys(own["reason"] for own in found.values() if own["value"] is None):
        lines.append(f"Undefined, as {reason}: {', '.join(n for n in found if found[n].get('reason') == reason)}.")
    return lines


def ho_basu_comparison(names: list[str], runs: list[dict[str, Any]]) -> list[str]:
    def cell(run: dict[str, Any], name: str) -> str:
        change = None if run is runs[0] else run["change"]["ho_basu"].get(name)
        return _measure_cell(run["ho_basu"].get(name)) + ("" if change is None else f" ({change:+.3g})")

    rows = ([name, *(cell(run, name) for run in runs)] for name in MEANINGS)
    return ["", *_with_meanings(["", *names], rows)] if any(run["ho_basu"] for run in runs) else []


def _measure_cell(entry: dict[str, Any] | None) -> str:
    return "absent" if entry is None else "undefined" if entry["value"] is None else f"{entry['value']:.4g}"


def _with_meanings(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    first, *others = table(header, rows)
    return [first, *(f"{line}  {meaning}" for line, meaning in zip(others, MEANINGS.values()))]


def duplicate_lines(found: dict[str, Any]) -> list[str]:
    line = f"Duplicates: {counted(found['rows'], 'row')} in {counted(found['groups'], 'group')} of identical rows"
    if found["conflicting_rows"]:
        line += (
            f"; {found['conflicting_rows']:,} are in groups whose labels conflict, which makes "
            f"{counted(found['unavoidable_errors'], 'error')} unavoidable"
        )
    lines = [f"{line}." if found["groups"] else "Duplicates: no two rows are identical."]
    if "rows_in_reference" in found:
        lines.append(f"New rows that copy a stored row: {found['rows_in_reference']:,}.")
    return lines


def nearest_lines(summary: dict[str, Any]) -> list[str]:
    found = summary["nearest"]
    how = "exact" if found["method"] == "exact" else f"recall {found['recall']:.1%}"
    rivals = "" if summary["disagreement"] is None else f"{summary['disagreement']:.1%} have another label; "
    lines = [
        f"Nearest rows ({found['metric']}, {how}): {rivals}{counted(found['near_duplicates'], 'near duplicate')} "
        f"and {counted(found['outliers'], 'outlier')}."
    ]
    if estimate := found["best_accuracy"]:
        lines.append(f"They put the best possible accuracy at roughly {estimate[0]:.1%} to {estimate[1]:.1%}.")
    return lines


def lookalike_lines(found: Any, identifier: list[str]) -> list[str]:
    """`found` has the columns query, rank, row, the id, label and distance, in that order."""
    shown = found.iloc[:, : 5 + len(identifier)]
    cells = ([*map(str, line[:-1]), f"{line[-1]:.4g}"] for line in shown.itertuples(index=False))
    return [f"Nearest rows by {found.attrs['metric']} distance (counted from 0):", *table(list(shown), cells)]


def plan_lines(plan: dict[str, Any]) -> list[str]:
    lines = [
        f"Rows: {'' if plan['rows_exact'] else 'about '}{plan['rows']:,}, with {counted(plan['columns'], 'column')}"
    ]
    if plan["made_dense"]:
        lines.append(
            f"The input is sparse, and is made dense: {plan['rows'] * plan['columns']:,} values, zeros and all"
        )
    lines.append(f"Method: {plan['method']}")
    for name, space in plan["spaces"].items():
        lines.append(
            f"The {name} space: {counted(space['blocks'], 'block')}, {counted(space['rungs'], 'rung')}, "
            f"{space['reference_share']:.1%} of rows as references"
        )
    return [
        *lines,
        f"Memory per worker: {plan['memory_per_worker'] / 1e9:.2f} GB with {counted(plan['threads'], 'thread')}",
        f"Disk space: up to {plan['disk_bytes'] / 1e9:.3g} GB while it runs",
        f"Core-hours: about {plan['core_hours']:.2g} on cores like this one",
    ]


def status_lines(status: dict[str, Any]) -> list[str]:
    rows = (
        [stage["name"], stage["state"], f"{stage['done']} of {stage['tasks']}" if stage["tasks"] else ""]
        for stage in status["stages"]
    )
    if status["finished"]:
        return [f"{status['store']} is finished, with {counted(status['rows'], 'row')}. Nothing is left."]
    return [
        f"{status['store']} is not finished. If nothing is running, the same command resumes it.",
        "",
        *table(("stage", "state", "tasks"), rows),
    ]
