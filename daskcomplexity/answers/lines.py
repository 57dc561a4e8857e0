"""Each measure's findings as lines of plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import counted, quoted
from ..measures.base import Summary
from ..measures.duplicates import cost_of_conflicts
from ..measures.duplicates.findings import DuplicateFindings
from ..measures.ho_basu import MEANINGS
from ..measures.ho_basu.findings import HoBasuFindings, StandardMeasure
from ..measures.model.findings import ModelFindings
from ..measures.model.formulas import SUSPECT_CHANCE
from ..measures.nearest.findings import NearestFindings, another_label
from .holdouts import Doubts, only_relatives_tell
from .ordinal import STEPS_OFF, how_far_off
from .plain_text import table
from .wrong_labels import answer


def of_mrca(summary: Summary) -> list[str]:
    lines = []
    if summary.get("space") == "learned":
        lines.append(f"MRCA counts in the learned space. {summary['space_reason']}")
    if summary["mri"] is not None:
        lines.append(
            f"MRI {summary['mri']:.3f} against {summary['mri_chance']:.3f} by chance; "
            f"hardness {summary['hardness']:.3f}."
        )
        if summary["mri_error"]:
            lines.append(f"Counts are sampled, and a row's MRI is typically within {summary['mri_error']:.4f}.")
    if summary["regions"]:
        keys = ("name", "rows", "mri", "mri_chance", "hardness")
        rows = (
            [region[key] if region[key] is not None else "no rows" for key in keys] for region in summary["regions"]
        )
        lines += ["", *table(("region", "rows", "MRI", "chance", "hardness"), rows)]
    return lines


def of_variation(summary: Summary) -> list[str]:
    if summary["variation"] is None:
        return []
    lines = [f"Variation {summary['variation']:.3f}; cohesiveness {summary['cohesiveness']:.6g}."]
    if check := (sampling := summary["sampling"]["shell"]).get("check"):
        lines.append(
            f"Its counts are sampled. Against exact counts for {check['rows']:,} rows, a row's variation was off by "
            f"{check['rms_error']:.3f} (rms)."
        )
    elif sampling["method"] == "sampled":
        lines.append(f"Its counts are sampled, with {sampling['reference_share']:.1%} of the rows as references.")
    return lines


def of_model(summary: Summary) -> list[str]:
    model: ModelFindings = summary["model"]
    if model["accuracy"] is None:
        return []
    auc = "" if model["auc"] is None else f", and AUC {model['auc']:.3f}"
    scored = "drift" in summary
    condition = Doubts.of(summary, scored).condition or " that it has not seen"
    subject = "A quick model"
    if model.get("given_probabilities"):
        subject, condition = "By the probabilities that you gave, your model", " of this table"
    reached = [
        f"{subject} is {model['accuracy']:.1%} right on rows{condition}, against a baseline of "
        f"{model['baseline_accuracy']:.1%} for always guessing the largest class. "
        f"Its balanced accuracy is {model['balanced_accuracy']:.1%}{auc}.",
        *([how_far_off(model["ordinal"], share_text)] if "ordinal" in model else []),
        *(holdout["sentence"] for holdout in summary.get("holdouts", []) if holdout["holds"] and not scored),
    ]
    if not model["beats_chance"]:
        return [*reached, "There are no suspect labels, since the model does no better than chance."]
    if caution := only_relatives_tell(summary, scored):
        return [*reached, caution]
    labels = answer(model, summary["labelled_rows"], share_text, lambda label: quoted([label]))
    return [*reached, f"{labels.estimate} {labels.suspects}"]


def suspect_columns(summary: Summary, suspects: Any) -> list[str]:
    known = "chance_wrong" in suspects and (suspects["chance_wrong"] > SUSPECT_CHANCE).all()
    steps = [STEPS_OFF] if "ordinal" in summary["model"] else []
    return ["suggested", *steps, "chance_wrong" if known else "confidence", "suspicion"]


def share_text(value: float) -> str:
    return "under 0.1%" if value < 0.0005 else f"{value:.1%}"


def of_ho_basu(summary: Summary) -> list[str]:
    found: HoBasuFindings = summary["ho_basu"]
    rows = (
        [name, _measure_cell(entry), f"± {entry['error']:.2g}" if entry["error"] else "", entry["rows_used"]]
        for name, entry in found.items()
    )
    lines = ["", "The standard measures (higher is harder):", *_with_meanings(["", "value", "error", "rows"], rows)]
    if 0 < found["N1"]["rows_used"] < summary["labelled_rows"]:
        lines.append(f"Those from samples describe a table of {found['N1']['rows_used']:,} rows, not the whole table.")
    for reason in dict.fromkeys(entry["reason"] for entry in found.values() if entry["value"] is None):
        lines.append(f"Undefined, as {reason}: {', '.join(n for n in found if found[n].get('reason') == reason)}.")
    return lines


def ho_basu_comparison(names: list[str], runs: list[dict[str, Any]]) -> list[str]:
    def cell(run: dict[str, Any], name: str) -> str:
        change = None if run is runs[0] else run["change"]["ho_basu"].get(name)
        return _measure_cell(run["ho_basu"].get(name)) + ("" if change is None else f" ({change:+.3g})")

    rows = ([name, *(cell(run, name) for run in runs)] for name in MEANINGS)
    return ["", *_with_meanings(["", *names], rows)] if any(run["ho_basu"] for run in runs) else []


def _measure_cell(entry: StandardMeasure | None) -> str:
    return "absent" if entry is None else "undefined" if entry["value"] is None else f"{entry['value']:.4g}"


def _with_meanings(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    first, *others = table(header, rows)
    return [first, *(f"{line}  {meaning}" for line, meaning in zip(others, MEANINGS.values()))]


def of_duplicates(summary: Summary) -> list[str]:
    found: DuplicateFindings = summary["duplicates"]
    line = f"Duplicates: {counted(found['rows'], 'row')} in {counted(found['groups'], 'group')} of identical rows"
    if found["conflicting_rows"] and found["unavoidable_errors"] is None:
        line += f"; {found['conflicting_rows']:,} are in groups with different values, {cost_of_conflicts(found)}"
    elif found["conflicting_rows"]:
        line += (
            f"; {found['conflicting_rows']:,} are in groups whose labels conflict, which makes "
            f"{counted(found['unavoidable_errors'] or 0, 'error')} unavoidable"
        )
    lines = [f"{line}." if found["groups"] else "Duplicates: no two rows are identical."]
    if "rows_in_reference" in found:
        lines.append(f"New rows that copy a stored row: {found['rows_in_reference']:,}.")
    return lines


def of_nearest(summary: Summary) -> list[str]:
    found: NearestFindings = summary["nearest"]
    how = "exact" if found["method"] == "exact" else f"recall {found['recall']:.1%}"
    rivals = "" if summary["disagreement"] is None else f"{summary['disagreement']:.1%} have {another_label(found)}; "
    lines = [
        f"Nearest rows ({found['metric']}, {how}): {rivals}{counted(found['near_duplicates'], 'near duplicate')} "
        f"and {counted(found['outliers'], 'outlier')}."
    ]
    if (families := found.get("families")) and families["rows"]:
        count = "1 family" if families["families"] == 1 else f"{families['families']:,} families"
        lines.append(
            f"Exact and near copies: {families['rows']:,} rows in {count}, of up to {families['largest']:,} rows."
        )
    if estimate := found["best_accuracy"]:
        lines.append(f"They put the best possible accuracy at roughly {estimate[0]:.1%} to {estimate[1]:.1%}.")
    return lines
