"""How the report spells numbers and names."""

from collections.abc import Sequence
from typing import Any

from ...errors import spelled

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart. Grey is for "all others".
CLASS_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")


def share(value: float) -> str:
    """A percentage that is 0% or 100% only when it is exactly that."""
    if value in (0, 1):
        return f"{value:.0%}"
    return "<0.1%" if value < 0.0005 else ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"


def significant(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def short(text: str, most: int, middle: bool = False) -> str:
    """At most so many printable characters. Names that share a long start are best cut in the `middle`."""
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}" if middle else f"{text[: most - 1]}…"
    # Persian, Indic scripts and emoji are spelled with the two joiners.
    return "".join(letter if letter.isprintable() or letter in "\u200c\u200d" else " " for letter in text)


def named(label: Any) -> str:
    """A class or a column, in quotes, so that it cannot be read as part of the sentence."""
    return f"“{short(spelled(label), 60)}”"


def listed(phrases: Sequence[str]) -> str:
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}" if phrases[1:] else "".join(phrases)
