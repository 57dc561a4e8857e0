"""What every task is given."""

from dataclasses import dataclass

from ..settings import Settings
from ..storage.layout import Layout
from ..storage.store import Store


@dataclass(frozen=True)
class Run:
    """The store being written, and how.

    `reference` holds the rows that are measured against, with their spaces, learner and regions. Only `score` sets it
    apart from `store`.
    """

    store: Store
    reference: Store
    settings: Settings
    layout: Layout
