"""Stores of earlier formats. They are never changed: each function here presents a part of one in today's form."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from .files import filesystem
from .keys import digest

# What each release did before the setting existed.
_SETTINGS_BEFORE = {"space": "pca", "class_weight": None, "scaling": "plain"}
_FORMAT_1_MEMBERS = (
    *("table", "spaces", "shells", "radii", "centroids", "region", "neighbors", "rivals"),
    *("mri", "mri_error", "mri_chance", "hardness", "isolated", "variation", "cohesiveness"),
)
_FORMAT_1_HASHED_BYTES = 256 * 2**20
_FORMAT_1_STAMPS = ("ETag", "etag", "mtime", "LastModified")

_FORMAT_2_LEARNER_NAMES = {
    "strays": "label_noise",
    "encoding.columns.levels.effects": "encoding.columns.levels.means",
    "encoding.columns.levels.slots": "encoding.columns.levels.indicators",
    "encoding.views.gaps": "encoding.views.incomplete",
    "boosted.steps": "boosted.leaf_values",
    "forest.parts": "forest.fractions",
}

# Format 1's warnings are sentences without codes.
_PHRASES = {
    "There are too few distinct profiles": "few_regions",
    "of the rows are isolated in class": "isolated_rows",
    "so even separate classes look mixed": "small_classes",
    "without a label: they are no one's neighbours": "unlabelled_rows",
    "The stored rows lack the labels": "unseen_labels",
    "space was cut short at": "short_ladder",
    "has thrown away what predicts the label": "lost_signal",
    "coincide in the probe space": "coinciding_rows",
    "float32 blurs the shells": "far_apart",
    "MRCA pooled the levels": "pooled_levels",
    "looks like a row id": "row_id",
    "copies the label": "copies_label",
}


def updated_header(header: dict[str, Any]) -> dict[str, Any]:
    """The root attribute of a store of format 1 or 2, with what its release left unsaid."""
    header = {"members": list(_FORMAT_1_MEMBERS), **header}
    if "settings" in header:
        header["settings"] = _SETTINGS_BEFORE | header["settings"]
    if "summary" in header and "warning_codes" not in header["summary"]:
        header["summary"]["warning_codes"] = [_warning_code(text) for text in header["summary"]["warnings"]]
    if nearest := header.get("summary", {}).get("nearest"):
        nearest.setdefault("error_without_copies", nearest["nearest_error"])
    return header


def updated_geometry(attributes: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 climbed a ladder of plain samples, perhaps not to its top, unchecked. So does their `score`."""
    return {"in_cells": False, "checked": False, "stratified": False, **attributes}


def _warning_code(sentence: str) -> str:
    return next((code for phrase, code in _PHRASES.items() if phrase in sentence), "reading")


def format_2_folds(learner: dict[str, Any]) -> dict[str, Any]:
    """The fold plan for a learner's attributes. That format hashed any group that the rows had, and dealt none."""
    return {"seed": learner["seed"], "by_group": True, "split_copies": learner["report"]["used_copies"]}


def updated_report(report: dict[str, Any]) -> dict[str, Any]:
    """A stored learner's report. Format 2's also held its own estimate of the share of wrong labels."""
    return {name: value for name, value in report.items() if name != "wrong_labels"}


def updated_learner(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A stored learner's arrays, which are named by their fold and their path. Today's pass through unchanged."""
    updated = {}
    for name, array in arrays.items():
        fold, _, path = name.partition(".")
        updated[f"{fold}.{_FORMAT_2_LEARNER_NAMES[path]}" if path in _FORMAT_2_LEARNER_NAMES else name] = array
        if path == "encoding.columns.levels.effects":
            updated[f"{fold}.encoding.columns.worded"] = np.empty(0, np.int64)
            updated[f"{fold}.encoding.columns.far_groups.columns"] = np.empty(0, np.int64)
            updated[f"{fold}.encoding.columns.far_groups.centres"] = np.empty((0, 0))
        if path == "boosted.steps":
            # Each of format 2's trees adds to all outputs, and the first also holds the intercepts.
            updated[f"{fold}.boosted.intercepts"] = np.zeros(array.shape[1], np.float32)
            updated[f"{fold}.boosted.outputs"] = np.zeros_like(arrays[f"{fold}.boosted.trees.roots"])
    return updated


def was_only_input(header: dict[str, Any], url: str) -> bool:
    """Whether a run of format 1 read this file. That format holds no paths, but knows a file by its fingerprint."""
    if header["format"] != 1:
        return False
    fs, path = filesystem(url)
    detail, total = fs.info(path), hashlib.sha256()
    if "://" not in url and detail["size"] <= _FORMAT_1_HASHED_BYTES:
        with fs.open(path, "rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    else:
        stamp = next((detail[key] for key in _FORMAT_1_STAMPS if key in detail), None)
        total.update(f"{detail['size']} {stamp}\n".encode())
    total.update(" ".join(part for part in url.split("/")[:-1] if "=" in part).encode())
    return header["input"] == digest([total.hexdigest()[:24]])


def table_attributes(table: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the group `table`, without those that describe the label."""
    return {name: value for name, value in table.items() if name not in ("label", "classes", "class_rows")}


def target_attributes(table: dict[str, Any]) -> dict[str, Any]:
    """The attributes of the group `target`, from those of `table`, where formats 1 and 2 describe the label."""
    return {
        "name": table["label"],
        "classes": table["classes"],
        "class_rows": table["class_rows"],
        "array": "table/label",
    }


def rounds_by_type(header: dict[str, Any]) -> bool:
    """Whether the store's decimals and nanosecond times may be a bit or two off the nearest float."""
    return bool(header["format"] < 3)


def rounded_by_type(column: pa.Array) -> np.ndarray | None:
    """A column as such a store holds it, or None where that is as today. A row's fold follows from these bits."""
    if pa.types.is_decimal(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if getattr(column.type, "unit", None) == "ns":
        return column.view(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e9
    return None


@np.errstate(all="ignore")
def without_rounding_by_type(numeric: np.ndarray, columns: list[dict[str, Any]]) -> np.ndarray:
    """(rows, numeric columns) in which a value is the same float whatever its type was, to find copies by.

    Times go to the nearest microsecond. A number goes to 13 digits if that moves it by no more than rounding did.
    """
    fraction, whole = np.modf(numeric)
    times = whole + np.rint(fraction * 1e6) / 1e6
    scale = 10.0 ** np.clip(12 - np.floor(np.log10(np.abs(numeric))), 0, 22)
    short = np.rint(numeric * scale) / scale
    numbers = np.where(np.abs(short - numeric) <= 4 * np.spacing(np.abs(numeric)), short, numeric)
    return np.where([column["kind"] == "date" for column in columns], times, numbers) + 0.0
