"""Decide what each column is, from the evidence of all its rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from .. import limits
from ..errors import InputError, counted, quoted
from ..settings import Reading
from .values import NUMBER

Evidence = dict[str, list[Any]]
"""For each thing that a column's values can be: how many are, and the first one's row and value."""

_TYPED = ("typed number", "typed boolean", "typed date")
_FEWEST_FOR_SHARE_RULE = 100


def add_evidence(total: Evidence, part: Evidence, first_row: int) -> None:
    for name, (count, row, value) in part.items():
        total.setdefault(name, [0, first_row + row, value])[0] += count


def feature_kind(
    name: str, seen: Evidence, untyped: bool, declared: str | None, reading: Reading
) -> tuple[str, str | None]:
    """number, boolean, date or nominal, and a warning if one is due. `declared` is the kind that it must be."""
    if declared == "nominal":
        return declared, None
    text = {kind: found for kind, found in seen.items() if kind not in (*_TYPED, "infinite", "category")}
    typed = [kind for kind in _TYPED if kind in seen]
    if len(typed) + bool(text or "category" in seen) > 1 and not (declared and set(text) <= {"number", declared}):
        as_text = [found[1] for kind, found in seen.items() if kind in text or kind == "category"]
        later = sorted([seen[kind][1] for kind in typed] + sorted(as_text)[:1])[1]
        raise InputError(
            f'Column "{name}" changes its type at row {later:,}. Give it one type in every file or partition, '
            f"or read it as categories with --nominal {name}."
        )
    if declared and (misfits := {kind: found for kind, found in text.items() if kind not in ("number", declared)}):
        _refuse_misread(name, misfits, reading)
        raise InputError(
            f'Column "{name}" must hold numbers, but has {_example(misfits)}. Mend it, or add it to --na-values.'
        )
    if typed or declared or not seen or (untyped and len(text) == 1 and set(text) <= {"number", "boolean", "date"}):
        if "infinite" in seen:
            raise InputError(
                f'Column "{name}" has {counted(seen["infinite"][0], "infinite value")} (first at row '
                f"{seen['infinite'][1]:,}). Replace them, or leave the column out with --drop {name}."
            )
        return declared or next(iter(typed or text or ["number"])).removeprefix("typed "), None
    return "nominal", _warn_of_strays(name, text, untyped, reading)


def refuse_second_header(columns: Sequence[Evidence]) -> None:
    """A row of units or of further names would turn every column of numbers into text."""
    numeric = [seen for seen in columns if "number" in seen]
    strays = [seen["word"][2] for seen in numeric if seen.get("word", [])[:2] == [1, 0] and seen["number"][0] > 1]
    if len(strays) > 1 and all(seen["number"][1] for seen in numeric):
        raise InputError(
            f"The first row of data holds {quoted(strays, 4)} above columns of numbers, like a row of units or a "
            "second header. Remove it, or list these in --na-values."
        )


def _warn_of_strays(name: str, text: Evidence, untyped: bool, reading: Reading) -> str | None:
    total = sum(found[0] for found in text.values())
    others = {kind: found for kind, found in text.items() if kind != "number"}
    if untyped and text.get("word", [0])[0] < total / 2:
        _refuse_misread(name, others, reading)
    for kind, noun in (("number", "numbers"), ("date", "dates")):
        if text.get(kind, [0])[0] > total / 2:
            strays = {other: found for other, found in text.items() if other != kind}
            if not strays:
                return f'Column "{name}" holds {noun} as text, so it is nominal. Convert it, or confirm with --nominal.'
            return (
                f'Column "{name}" holds {noun}, but is read as nominal because of {_example(strays)}. '
                f"Mend it, list it in --na-values, or confirm with --nominal {name}."
            )
    return None


def _refuse_misread(name: str, seen: Evidence, reading: Reading) -> None:
    """Numbers or dates in a form that has two readings."""
    other = "," if reading.decimal == "." else "."
    cures = {
        "other_decimal": f'Add --decimal {other} if "{other}" is its decimal mark. If it groups thousands, remove it',
        "local_date": "Day and month can be read two ways, so write dates as 2024-02-01",
        "formatted": f'Write plain numbers, with "{reading.decimal}" as the decimal mark (--decimal) and no other sign',
    }
    for kind, cure in cures.items():
        if kind in seen:
            raise InputError(
                f'Column "{name}" has {_example({kind: seen[kind]})}. {cure}. '
                f"If these are categories, use --nominal {name}."
            )


def _example(seen: Evidence) -> str:
    _, row, value = min(seen.values(), key=lambda found: found[1])
    more = sum(found[0] for found in seen.values()) - 1
    return f'"{value}" at row {row:,}' + (f" and {more:,} more like it" if more else "")


def label_values(name: str, spellings: Sequence[str], kinds: set[str], untyped: bool, decimal: str = ".") -> list[Any]:
    """The user's own label for each spelling: a whole number, a boolean or text. "1" and "1.0" are one class."""
    if kinds == {"boolean"}:
        return [spelling == "true" for spelling in spellings]
    numbers = [spelling.replace(decimal, ".") if untyped else spelling for spelling in spellings]
    codes = any(re.match(r"0[0-9]", spelling) for spelling in spellings)
    if (untyped or "number" in kinds) and not codes and all(re.fullmatch(NUMBER, number) for number in numbers):
        values = [Decimal(number) for number in numbers]
        for spelling, value in zip(spellings, values):
            if not value.is_finite() or value != value.to_integral_value():
                raise not_classes(name, f"holds {spelling}, which is not a whole number")
        return [int(value) for value in values]
    return list(spellings)


def as_stored(labels: list[Any], stored: list[Any]) -> list[Any]:
    """Match new labels to stored classes by their spelling, since one file's 1 or True is another's "1" or "true"."""
    known = {str(label): label for label in stored}
    for label in stored:
        if isinstance(label, bool):
            known |= dict.fromkeys((str(label).lower(), str(label).upper(), str(int(label))), label)
        elif isinstance(label, str) and label.lower() in ("true", "false"):
            known.setdefault(label.title(), label)
    return [known.get(str(label), label) for label in labels]


def level_hint(seen: Evidence) -> str:
    """The cure for a column with too many levels."""
    if "number" in seen and "word" in seen and seen["number"][0] > seen["word"][0]:
        return f"It holds numbers but for {_example({'word': seen['word']})}. Mend that, or list it in --na-values."
    return "If it names the rows, give it as --id. Otherwise leave it out with --drop."


def not_classes(name: str, fault: str) -> InputError:
    return InputError(
        f'Unknown label type: "{name}" {fault}, so it looks like a measurement or an id. '
        "Bin it into classes, or choose another column with --label."
    )


def check_classes(name: str, classes: list[Any], labelled: int) -> None:
    if not classes:
        raise InputError(f'No row has a value for the label "{name}". Check --label and --na-values.')
    if len(classes) == 1:
        raise InputError(
            f'The label "{name}" has only one class, {quoted(classes)}. Give rows of at least two, or check --label.'
        )
    if len(classes) > limits.CLASSES:
        raise not_classes(name, f"has {len(classes):,} distinct values, over the limit of {limits.CLASSES:,}")
    if labelled > _FEWEST_FOR_SHARE_RULE and len(classes) > labelled / 2:
        raise not_classes(name, f"has {len(classes):,} distinct values in {labelled:,} rows")


def lookalikes(spellings: Sequence[Any], what: str) -> list[str]:
    by_look = defaultdict(list)
    for spelling in spellings:
        by_look["".join(unicodedata.normalize("NFKC", str(spelling)).casefold().split()).rstrip(".")].append(spelling)
    if alike := [spelling for group in by_look.values() if len(group) > 1 for spelling in group]:
        return [
            f"The {what} {quoted(alike)} differ only by case or spaces or a full stop, and are counted apart. "
            "Spell them alike if they are one."
        ]
    return []
