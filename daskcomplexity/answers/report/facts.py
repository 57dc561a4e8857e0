"""What every section is given."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, cast

from ...engine.executor import Executor
from ...errors import Notice
from ...measures.duplicates.findings import DuplicateFindings
from ...measures.model.findings import ModelFindings
from ...measures.nearest.findings import NearestFindings
from ...storage.view import StoredRun
from ..holdouts import Doubts

if TYPE_CHECKING:  # matplotlib is slow to import, and the command's output needs none of it.
    from .figures import Plots

# The section that shows each warning, by its code. Any other warning is shown near the top.
_SECTIONS = {
    "verdict": ("lost_signal", "projection_too_good", "few_distinct_rows"),
    "data": (
        *("reading", "more_columns", "numbers_as_text", "stray_text", "similar_spellings"),
        *("free_text", "row_id", "copies_label", "mostly_missing", "wild_value", "label_is_quantity"),
        *("unlabelled_rows", "unseen_labels", "duplicate_rows", "conflicting_labels", "leaked_rows"),
        *("sparse_input", "weights_ignored", "near_duplicates"),
    ),
    "papers": (
        *("isolated_rows", "small_classes", "few_regions", "hard_region_is_a_class", "coinciding_rows"),
        *("short_ladder", "old_sampling", "far_apart", "pooled_levels", "heavy_tails", "no_learned_space"),
    ),
    "reviews": ("review_clash", "emptied_classes"),
    "standard": ("ho_basu_pooled_levels",),
}


@dataclass(frozen=True)
class Facts:
    executor: Executor
    stored: StoredRun
    summary: dict[str, Any]

    @cached_property
    def plots(self) -> "Plots":
        from .figures import Plots

        return Plots(self.executor, self.stored)

    @cached_property
    def doubts(self) -> Doubts:
        return Doubts.of(self.summary, self.stored.scored)

    def has(self, measure: str) -> bool:
        return measure in self.stored.settings.measures

    @property
    def labelled(self) -> int:
        return self.summary["labelled_rows"]

    @property
    def model(self) -> ModelFindings:
        """Empty where the run has none."""
        return cast(ModelFindings, self.summary.get("model") or {})

    def figure(self, name: Literal["accuracy", "accuracy_error", "balanced_accuracy", "baseline_accuracy"]) -> float:
        """One of the model's figures that every run with a labelled row has."""
        value = self.model[name]
        assert value is not None
        return value

    @property
    def nearest(self) -> NearestFindings | None:
        return self.summary.get("nearest")

    @property
    def duplicates(self) -> DuplicateFindings | None:
        return self.summary.get("duplicates")

    @property
    def word(self) -> str | None:
        """The verdict's."""
        return (self.summary.get("verdict") or {}).get("word")

    @property
    def has_signal(self) -> bool:
        """Whether the quick model's opinions are worth acting on."""
        return bool(self.model.get("beats_chance")) and self.word != "noise"

    @property
    def notices(self) -> list[Notice]:
        return list(map(Notice, self.summary["warning_codes"], self.summary["warnings"]))

    def notices_for(self, section: str) -> list[Notice]:
        return [notice for notice in self.notices if notice.code in _SECTIONS[section]]

    def warned(self, *codes: str) -> bool:
        return any(notice.code in codes for notice in self.notices)
