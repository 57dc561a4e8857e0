"""The errors and warnings that a user can meet, and the wording they share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple


class InputError(ValueError):
    """Something the user can mend. The message names the cause and the cure."""


class NotComputedError(InputError, AttributeError):
    """A result lacks a field because its measure was not run. As an AttributeError, it makes `hasattr` false."""


class RunError(RuntimeError):
    """The cluster or the storage failed. The message says how to go on."""


class Notice(NamedTuple):
    """A warning about a run. The `code` names its kind and never changes; the `text` is for people."""

    code: str
    text: str


class ComplexityWarning(UserWarning):
    """The category of every warning about a run. `code` names its kind, as in `summary["warning_codes"]`."""

    def __init__(self, text: str, code: str = "") -> None:
        super().__init__(text)
        self.code = code


NO_LABELS = "(none)"
"""How the empty set of labels is written."""


def spelled(label: object) -> str:
    """A label or a name as text. A set of labels is such as Action|Comedy."""
    return "|".join(map(str, label)) or NO_LABELS if isinstance(label, list) else str(label)


def quoted(names: Iterable[object], most: int = 8) -> str:
    shown = [f'"{spelled(name)}"' for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the near matches of a name, or with what there is."""
    by_folded = {choice.casefold(): choice for choice in known}
    near = get_close_matches(name.casefold(), by_folded, n=3)
    if near:
        return f"Did you mean {quoted(by_folded[match] for match in near)}?"
    return f"Choose from {quoted(by_folded.values(), 20)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def amount(value: float, digits: int = 3) -> str:
    """A value of a quantity, with all of its whole part and at least `digits` digits: 12,345, 4.5 or 0.0312."""
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def r2_text(r2: float) -> str:
    """R², with a third digit near 1. It is 1 only where it is exactly that."""
    digits = 3 if r2 >= 0.985 else 2
    return "over 0.999" if 0.9995 <= r2 < 1 else f"{round(r2, digits) + 0.0:,.{digits}f}"
