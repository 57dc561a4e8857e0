"""What is known of the predictions' quality, as it is kept with them and with the learner."""

from dataclasses import dataclass, field

from ..storage.old_formats import updated_report
from ..storage.store import Store

GROUP = "learner"


@dataclass(frozen=True)
class LearnerReport:
    """Measured out of fold, on a seeded sample. The user's own probabilities have only the first four fields."""

    beats_chance: bool
    """The blend does better than the classes' shares, by three standard errors. Copies count as one row."""
    enough_rows: bool
    """There were enough distinct rows, beyond the largest class, to have shown a signal."""
    loss_left: float
    """The blend's log loss as a share of that of the classes' shares: 0 is perfect, and 1 chance."""
    balanced_loss_left: float
    """The same, as if all classes were equally common."""
    used_copies: bool
    """The table has few distinct rows, so each row was judged by learners that saw its other copies."""
    more_rows_help: bool | None
    """Whether rows beyond those of the table would help. None where the table cannot tell."""
    sampled_rows: int
    """The size of the largest sample that a fold's learners were given."""
    weights: dict[str, float]
    """The blend's weight for each kind of learner that was tried. All are 0 on noise."""
    importance: dict[str, float]
    """Each feature column's share of what the learners use, largest first. All are 0 on noise."""
    date_parts: dict[str, dict[str, float]]
    """For each date column, the part of its importance that is due to the hour, the weekday and the month."""
    counted_columns: list[str] = field(default_factory=list)
    """The nominal columns whose levels were encoded from all rows of the table, and not from the sample."""
    zoned_by: list[str] = field(default_factory=list)
    """The columns that cut the table into zones, where local models learned from all rows."""
    labels_beating_chance: list[int] = field(default_factory=list)
    """For sets of labels, the positions of those that are predicted better than by their shares."""


def load_report(store: Store) -> LearnerReport:
    return LearnerReport(**updated_report(store.attributes(GROUP)["report"]))
