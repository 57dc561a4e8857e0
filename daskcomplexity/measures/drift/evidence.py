"""When a difference counts: it must be significant, and large enough to matter.

Every test here compares two shares of rows, such as those below a value, or those that have a level.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from ...ingest.texts.weighting import reduced_together
from ...storage import ranks
from .census import Census
from .sparse_samples import SparseSamples, sparse_samples

# The significance level of each family of tests: columns, classes' shares and labels. The p-values are bounds that are
# several times too large, which keeps all false alarms together near 1%.
_RISK = 0.02
_HALVES = 97  # The purpose of a seeded hash.
SMALLEST_EFFECT = 0.2
"""In Cohen's h: from 50% to 60%, from 10% to 17%, or from none to 1%."""


class Shares(NamedTuple):
    """`before` of `before_rows` rows, against `after` of `after_rows`. Each is a number, or an array of tests."""

    before: Any
    before_rows: Any
    after: Any
    after_rows: Any

    @classmethod
    def of(cls, before: np.ndarray, after: np.ndarray) -> "Shares":
        """From a mark for each row: 1, 0, or NaN for a row that is left out."""
        return cls((before == 1).sum(), (~np.isnan(before)).sum(), (after == 1).sum(), (~np.isnan(after)).sum())

    @property
    def was(self) -> Any:
        return self.before / np.maximum(self.before_rows, 1)

    @property
    def now(self) -> Any:
        return self.after / np.maximum(self.after_rows, 1)

    @property
    def effect(self) -> Any:
        """Cohen's h."""
        return 2 * np.abs(np.arcsin(np.sqrt(self.now)) - np.arcsin(np.sqrt(self.was)))

    @property
    def log_likelihood_ratio(self) -> Any:
        """Of two shares against one common share. A value s has a p-value of about exp(−s)."""
        common = (self.before + self.after) / np.maximum(self.before_rows + self.after_rows, 1)
        sides = (self.before, self.before_rows), (self.after, self.after_rows)
        return sum(rel_entr(hits, rows * common) + rel_entr(rows - hits, rows * (1 - common)) for hits, rows in sides)


def threshold_for(tests: float) -> float:
    """The log likelihood ratio that is significant in any one of that many tests, by Bonferroni's correction."""
    return float(np.log(tests / _RISK))


@dataclass(frozen=True)
class Pair:
    """Two tables, and the number of tests that share the risk of a false alarm."""

    before: Census
    after: Census
    tests: float = 1
    _reduced: dict[str, list[np.ndarray]] = field(default_factory=dict, compare=False)
    _sparse: dict[str, SparseSamples] = field(default_factory=dict, compare=False)

    def split(self, tests: float) -> "Pair":
        return replace(self, tests=self.tests * max(tests, 1))

    @property
    def threshold(self) -> float:
        return threshold_for(self.tests)

    @property
    def grouped(self) -> bool:
        return self.before.table.group is not None and self.after.table.group is not None

    def vectors(self, name: str) -> list[np.ndarray]:
        """(sampled rows, coordinates) for each table. Runs differ in their reductions, so those are made anew."""
        sides = self.before, self.after
        column = self.after.table.vectors[self.after.position[name]]
        if name not in self._reduced and "text" in column:
            texts = [census.texts(name) for census in sides]
            self._reduced[name] = np.split(reduced_together(np.concatenate(texts)), [len(texts[0])])
        elif name not in self._reduced and "sparse" in column:
            self._reduced[name] = self.sparse(name).reduced()
        return self._reduced.get(name) or [census.vectors(name) for census in sides]

    def sparse(self, name: str) -> SparseSamples:
        if name not in self._sparse:
            self._sparse[name] = sparse_samples(self.before, self.after, name)
        return self._sparse[name]

    def halves(self) -> list[np.ndarray]:
        """(sampled rows,) bool for each table. What is chosen on one half of the rows is tested on the other.

        Copies and groups stay together, unless both tables are made of the same few distinct rows.
        """
        old, new = self.before.tally, self.after.tally
        distinct = np.unique(old.keys)
        if not self.grouped and 2 * len(distinct) < len(old.keys) and np.isin(new.keys, distinct).mean() > 0.9:
            return [ranks.rank(tally.sample.row, 0, _HALVES) < 0.5 for tally in (old, new)]
        return [tally.keys % np.uint64(2) == 0 for tally in (old, new)]

    def differs(self, shares: Shares) -> Any:
        return (shares.log_likelihood_ratio > self.threshold) & (shares.effect >= SMALLEST_EFFECT)

    def holds_for_groups(self, before: np.ndarray, after: np.ndarray) -> bool:
        """Whether a difference is still significant when whole groups are drawn, and not single rows.

        Takes a mark for each sampled row, as `Shares.of` does. It is true of tables without a group column.
        """
        if not self.grouped:
            return True
        keys, influences = [], []
        for sign, census, marks in ((1, self.before, before), (-1, self.after, after)):
            known = marks[~np.isnan(marks)].astype(float)
            keys.append(census.tally.keys[~np.isnan(marks)])
            influences.append(sign * (known - known.sum() / max(len(known), 1)) / max(len(known), 1))
        influence = np.concatenate(influences)
        by_group = np.bincount(np.unique(np.concatenate(keys), return_inverse=True)[1], influence)
        design_effect = (
            (by_group**2).sum() / max((influence**2).sum(), 1e-300) * len(by_group) / max(len(by_group) - 2, 1)
        )
        return bool(Shares.of(before, after).log_likelihood_ratio > self.threshold * max(design_effect, 1))


def marked(hit: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Marks for `Shares.of`, from two boolean arrays."""
    return np.where(counted, hit, np.nan)
