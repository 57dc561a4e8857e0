"""Results side by side."""

from typing import Any

from ..errors import InputError, quoted
from ..result import Result, open_result

_FIGURES = ("rows", "mri", "mri_chance", "mri_ratio", "hardness", "variation", "cohesiveness_per_row")
_HARMLESS_SETTINGS = ("random_state", "method", "min_neighbors", "max_rung_pairs")
_SIMILAR_ROWS = 1.25


def compare(*results: Any) -> dict[str, Any]:
    """Compare two or more results, or paths of stores, with the first. Ready for JSON.

    Each entry of `runs` has the run's figures, their `change` from the first run's, and whether raw figures are
    `comparable`. `warnings` says why not. A figure is None where that run did not compute its measure.
    """
    if len(results) == 1 and isinstance(results[0], list | tuple):
        results = tuple(results[0])
    if len(results) < 2:
        raise InputError("compare needs two results or more. Give the baseline first.")
    opened = [result if isinstance(result, Result) else open_result(result) for result in results]
    runs, warnings = [_figures(result) for result in opened], []
    for number, (result, run) in enumerate(zip(opened, runs), 1):
        obstacles = _obstacles(opened[0], result)
        run |= {"change": _change(runs[0], run), "comparable": not obstacles}
        warnings += [
            f"The raw figures of run {number} are not comparable with run 1's: {obstacle}" for obstacle in obstacles
        ]
    return {"runs": runs, "warnings": warnings}


def _figures(result: Result) -> dict[str, Any]:
    summary = result.summary
    return {
        "store": result._store.url,
        **{name: summary.get(name) for name in _FIGURES},
        "region_shares": {region["name"]: region["rows"] / summary["labelled_rows"] for region in summary["regions"]},
        "class_hardness": {str(own["label"]): own["hardness"] for own in summary["classes"] if "hardness" in own},
        "null_reasons": {
            name: "This run did not compute that measure." for name in _FIGURES if summary.get(name) is None
        },
    }


def _change(first: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    change = {name: None if None in (first[name], run[name]) else run[name] - first[name] for name in _FIGURES}
    for group in ("region_shares", "class_hardness"):
        change[group] = {name: value - first[group][name] for name, value in run[group].items() if name in first[group]}
    return change


def _obstacles(first: Result, other: Result) -> list[str]:
    obstacles = []
    before, after = first._header["settings"], other._header["settings"]
    if changed := [name for name in before if name not in _HARMLESS_SETTINGS and before[name] != after.get(name)]:
        obstacles.append("; ".join(f"{name} is {after.get(name)!r}, not {before[name]!r}" for name in changed) + ".")
    # What counts is the number of rows counted against, which for scored rows is the stored run's.
    sizes = [result.summary["reference_rows"] for result in (other, first)]
    if max(sizes) > _SIMILAR_ROWS * min(sizes):
        obstacles.append(
            f"it has {sizes[0]:,} rows, not {sizes[1]:,}, and MRI grows with the row count. Go by MRI ÷ chance."
        )
    columns = [
        {*result.summary["reading"]["numeric"], *result.summary["reading"]["nominal"]} for result in (first, other)
    ]
    if odd := sorted(columns[0] ^ columns[1]):
        obstacles.append(f"only one of them has the columns {quoted(odd)}.")
    for space, own in other.summary["sampling"].items():
        share = first.summary["sampling"].get(space, own)["reference_share"]
        if max(share, own["reference_share"]) > _SIMILAR_ROWS * min(share, own["reference_share"]):
            obstacles.append(
                f"it used {own['reference_share']:.1%} of rows as references in the {space} space, not {share:.1%}."
            )
    return obstacles
