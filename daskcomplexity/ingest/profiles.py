"""All that is learned about a column while it is read. The profiles of a table's parts add up to that of the whole."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .evidence import Evidence, add_evidence

# The traits that some value of a column may have.
FLOAT32 = "float32"
DROPS_DIGITS = "drops digits"
"""float64 cannot hold it."""
SPARSE, FLOAT64 = "sparse", "float64"
"""It came as a sparse vector, and that had numbers of 64 bits."""
PHRASES = "phrases"
"""It has several words."""
MIXED = "mixed"
"""It was a number, and became text only because other cells are text."""
FRACTION, LEADING_ZERO, OVER_FIFTY, LENGTH = "fraction", "leading zero", "over fifty", "length "
"""Of numbers that are given as text. LENGTH is followed by a count of characters."""
SEVERAL_DIGITS = "several digits"
"""Of a label. Without such a value, it has no fractions and is not many numbers."""


class Integers(NamedTuple):
    """A column that holds a whole number in every row."""

    first: int
    last: int
    low: int
    high: int
    steps: list[int]
    """The smallest and the largest difference between one row and the next. Empty for a single row."""

    @classmethod
    def of(cls, values: np.ndarray) -> "Integers":
        steps = np.diff(values)
        ends = (int(values[0]), int(values[-1]), int(values.min()), int(values.max()))
        return cls(*ends, [int(steps.min()), int(steps.max())] if len(steps) else [])

    def followed_by(self, later: "Integers") -> "Integers":
        steps = [*self.steps, later.first - self.last, *later.steps]
        low, high = min(self.low, later.low), max(self.high, later.high)
        return Integers(self.first, later.last, low, high, [min(steps), max(steps)])

    @property
    def counts_rows(self) -> bool:
        """Whether it rises by a constant step."""
        return bool(self.steps) and self.steps[0] == self.steps[1] > 0


@dataclass
class Profile:
    rows: int = 0
    seen: Evidence = field(default_factory=dict)
    traits: list[str] = field(default_factory=list)
    integers: Integers | None = None
    most_distinct: int = 0
    """An upper bound on the number of distinct values."""
    constant: str | None = None
    """The value as text, if all rows have the same."""
    gaps: int = 0
    """The missing values."""
    nonzeros: int = 0
    """Among the values that came as sparse vectors."""

    def add(self, later: "Profile") -> None:
        if not self.rows:
            self.integers, self.constant = later.integers, later.constant
        elif later.rows:
            self.integers = self.integers and later.integers and self.integers.followed_by(later.integers)
            self.constant = self.constant if self.constant == later.constant else None
        add_evidence(self.seen, later.seen, self.rows)
        self.traits = sorted({*self.traits, *later.traits})
        self.most_distinct += later.most_distinct
        self.gaps += later.gaps
        self.nonzeros += later.nonzeros
        self.rows += later.rows

    def count(self, *sorts: str) -> int:
        """The number of values of these sorts."""
        return sum(self.seen[sort].times for sort in sorts if sort in self.seen)
