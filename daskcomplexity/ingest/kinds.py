"""Decide what kind each column is, from the profile of all its rows."""

from collections.abc import Sequence

from ..errors import InputError, Notice, quoted
from ..settings import Reading
from . import profiles, vectors
from .evidence import ASIDES, Evidence, example
from .profiles import Profile

WORDS = ("word", "boolean")
"""The sorts of text without a digit. Among numbers, dates or vectors, they stand for missing values."""
_PLAIN_TEXT = ("word", "period", "other")
_TYPED = ("typed number", "typed boolean", "typed date")
_NEARLY_ALL = 0.95
_MISREAD_NUMBERS = ("other_decimal", "amount", "local_date")


def feature_kind(
    name: str, profile: Profile, untyped: bool, declared: str | None, reading: Reading
) -> tuple[str, Notice | None]:
    """number, boolean, date, vector or nominal, and a warning if one is due. `declared` is the kind that it must be."""
    seen = profile.seen
    if declared in ("nominal", "vector"):
        return declared, None
    if declared and vectors.sightings(seen):
        raise InputError(f'Column "{name}" must hold single numbers, but holds lists. Give one number in each row.')
    if "typed vector" in seen:
        return "vector", None
    text = {sort: found for sort, found in seen.items() if sort not in (*_TYPED, *ASIDES, "category")}
    typed = [sort.removeprefix("typed ") for sort in _TYPED if sort in seen]
    kind = declared or _prevailing_kind(profile, untyped)
    if len(typed) + bool(text or "category" in seen) > 1 and (typed[1:] or not (declared or kind == typed[0])):
        raise _changes_type(name, seen)
    if kind is not None:
        _refuse_misfits(name, text, kind, declared is not None, reading)
        return kind, None
    if typed or not seen:
        return typed[0] if typed else "number", None
    if untyped and set(text) == {"boolean"}:
        return "boolean", None
    total = profile.count(*text)
    if untyped and profile.count(*_PLAIN_TEXT) < total / 2:
        _refuse_misread(name, text, reading)
    if profile.count("number", "date", *WORDS) < total and _is_nearly_all(profile, "number", "date", *_MISREAD_NUMBERS):
        _refuse_misread(name, {sort: text[sort] for sort in _MISREAD_NUMBERS if sort in text}, reading)
    return "nominal", _warn_of_strays(name, text, profile)


def _is_nearly_all(profile: Profile, *sorts: str) -> bool:
    cells = profile.count(*(sort for sort in profile.seen if sort not in ASIDES))
    return profile.count(*sorts) >= _NEARLY_ALL * cells


def _prevailing_kind(profile: Profile, untyped: bool) -> str | None:
    """number, date or vector, where text holds that kind in nearly all the cells that are not empty."""
    seen = profile.seen
    if "category" in seen or not set(seen) - {*_TYPED, *ASIDES}:
        return None
    if _is_nearly_all(profile, "number", "typed number") and (untyped or not _are_codes(profile)):
        return "number"
    if _is_nearly_all(profile, "date", "typed date"):
        return "date"
    # Lists that are printed as text, among other text with digits, are categories.
    lists = vectors.sightings(seen)
    if lists and _is_nearly_all(profile, *lists) and not set(seen) - {*lists, "word", *ASIDES}:
        return "vector"
    return None


def _are_codes(profile: Profile) -> bool:
    """Whether the numbers in a typed table's text are codes.

    Whole numbers are, since someone chose to keep them as text. But one word is enough to make pandas read a column of
    measurements as text, so beside a word they must also look like codes: small, padded with zeros, or of one length.
    """
    traits = set(profile.traits)
    if traits & {profiles.FRACTION, profiles.MIXED}:
        return False
    if not profile.count(*WORDS):
        return True
    if "typed number" in profile.seen:
        return False
    lengths = [int(trait.removeprefix(profiles.LENGTH)) for trait in traits if trait.startswith(profiles.LENGTH)]
    of_one_length = len(lengths) == 1 and lengths[0] >= 3
    return profiles.LEADING_ZERO in traits or profiles.OVER_FIFTY not in traits or of_one_length


def _changes_type(name: str, seen: Evidence) -> InputError:
    as_text = [found.row for sort, found in seen.items() if sort not in (*_TYPED, *ASIDES)]
    later = sorted([seen[sort].row for sort in _TYPED if sort in seen] + sorted(as_text)[:1])[1]
    return InputError(
        f'Column "{name}" changes its type at row {later:,}. Give it one type in every file or partition, '
        f"or read it as categories with --nominal {name}."
    )


def _refuse_misfits(name: str, text: Evidence, kind: str, is_declared: bool, reading: Reading) -> None:
    """Text with a digit, such as <5, says something about its value. It is not taken for a missing one."""
    fitting = {kind, *(WORDS if kind != "boolean" else ()), *(vectors.sightings(text) if kind == "vector" else ())}
    if is_declared:
        fitting.add("number")
    if misfits := {sort: found for sort, found in text.items() if sort not in fitting}:
        _refuse_misread(name, misfits, reading)
        if is_declared:
            raise must_hold_numbers(name, misfits)
        raise InputError(
            f'Column "{name}" holds {kind}s, but has {example(misfits)}. Mend it, add it to --na-values, or read the '
            f"column as categories with --nominal {name}."
        )


def must_hold_numbers(name: str, misfits: Evidence) -> InputError:
    return InputError(
        f'Column "{name}" must hold numbers, but has {example(misfits)}. Mend it, or add it to --na-values.'
    )


def refuse_second_header(columns: Sequence[Evidence]) -> None:
    """A row of units or of further names is no row of data."""
    numeric = [seen for seen in columns if "number" in seen]
    strays = [
        seen[sort].value
        for seen in numeric
        for sort in _PLAIN_TEXT
        if sort in seen and seen[sort][:2] == (1, 0) and seen["number"].times > 1
    ]
    if len(strays) > 1 and all(seen["number"].row for seen in numeric):
        raise InputError(
            f"The first row of data holds {quoted(strays, 4)} above columns of numbers, like a row of units or a "
            "second header. Remove it, or list these in --na-values."
        )


def _warn_of_strays(name: str, text: Evidence, profile: Profile) -> Notice | None:
    for sorts, noun in ((["number"], "numbers"), (["date"], "dates"), (list(vectors.sightings(text)), "vectors")):
        if profile.count(*sorts) > profile.count(*text) / 2:
            if strays := {sort: found for sort, found in text.items() if sort not in sorts}:
                return Notice(
                    "stray_text",
                    f'Column "{name}" holds {noun}, but is read as nominal because of {example(strays)}. '
                    f"Mend it, list it in --na-values, or confirm with --nominal {name}.",
                )
            return Notice(
                "numbers_as_text",
                f'Column "{name}" holds whole numbers as text, so they are read as codes. Convert them if they are '
                "measurements, or confirm with --nominal.",
            )
    return None


def _refuse_misread(name: str, seen: Evidence, reading: Reading) -> None:
    """Numbers or dates in a form that has two readings."""
    other = "," if reading.decimal == "." else "."
    two_dates = "These dates can be read two ways, or not at all, so write them as 2024-02-01"
    not_plain = f'Write plain numbers, with "{reading.decimal}" as the decimal mark (--decimal) and no other sign'
    cures = {
        "other_decimal": f'Add --decimal {other} if "{other}" is its decimal mark. If it groups thousands, remove it',
        "local_date": two_dates,
        "dotted": two_dates,
        "amount": not_plain,
        "formatted": not_plain,
    }
    for sort, cure in cures.items():
        if sort in seen:
            raise InputError(
                f'Column "{name}" has {example({sort: seen[sort]})}. {cure}. '
                f"If these are categories, use --nominal {name}."
            )


def level_hint(profile: Profile) -> str:
    """The cure for a column with too many levels."""
    if profile.count("number") > profile.count(*_PLAIN_TEXT) > 0:
        strays = {sort: profile.seen[sort] for sort in _PLAIN_TEXT if sort in profile.seen}
        return f"It holds numbers but for {example(strays)}. Mend that, or list it in --na-values."
    return "If it names the rows, give it as --id, and if it is text, as --text. Otherwise leave it out with --drop."
