"""Text and tables that are safe to put on a terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

_WIDEST_CELL, _WIDEST_TEXT = 40, 70


def printable(text: object) -> str:
    """Users' text, with escape sequences and line breaks spelled out so that a terminal does not act on them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[str]:
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]


def with_texts(lines: list[str], name: str, texts: Iterable[Any]) -> list[str]:
    """A table's lines with a last column of texts, which are set from the left and may be missing."""
    cells = [printable(" ".join(text.split())) if isinstance(text, str) else "" for text in (name, *texts)]
    return [f"{line}  {_cut(cell, _WIDEST_TEXT)}".rstrip() for line, cell in zip(lines, cells)]


def _cut(text: str, widest: int) -> str:
    return text if len(text) <= widest else text[: widest - 1] + "…"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return _cut(printable(f"{value:,}" if type(value) is int else value), _WIDEST_CELL)
