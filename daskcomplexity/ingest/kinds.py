"""Decide what each column is, from the evidence of all its rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from .. import limits
from ..errors import InputError, Notice, counted, quoted
from ..settings import Reading
from . import vectors
from .evidence import Evidence, Sighting, example
from .values import NUMBER

_TYPED = ("typed number", "typed boolean", "typed date")
_FEWEST_FOR_SHARE_RULE = 100
_NONE = Sighting(0)


def feature_kind(
    name: str, seen: Evidence, untyped: bool, declared: str | None, reading: Reading
) -> tuple[str, Notice | None]:
    """number, boolean, date, vector or nominal, and a warning if one is due. `declared` is the kind that it must be."""
    if declared in ("nominal", "vector"):
        return declared, None
    lists = vectors.sightings(seen)
    if lists and declared:
        raise InputError(f'Column "{name}" must hold single numbers, but holds lists. Give one number in each row.')
    # Lists that are printed as text, among other text, are categories.
    if "typed vector" in seen or (lists and not set(seen) - {*lists, "infinite"}):
        return "vector", None
    text = {kind: found for kind, found in seen.items() if kind not in (*_TYPED, "infinite", "category")}
    typed = [kind for kind in _TYPED if kind in seen]
    if len(typed) + bool(text or "category" in seen) > 1 and not (declared and set(text) <= {"number", declared}):
        as_text = [found.row for kind, found in seen.items() if kind in text or kind == "category"]
        later = sorted([seen[kind].row for kind in typed] + sorted(as_text)[:1])[1]
        raise InputError(
            f'Column "{name}" changes its type at row {later:,}. Give it one type in every file or partition, '
            f"or read it as categories with --nominal {name}."
        )
    if declared and (misfits := {kind: found for kind, found in text.items() if kind not in ("number", declared)}):
        _refuse_misread(name, misfits, reading)
        raise InputError(
            f'Column "{name}" must hold numbers, but has {example(misfits)}. Mend it, or add it to --na-values.'
        )
    if typed or declared or not seen or (untyped and len(text) == 1 and set(text) <= {"number", "boolean", "date"}):
        if "infinite" in seen:
            raise InputError(
                f'Column "{name}" has {counted(seen["infinite"].times, "infinite value")} (first at row '
                f"{seen['infinite'].row:,}). Replace them, or leave the column out with --drop {name}."
            )
        return declared or next(iter(typed or text or ["number"])).removeprefix("typed "), None
    return "nominal", _warn_of_strays(name, text, untyped, reading)


def refuse_second_header(columns: Sequence[Evidence]) -> None:
    """A row of units or of further names would turn every column of numbers into text."""
    numeric = [seen for seen in columns if "number" in seen]
    strays = [
        seen["word"].value for seen in numeric if seen.get("word", _NONE)[:2] == (1, 0) and seen["number"].times > 1
    ]
    if len(strays) > 1 and all(seen["number"].row for seen in numeric):
        raise InputError(
            f"The first row of data holds {quoted(strays, 4)} above columns of numbers, like a row of units or a "
            "second header. Remove it, or list these in --na-values."
        )


def _warn_of_strays(name: str, text: Evidence, untyped: bool, reading: Reading) -> Notice | None:
    total = sum(found.times for found in text.values())
    others = {kind: found for kind, found in text.items() if kind != "number"}
    if untyped and text.get("word", _NONE).times < total / 2:
        _refuse_misread(name, others, reading)
    for kinds, noun in ((["number"], "numbers"), (["date"], "dates"), (list(vectors.sightings(text)), "vectors")):
        if sum(text.get(kind, _NONE).times for kind in kinds) > total / 2:
            strays = {other: found for other, found in text.items() if other not in kinds}
            if not strays:
                return Notice(
                    "numbers_as_text",
                    f'Column "{name}" holds {noun} as text, so it is nominal. Convert it, or confirm with --nominal.',
                )
            return Notice(
                "stray_text",
                f'Column "{name}" holds {noun}, but is read as nominal because of {example(strays)}. '
                f"Mend it, list it in --na-values, or confirm with --nominal {name}.",
            )
    return None


def _refuse_misread(name: str, seen: Evidence, reading: Reading) -> None:
    """Numbers or dates in a form that has two readings."""
    other = "," if reading.decimal == "." else "."
    cures = {
        "other_decimal": f'Add --decimal {other} if "{other}" is its decimal mark. If it groups thousands, remove it',
        "local_date": "These dates can be read two ways, or not at all, so write them as 2024-02-01",
        "formatted": f'Write plain numbers, with "{reading.decimal}" as the decimal mark (--decimal) and no other sign',
    }
    for kind, cure in cures.items():
        if kind in seen:
            raise InputError(
                f'Column "{name}" has {example({kind: seen[kind]})}. {cure}. '
                f"If these are categories, use --nominal {name}."
            )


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
    if "number" in seen and "word" in seen and seen["number"].times > seen["word"].times:
        return f"It holds numbers but for {example({'word': seen['word']})}. Mend that, or list it in --na-values."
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


def lookalikes(spellings: Sequence[Any], what: str) -> list[Notice]:
    by_look = defaultdict(list)
    for spelling in spellings:
        by_look["".join(unicodedata.normalize("NFKC", str(spelling)).casefold().split()).rstrip(".")].append(spelling)
    if alike := [spelling for group in by_look.values() if len(group) > 1 for spelling in group]:
        text = (
            f"The {what} {quoted(alike)} differ only by case or spaces or a full stop, and are counted apart. "
            "Spell them alike if they are one."
        )
        return [Notice("similar_spellings", text)]
    return []
