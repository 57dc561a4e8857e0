"""What a section is made of. All of it is plain text, which the template escapes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from ...errors import Notice, amount, counted
from ...storage.view import StoredRun
from ..sampling import shown_classes
from .words import CLASS_COLOURS, named, share

_CLASSES_NAMED = 3


class Urgency(IntEnum):
    """The order of the things to do next. What makes the other findings untrue comes first."""

    CHANGE = auto()
    LEAK = auto()
    MISREAD = auto()
    HOLDOUT = auto()
    SIGNAL = auto()
    OWN_MODEL = auto()
    LABELS = auto()
    REPEATS = auto()
    CLASSES = auto()
    HARD_SLICE = auto()
    METRIC = auto()
    SAFE_ROWS = auto()
    MORE_ROWS = auto()
    TRAIN = auto()


class Advice(NamedTuple):
    urgency: Urgency
    action: str
    reason: str


class Cell(NamedTuple):
    text: str
    key: float | None = None
    """The number that it sorts by. A cell without one is text."""
    bar: Sequence[tuple[float, str]] = ()
    """(width from 0 to 1, colour) for each part of a bar above the text."""
    aside: str = ""
    """A remark after the text, in another type."""
    legend: Sequence[tuple[str, str]] = ()
    """The text as (phrase, colour) pairs, where it names the bar's parts."""

    @property
    def is_text(self) -> bool:
        """Whether it is set from the left."""
        return bool(self.bar or (self.text and self.key is None))

    @property
    def is_long(self) -> bool:
        """Whether it wraps, and has a line to itself on a phone."""
        return len(self.text) + len(self.aside) > 26


class Text(NamedTuple):
    text: str
    term: str = ""
    """What the paragraph explains, which opens it in bold."""
    small: bool = False


class Heading(NamedTuple):
    text: str


class Listing(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    wide: bool = False
    """On a phone, each row becomes a card."""


class Pictures(NamedTuple):
    captions: dict[str, str]
    """By the name of the plot."""


Block = Text | Heading | Listing | Pictures | Notice


@dataclass
class Section:
    id: str
    question: str
    answer: str
    blocks: list[Block] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)


_NOTHING = Cell("–", -1e300)


def count_cell(count: int, of: int | None = None) -> Cell:
    return Cell(f"{count:,}", count, aside=f"({share(count / of)})" if of else "")


def share_cell(value: float | None, colour: str | None = None) -> Cell:
    return _NOTHING if value is None else Cell(share(value), value, [(value, colour)] if colour else ())


def score_cell(value: float | None, digits: int = 2, colour: str | None = None) -> Cell:
    return _NOTHING if value is None else Cell(f"{value:.{digits}f}", value, [(value, colour)] if colour else ())


def r2_cell(r2: float, colour: str, error: float | None = None) -> Cell:
    return with_margin(Cell(f"{r2:,.3f}", r2, [(max(r2, 0), colour)]), error or 0.0, as_share=False)


def amount_cell(value: float | None, largest: float | None = None, colour: str = CLASS_COLOURS[0]) -> Cell:
    """In a quantity's units, with a bar if the `largest` of its column is given."""
    if value is None or np.isnan(value):
        return _NOTHING
    return Cell(amount(value), float(value), [(value / largest, colour)] if largest else ())


def with_margin(cell: Cell, error: float, as_share: bool) -> Cell:
    """The cell with two standard errors after it, unless they round to nothing."""
    if (margin := 2 * error) < 0.0005:
        return cell
    return cell._replace(aside="±\N{NO-BREAK SPACE}" + (f"{100 * margin:.1f}" if as_share else f"{margin:.3f}"))


def mix_cell(stored: StoredRun, class_rows: np.ndarray) -> Cell:
    """A bar of the largest classes' shares, with the rest in grey. It sorts by the share of the table's largest."""
    if not class_rows.any():
        return _NOTHING
    shares, present, position = class_rows / class_rows.sum(), np.count_nonzero(class_rows), shown_classes(stored)[0]
    largest = np.argsort(-shares, kind="stable")[: present if present <= _CLASSES_NAMED + 1 else _CLASSES_NAMED]
    # A class keeps its colour throughout the page where there are enough to go round.
    few = np.count_nonzero(stored.target.class_rows) < len(CLASS_COLOURS)
    colours = [CLASS_COLOURS[position[code] if few else rank] for rank, code in enumerate(largest)]
    phrases = [f"{named(stored.target.classes[code])} {share(shares[code])}" for code in largest]
    bar, aside = list(zip(shares[largest].tolist(), colours)), ""
    if others := present - len(largest):
        rest = float(1 - shares[largest].sum())
        bar.append((rest, CLASS_COLOURS[-1]))
        aside = f"The other {share(rest)} are spread over {counted(int(others), stored.target.class_noun)}."
    return Cell(" ".join(phrases), float(shares[position == 0].sum()), bar, aside, list(zip(phrases, colours)))


def ours(frame: Any, name: str, source: str) -> Any:
    """A frame's column of ours, which is marked with its source where the user has one of that name."""
    return frame[f"{name} ({source})" if f"{name} ({source})" in frame else name]
