"""What the values of a column were seen to be. Evidence from parts of a table adds up to that of the whole."""

from typing import Any, NamedTuple

import numpy as np


class Sighting(NamedTuple):
    """How many values are of one sort, with the first one's row and its value as text."""

    times: int
    row: int = 0
    value: str = ""


Evidence = dict[str, Sighting]
"""By sort of value, such as "number", "word", "typed date" or "vector 384"."""
ASIDES = ("infinite", "huge", "not finite")
"""Sorts whose values are also counted under another."""


def sighting(flags: np.ndarray, values: Any = None) -> Sighting:
    first = int(flags.argmax())
    return Sighting(int(flags.sum()), first, "" if values is None else str(values[first])[:40])


def add_evidence(total: Evidence, part: Evidence, first_row: int) -> None:
    """Add the evidence of later rows, which start at `first_row`."""
    for sort, (times, row, value) in part.items():
        earlier = total.get(sort, Sighting(0, first_row + row, value))
        total[sort] = earlier._replace(times=earlier.times + times)


def example(seen: Evidence) -> str:
    first = min(seen.values(), key=lambda found: found.row)
    more = sum(found.times for found in seen.values()) - 1
    return f'"{first.value}" at row {first.row:,}' + (f" and {more:,} more like it" if more else "")
