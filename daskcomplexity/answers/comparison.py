"""Results side by side."""

from collections.abc import Iterator
from typing import Any

from ..errors import amount, quoted
from ..measures.drift import doubt_about
from .compared import ComparedRun

_FIGURES = ("rows", "mri", "mri_chance", "mri_ratio", "hardness", "variation", "cohesiveness_per_row")
_MODEL_FIGURES = ("accuracy", "balanced_accuracy", "auc", "baseline_accuracy", "wrong_labels")
_QUANTITY_FIGURES = ("r2", "mae", "rmse", "baseline_mae")
_IN_UNITS = "units"  # The format of a figure in a quantity's units.
_HARMLESS_SETTINGS = ("measures", "n_nearest", "metric", "random_state", "method", "min_neighbors", "max_rung_pairs")
# For these, what the runs used is compared, and not the setting.
_CHOSEN_SETTINGS = ("space", "class_weight", "scaling")
_SIMILAR_ROWS = 1.25
# What a table shows of each run: its title, where it is in `runs`, and its format.
_SHOWN = (
    ("rows", None, "rows", ","),
    ("MRI ÷ chance", None, "mri_ratio", ".3f"),
    ("MRI", None, "mri", ".3f"),
    ("hardness", None, "hardness", ".3f"),
    ("variation", None, "variation", ".3f"),
    ("quick model's accuracy", "model", "accuracy", ".1%"),
    ("accuracy of guessing", "model", "baseline_accuracy", ".1%"),
    ("balanced accuracy", "model", "balanced_accuracy", ".1%"),
    ("AUC", "model", "auc", ".3f"),
    ("quick model's R²", "model", "r2", ".3f"),
    ("its mean absolute error", "model", "mae", _IN_UNITS),
    ("that of guessing the median", "model", "baseline_mae", _IN_UNITS),
    ("ambiguity", "model", "ambiguity", ".3f"),
    ("suspect labels", "model", "suspect_share", ".1%"),
    ("estimated wrong labels", "model", "wrong_labels", ".1%"),
)
_SHOWN_FOR_EACH = (("share in {}", "region_shares", ".1%"), ("hardness of {}", "class_hardness", ".3f"))
_MOST_SHOWN = 20


def compare(given: list[Any]) -> dict[str, Any]:
    """Each run is a stored run, a summary, or the path of either."""
    opened = list(map(ComparedRun.of, given))
    runs, warnings = [_figures(compared) for compared in opened], []
    for number, (compared, run) in enumerate(zip(opened, runs), 1):
        obstacles = _obstacles(opened[0], compared)
        run |= {"change": _change(runs[0], run), "comparable": not obstacles}
        warnings += [
            f"The raw figures of run {number} are not comparable with run 1's: {obstacle}" for obstacle in obstacles
        ]
        warnings += _ho_basu_sizes(number, runs[0]["ho_basu"], run["ho_basu"])
    return {"runs": runs, "warnings": warnings}


def _figures(compared: ComparedRun) -> dict[str, Any]:
    summary = compared.summary
    absent = "This run did not compute that measure." if summary["labelled_rows"] else "No row has a label."
    # Each run has its own edges, so bands are matched by their ranks.
    bands = summary["reading"].get("bands", [])
    names = {band: f"band {rank} of {len(bands)}" for rank, band in enumerate(bands, 1)}
    return {
        "store": compared.name,
        "finished": summary.get("run", {}).get("finished"),
        **{name: summary.get(name) for name in _FIGURES},
        "region_shares": {
            region["name"]: region["rows"] / summary["labelled_rows"]
            for region in summary["regions"]
            if summary["labelled_rows"]
        },
        "class_hardness": {
            names.get(figures["label"], str(figures["label"])): figures["hardness"]
            for figures in summary["classes"]
            if "hardness" in figures
        },
        "ho_basu": summary.get("ho_basu", {}),
        "model": _model_figures(summary),
        "null_reasons": {name: absent for name in _FIGURES if summary.get(name) is None},
    }


def _model_figures(summary: dict[str, Any]) -> dict[str, float]:
    """Those that the run has."""
    if "model" not in summary or not summary["labelled_rows"]:
        return {}
    figures = {name: summary["model"].get(name) for name in (*_MODEL_FIGURES, *_QUANTITY_FIGURES)}
    figures |= {
        "ambiguity": summary.get("ambiguity"),
        "suspect_share": summary["model"]["suspects"] / summary["labelled_rows"],
    }
    return {name: value for name, value in figures.items() if value is not None}


def side_by_side(runs: list[dict[str, Any]]) -> list[list[str]]:
    """A comparison's `runs` as lines of a table: a title, and then each run's figure with its change."""
    shown: list[tuple[str, str | None, str, str]] = list(_SHOWN)
    for title, each, form in _SHOWN_FOR_EACH:
        names = list(dict.fromkeys(name for run in runs for name in run[each]))[:_MOST_SHOWN]
        shown += [(title.format(name), each, name, form) for name in names]
    lines = []
    for title, group, name, form in shown:
        values, changes = (
            [(figures[group] if group else figures).get(name) for figures in part]
            for part in (runs, [run["change"] for run in runs])
        )
        if sum(value is not None for value in values) < (2 if group == "model" else 1):
            continue
        cells = ["absent" if value is None else _spelled(value, form) for value in values]
        notes = ["", *("" if change is None else f" ({_spelled(change, form, signed=True)})" for change in changes[1:])]
        lines.append([title, *map(str.__add__, cells, notes)])
    return lines


def _spelled(value: float, form: str, signed: bool = False) -> str:
    if form == _IN_UNITS:
        return f"+{amount(value)}" if signed and value >= 0 else amount(value)
    return format(value, f"+{form}" if signed else form)


def _task(compared: ComparedRun) -> str:
    return compared.summary["reading"].get("task") or "classification"


def _change(first: dict[str, Any], run: dict[str, Any]) -> dict[str, Any]:
    change = {name: None if None in (first[name], run[name]) else run[name] - first[name] for name in _FIGURES}
    for group in ("region_shares", "class_hardness", "model"):
        change[group] = {name: value - first[group][name] for name, value in run[group].items() if name in first[group]}
    change["ho_basu"] = {
        name: after["value"] - before["value"]
        for name, after in run["ho_basu"].items()
        if (before := first["ho_basu"].get(name)) and None not in (after["value"], before["value"])
    }
    return change


def _ho_basu_sizes(number: int, first: dict[str, Any], other: dict[str, Any]) -> list[str]:
    sizes = [found["N1"]["rows_used"] for found in (other, first) if found and found["N1"]["value"] is not None]
    if len(sizes) < 2 or max(sizes) <= _SIMILAR_ROWS * min(sizes):
        return []
    return [
        f"The standard measures of run {number} and run 1 describe different numbers of rows ({sizes[0]:,} and "
        f"{sizes[1]:,}), and most of them change with that number. Measure tables of one size to compare them."
    ]


def _without_digest(settings: dict[str, Any]) -> dict[str, Any]:
    """Each table has probabilities of its own, so what matters is only whether they were given."""
    return settings | {"probabilities": "given" if settings.get("probabilities") else None}


def _obstacles(first: ComparedRun, other: ComparedRun) -> list[str]:
    obstacles = [f"{doubt}."] if (doubt := doubt_about(other.summary)) else []
    if first.settings is None or other.settings is None:
        obstacles.append("one of them is a summary that does not list its settings. Compare their stores to be sure.")
    else:
        before, after = map(_without_digest, (first.settings, other.settings))
        names = [name for name in before if name not in _HARMLESS_SETTINGS + _CHOSEN_SETTINGS]
        if changed := [
            f"{name} is {after.get(name)!r}, not {before[name]!r}" for name in names if before[name] != after.get(name)
        ]:
            obstacles.append("; ".join(changed) + ".")
    obstacles += _different_choices(first, other)
    if _task(first) != _task(other):
        obstacles.append(f"its task is {_task(other)}, not {_task(first)}. Give both the same `task`.")
    # What counts is the number of rows counted against, which for scored rows is the stored run's.
    sizes = [compared.summary["reference_rows"] for compared in (other, first)]
    if max(sizes) > _SIMILAR_ROWS * min(sizes):
        obstacles.append(
            f"it has {sizes[0]:,} rows, not {sizes[1]:,}, and MRI grows with the row count. Go by MRI ÷ chance."
        )
    readings = [compared.summary["reading"] for compared in (first, other)]
    columns = [{*reading["numeric"], *reading["nominal"], *reading.get("vectors", ())} for reading in readings]
    if odd := sorted(columns[0] ^ columns[1]):
        obstacles.append(f"only one of them has the columns {quoted(odd)}.")
    for space, sampling in other.summary["sampling"].items():
        shares = sampling["reference_share"], first.summary["sampling"].get(space, sampling)["reference_share"]
        if max(shares) > _SIMILAR_ROWS * min(shares):
            obstacles.append(
                f"it used {shares[0]:.1%} of rows as references in the {space} space, not {shares[1]:.1%}."
            )
    return obstacles


def _different_choices(first: ComparedRun, other: ComparedRun) -> Iterator[str]:
    if None not in (first.space, other.space):
        if first.space != other.space:
            yield f"its space is {other.space}, not {first.space}. Give both the same `space`."
        if first.class_weight != other.class_weight:
            yield (
                f"class_weight is {other.class_weight!r}, not {first.class_weight!r}. Give both the same "
                "`class_weight`."
            )
    before, after = (compared.summary["reading"].get("robust_scales", {}) for compared in (first, other))
    rescaled = before.keys() ^ after.keys()
    if first.settings and other.settings and first.settings["scaling"] == other.settings["scaling"]:
        # Without its wild values, a column has the scale that it has in a clean table.
        rescaled = {name for name in rescaled if (before | after)[name] != "wild values"}
    if rescaled:
        yield f'only one of them has a robust scale for {quoted(sorted(rescaled))}. Give both scaling="plain".'
