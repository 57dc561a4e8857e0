"""A product is a lasting part of a run, such as the learner or a measure's arrays. It states what it rests on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ..settings import Settings
from ..storage.store import Store
from .outcomes import from_json, return_type, to_json

T = TypeVar("T")
RECORDS = "products"


class Workload(NamedTuple):
    """What is known of a run before its table is read."""

    rows: int
    columns: int
    settings: Settings

    @property
    def millions(self) -> float:
        return self.rows / 1e6

    @property
    def widening(self) -> float:
        """How much dearer a row is than one of five columns, in work that does not visit every value."""
        return max(1.0, self.columns / 5) ** 0.5


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What making a product takes. Each mapping is keyed by the start of its steps' names."""

    task_bytes: float = 0
    """The most memory that one task holds. It must level off as the rows grow."""
    disk_bytes_per_row: float = 0
    seconds: Mapping[str, float] = field(default_factory=dict)
    """On one core. The time left that progress shows goes by their proportions."""
    most_rows: Mapping[str, int] = field(default_factory=dict)
    """For steps that work on a sample, its size. `plan` scales a trial's time only up to that."""
    exponents: Mapping[str, float] = field(default_factory=dict)
    """For steps whose time grows faster than the rows, the power with which it does."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Product:
    """Its key is a digest of the table, its `settings` and the keys of its `needs`. Equal keys mean equal bits."""

    name: str
    members: tuple[str, ...] = ()
    """The paths of the arrays and groups that it may write in the store."""
    settings: tuple[str, ...] = ()
    """The settings that can change it. One that no product names is taken to change them all."""
    uses_labels: bool = True
    """Whether the labels' values can change it. If not, reviews are no part of its key."""
    basis: Callable[[Store], Any] = lambda store: None
    """What else it rests on, and is known only once the target and the distance are in the store. It is reused only
    from a run with the same key and the same basis."""
    needs: Callable[[Settings], tuple["Product", ...]] = lambda settings: ()
    resources: Callable[[Workload], Resources] = lambda workload: Resources()

    @property
    def paths(self) -> tuple[str, ...]:
        """Everything that it may write in the store."""
        return self.members

    @property
    def record(self) -> str:
        """The group that is written last. It marks the product as made, and holds what making it returned."""
        return f"{RECORDS}/{self.name}"

    def made_once(self, store: Store, make: Callable[[], T], kind: Any = None) -> T:
        """Call `make`, unless the store has the product already, from an earlier attempt or from another run.

        In that case none of its working files may be there. `kind` is its outcome's type, if `make` declares none.
        """
        if (group := store.files.read_json(f"{self.record}/zarr.json")) is None:
            group = {"attributes": {"outcome": to_json(make())}}
            store.put_group(self.record, group["attributes"], {})
        return from_json(group["attributes"]["outcome"], kind or return_type(make))

    def outcome(self, store: Store, kind: type[T]) -> T:
        """What making it returned, in a store that has it."""
        return from_json(store.attributes(self.record)["outcome"], kind)
