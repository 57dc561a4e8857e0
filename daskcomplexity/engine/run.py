"""What every stage is given."""

from dataclasses import dataclass

from ..settings import Settings
from ..storage.layout import Layout
from ..storage.store import Store

PROBE, SHELL = "probe", "shell"


@dataclass(frozen=True)
class Run:
    """`reference` holds the rows counted against, their spaces and regions. Only `score` sets it apart from `store`."""

    store: Store
    reference: Store
    settings: Settings
    layout: Layout

    @property
    def scoring(self) -> bool:
        return self.store != self.reference

    @property
    def spaces(self) -> list[str]:
        return [{"mrca": PROBE, "variation": SHELL}[measure] for measure in self.settings.measures]
