"""Results as plain text."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from ..answers.label_sets.frames import list_columns
from ..answers.plain_text import table, with_texts
from ..answers.report.blocks import Advice
from ..answers.report.presentation import presentation_of_target, presentations_of
from ..errors import amount, counted, quoted, spelled


def reading_lines(summary: dict[str, Any]) -> list[str]:
    reading = summary["reading"]
    classes = f"in {presentation_of_target(summary).label(summary)}"
    classes += "" if "label_columns" in reading else f" of {quoted([reading['label']])}"
    classes = f"of the quantity {quoted([reading['label']])}" if "bands" in reading else classes
    kinds = [f"{len(reading[kind]):,} {kind}" for kind in ("numeric", "nominal", "text") if kind in reading]
    sparse = {name: column for name, column in reading.get("sparse", {}).items() if name not in reading.get("text", ())}
    kinds += [f"{sum(column['columns'] for column in sparse.values()):,} sparse"] if sparse else []
    lines = [
        f"Read {counted(summary['rows'], 'row')} {'without a label' if reading['label'] is None else classes}, "
        f"with {', '.join(kinds[:-1])} and {kinds[-1]} columns."
    ]
    for title, names in (
        ("Labels", reading.get("label_columns", ())),
        ("Nominal", reading["nominal"]),
        ("Text", list(reading.get("text", ()))),
        ("Vectors", [name for name in reading.get("vectors", ()) if name not in sparse]),
        ("Left out", reading["left_out"]),
        ("Left out as constant", reading["constant"]),
    ):
        lines += [f"{title}: {quoted(names)}."] if names else []
    missing = [counted(reading["missing_numbers"], "number"), counted(reading["missing_levels"], "nominal value")]
    if "text" in reading:
        missing.append(counted(sum(reading["missing"].get(name, 0) for name in reading["text"]), "text"))
    if reading["label"] is not None:
        missing.append(counted(summary["unlabelled_rows"], "label"))
    lines.append(f"Missing: {', '.join(missing[:-1])} and {missing[-1]}.")
    return lines + reading["notes"]


def leading_lines(summary: dict[str, Any], advice: Sequence[Advice]) -> list[str]:
    """The verdict and what to do next. A reason leaves out what the verdict or a warning says in the same words."""
    lines, said = [], summary["warnings"]
    if "verdict" in summary:
        lines += [f"Verdict: {summary['verdict']['word']}. {summary['verdict']['sentence']}", ""]
        said = said + [found["sentence"] for found in summary.get("holdouts", []) if found["sentence"] in lines[0]]
    if advice:
        lines.append("What to do next:")
        for number, step in enumerate(advice, 1):
            reason = reduce(lambda text, sentence: text.replace(sentence, ""), said, step.reason)
            lines.append(f"{number}. {step.action} {reason.strip()}".rstrip())
        lines.append("")
    return lines


def result_lines(
    summary: dict[str, Any],
    measures: Sequence[str],
    hardest: Any,
    identifier: list[str],
    suspects: Any = None,
    text: str | None = None,
) -> list[str]:
    lines = [*reading_lines(summary), ""]
    for presentation in presentations_of(measures, summary):
        lines += presentation.lines(summary)
    if "reviews" in summary:
        lines += ["", summary["reviews"]["sentence"]]
    if suspects is not None and len(suspects):
        names = presentation_of_target(summary).suspect_columns(summary, suspects)
        lines += ["", "Labels to check first (rows count from 0):", *_listed(suspects, identifier, names, text)]
    if hardest is not None and len(hardest):
        names = ["hardness", "mri", "variation", "region_name", "disagreement"]
        names = [name for name in names if name in hardest]
        if summary["reading"].get("task") == "regression" and "model" in summary:
            names = ["suggested", "residual", "spread"]
        lines += ["", "Hardest rows (counted from 0):", *_listed(hardest, identifier, names, text)] if names else []
    return lines


def _listed(rows: Any, identifier: list[str], scores: list[str], text: str | None) -> list[str]:
    # Where one of the user's columns has a score's name, ours has its measure's after it.
    names = [
        "row",
        *identifier,
        "label",
        *(f"{name} (model)" if f"{name} (model)" in rows else name for name in scores),
    ]
    as_text = [name for name in names if name in ("row", *identifier, "label") or name.startswith("suggested")]
    if "spread" in scores:
        amounts = [name for name in names if name.startswith(("suggested", "residual", "spread"))]
        rows = rows.assign(**{name: rows[name].map(amount) for name in amounts})
    if rows["label"].dtype.kind == "f":
        rows = rows.assign(label=rows["label"].map("{:.8g}".format))
    cells = _with_sets_spelled(rows[names]).astype(dict.fromkeys(as_text, str)).itertuples(index=False)
    lines = table([name.removesuffix("_name") for name in names], cells)
    return lines if text is None else with_texts(lines, text, rows[text])


def _with_sets_spelled(rows: Any) -> Any:
    return rows.assign(
        **{name: ["-" if labels == [] else spelled(labels) for labels in rows[name]] for name in list_columns(rows)}
    )


def lookalike_lines(found: Any, identifier: list[str], text: str | None) -> list[str]:
    """`found` has the columns query, rank, row, the id, label and distance, in that order."""
    shown = _with_sets_spelled(found.iloc[:, : 5 + len(identifier)])
    cells = ([*map(str, line[:-1]), f"{line[-1]:.4g}"] for line in shown.itertuples(index=False))
    lines = table(list(shown), cells)
    lines = lines if text is None else with_texts(lines, text, found[text])
    return [f"Nearest rows by {found.attrs['metric']} distance (counted from 0):", *lines]


def plan_lines(plan: dict[str, Any]) -> list[str]:
    lines = [
        f"Rows: {'' if plan['rows_exact'] else 'about '}{plan['rows']:,}, with {counted(plan['columns'], 'column')}"
    ]
    if plan["stays_sparse"]:
        lines.append("The input stays sparse: the cost follows its rows and non-zeros, and not its columns")
    if plan["made_dense"]:
        lines.append(
            f"The input is sparse, and is made dense: {plan['rows'] * plan['columns']:,} values, zeros and all"
        )
    lines.append(f"Method: {plan['method']}")
    for name, space in plan["spaces"].items():
        ways = {"ladder": counted(space["rungs"], "rung"), "cells": "near cells and a sample"}
        ways |= {"all pairs": "all pairs", "line": "sorted along a line"}
        lines.append(f"The {name} space: {counted(space['blocks'], 'block')}, {ways[space['search']]}")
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
        *(["The run that it replaces stays as it was until then."] if status["replacing"] else []),
        "",
        *table(("stage", "state", "tasks"), rows),
    ]
