"""Text and tables that are safe to put on a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

_WIDEST_CELL = 40


def printable(text: object) -> str:
    """Users' text, with escape sequences and line breaks spelled out so that a terminal does not act on them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    text = printable(f"{value:,}" if type(value) is int else value)
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"
