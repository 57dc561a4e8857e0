"""Which of a column's two values says that a row has the label."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...errors import InputError, quoted

_YES = ("true", "t", "yes", "y", "x", "on", "present", "positive", "pos", "✓", "✔")
_NO = ("false", "f", "no", "n", "off", "absent", "negative", "neg", "none", "-")


class Flag(NamedTuple):
    """One label's column."""

    label: Any
    yes: list[str]
    """The spellings that give a row the label, commonest first."""
    no: list[str]
    """Those that do not. "" is among them where a column has only marks and blanks. Elsewhere a blank is unknown."""


def is_flag(spelling: str) -> bool:
    return _plain(spelling) in ("0", "1", "true", "false")


def flag_of(name: Any, rows: Mapping[str, int], stored: Flag | None) -> Flag:
    """`rows` counts the column's spellings, with "" for a missing value."""
    spellings = sorted(filter(None, rows), key=lambda spelling: (-rows[spelling], spelling))
    by_value: Counter[str] = Counter()
    for spelling in spellings:
        by_value[_plain(spelling)] += rows[spelling]
    if len(by_value) > 2:
        raise too_many_values(name, list(by_value))
    known = (
        dict.fromkeys(map(_plain, stored.yes), True) | dict.fromkeys(map(_plain, stored.no), False) if stored else {}
    )
    meanings = {value: known.get(value, _meaning(value)) for value in by_value}
    label = stored.label if stored else name
    if len(meanings) == 2 and set(meanings.values()) != {True, False} and not stored:
        if all(map(_is_number, meanings)):
            chosen = max(meanings, key=float)
        else:
            # Nothing says which of "spam" and "ham" is the label, so it is the rarer, and is named after it.
            chosen = min(by_value, key=lambda value: (by_value[value], value))
            label = f"{name}={next(spelling for spelling in spellings if _plain(spelling) == chosen)}"
        meanings = {value: value == chosen for value in meanings}
    if unclear := [value for value, meaning in meanings.items() if meaning is None]:
        raise InputError(
            f'The label column "{name}" holds {quoted(unclear)}, which says neither that a row has the label nor that '
            "it lacks it. Write 1 or 0, or leave the column out."
        )
    yes, no = ([spelling for spelling in spellings if meanings[_plain(spelling)] is side] for side in (True, False))
    blank_is_no = "" in stored.no if stored else bool(yes) and not no
    return Flag(label, yes, [*no, ""] if blank_is_no else no)


def too_many_values(name: Any, values: list[str]) -> InputError:
    return InputError(
        f'The label column "{name}" holds {quoted(values)}. With several label columns, each must have two values, '
        "such as 0 and 1, that say whether a row has that label. For classes or a quantity, give one column."
    )


def _plain(spelling: str) -> str:
    return f"{float(spelling):g}" if _is_number(spelling) else spelling.casefold()


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+\.?\d*", text))


def _meaning(value: str) -> bool | None:
    return True if value in ("1", *_YES) else False if value in ("0", "-1", *_NO) else None
