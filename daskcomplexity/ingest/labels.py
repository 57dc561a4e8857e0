"""From the spellings of a label to its classes."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from .. import limits
from ..errors import InputError, quoted
from ..storage.target import Target
from . import spellings
from .values import NUMBER

_FEWEST_FOR_SHARE_RULE = 100


class Labels(NamedTuple):
    target: Target
    codes: dict[str, int]
    """Each spelling's position in the classes."""
    notes: list[str]
    set_encoder: Any = None
    """For sets of labels, which have no codes."""


def decide_labels(
    name: str, rows: Mapping[str, int], values: list[Any], stored: Target | None, keep_spellings: bool
) -> Labels:
    """`rows` counts each spelling, and `values` are their `label_values`. Classes of a `stored` target come first."""
    known = stored.classes if stored else []
    labels = as_stored(values, known, keep_spellings)
    if not keep_spellings:
        labels = _joined(labels, list(rows.values()), known)
    classes = [*known, *sorted(set(labels).difference(known), key=lambda label: (isinstance(label, str), label))]
    if stored is None:
        _check_classes(name, classes, values, sum(rows.values()))
    position = {label: code for code, label in enumerate(classes)}
    codes = np.array([position[label] for label in labels], np.int32)
    class_rows = np.bincount(codes, list(rows.values()), len(classes)).astype(int).tolist()

    notes = []
    if renamed := {str(given): str(label) for given, label in zip(values, labels) if str(given) != str(label)}:
        notes.append(f'In the label "{name}", spellings of one class are joined: {spellings.described(renamed)}.')
    return Labels(Target(name, classes, class_rows), dict(zip(rows, codes.tolist())), notes)


def label_values(name: str, spelled: Sequence[str], kinds: set[str], untyped: bool, decimal: str = ".") -> list[Any]:
    """The user's own label for each spelling: a number, a boolean or text. "1" and "1.0" are one class."""
    if kinds == {"boolean"}:
        return [spelling == "true" for spelling in spelled]
    numbers = [spelling.replace(decimal, ".") if untyped else spelling for spelling in spelled]
    codes = any(re.match(r"0[0-9]", spelling) for spelling in spelled)
    if (untyped or "number" in kinds) and not codes and all(re.fullmatch(NUMBER, number) for number in numbers):
        values = [Decimal(number) for number in numbers]
        for spelling, value in zip(spelled, values):
            if not value.is_finite():
                raise InputError(f'The label "{name}" holds {spelling}. Mend it, or add it to --na-values.')
        return [int(value) if value == value.to_integral_value() else float(value) for value in values]
    return list(spelled)


def as_stored(labels: list[Any], stored: list[Any], keep_spellings: bool = False) -> list[Any]:
    """Match new labels to stored classes by their spelling, since one file's 1 or True is another's "1" or "true"."""
    known = {str(label): label for label in stored}
    forms = spellings.forms_for(0, keep_spellings)
    known |= {new: known[old] for new, old in spellings.matched(map(str, labels), known, forms).items()}
    for label in stored:
        if isinstance(label, bool):
            known |= dict.fromkeys((str(label).lower(), str(label).upper(), str(int(label))), label)
        elif isinstance(label, str) and label.lower() in ("true", "false"):
            known.setdefault(label.title(), label)
    return [known.get(str(label), label) for label in labels]


def _joined(labels: list[Any], rows: list[int], known: list[Any]) -> list[Any]:
    stored = set(known)
    new = {label: count for label, count in zip(labels, rows) if isinstance(label, str) and label not in stored}
    renamed = spellings.commonest(spellings.alike(new), new)
    return [renamed.get(label, label) for label in labels]


def not_classes(name: str, fault: str) -> InputError:
    return InputError(
        f'Unknown label type: "{name}" {fault}, so it looks like a measurement or an id. '
        "If it is a quantity, give --task regression. Otherwise choose another column with --label."
    )


def _check_classes(name: str, classes: list[Any], given: list[Any], labelled: int) -> None:
    if not classes:
        raise InputError(f'No row has a value for the label "{name}". Check --label and --na-values.')
    if len(classes) == 1 and len(set(given)) > 1:
        raise InputError(
            f'The label "{name}" has only one class, spelled {quoted(sorted(set(given)))}. If these are different '
            "classes, keep them apart with --keep-spellings (keep_spellings=True)."
        )
    if len(classes) == 1:
        raise InputError(
            f'The label "{name}" has only one class, {quoted(classes)}. Give rows of at least two, or check --label.'
        )
    if len(classes) > limits.CLASSES:
        raise not_classes(name, f"has {len(classes):,} distinct values, over the limit of {limits.CLASSES:,}")
    if labelled > _FEWEST_FOR_SHARE_RULE and len(classes) > labelled / 2:
        raise not_classes(name, f"has {len(classes):,} distinct values in {labelled:,} rows")
