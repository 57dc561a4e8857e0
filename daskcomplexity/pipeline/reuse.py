"""The key of each product of a run, and copying the products that another run has already made."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..engine.executor import Executor
from ..engine.product import RECORDS, Product
from ..engine.step import Task
from ..measures import DRIFT, measures_named, products_of
from ..settings import MEASURES, SETTING_NAMES, Settings
from ..storage.keys import digest
from ..storage.layout import Layout
from ..storage.store import Store
from ..storage.view import StoredRun
from ..version import __version__

TABLE = Product(name="table", members=("table", "target", StoredRun.SOURCE))
"""The store's copy of the input, on which every other product rests."""

# Every run fits the distance to nearest rows anew, for `lookalikes`.
_OTHER_MEMBERS = (RECORDS, "spaces")
_OBJECTS_PER_TASK = 32


def products_made(settings: Settings, scored: bool = False) -> list[Product]:
    return [TABLE, *products_of(settings), *measures_named([DRIFT] if scored else [])]


def members_of(products: Iterable[Product]) -> list[str]:
    """The arrays and groups at the top of the store that are the run's own."""
    return sorted({*_OTHER_MEMBERS, *(path.partition("/")[0] for product in products for path in product.paths)})


def settings_behind(settings: Settings) -> set[str]:
    """The names of the settings on which some product of a run with these rests."""
    return {*_unclaimed_settings(), *(name for product in products_of(settings) for name in product.settings)}


def product_keys(settings: Settings, values: Mapping[str, Any], source: Any) -> dict[str, str]:
    """`values` holds the settings as JSON, and `source` the input's fingerprint and how it is read."""
    layout = Layout.configured()
    # Sums are merged chunk by chunk, so their rounding follows the size of the chunks.
    chunking = [*layout, layout.chunk_rows(1, settings.scores_per_row)]
    keys = {TABLE.name: digest([__version__, source, chunking])}
    for product in products_of(settings):
        rests_on = {name: values[name] for name in (*product.settings, *_unclaimed_settings())}
        needs = [keys[need.name] for need in (TABLE, *product.needs(settings))]
        keys[product.name] = digest([product.name, rests_on, needs])
    return keys


def _unclaimed_settings() -> list[str]:
    claimed = {name for product in products_of(Settings(measures=tuple(MEASURES))) for name in product.settings}
    return [name for name in SETTING_NAMES if name not in claimed and name != "measures"]


def reuse_products(executor: Executor, source: StoredRun, store: Store, settings: Settings) -> None:
    """Copy each product that the source holds under the same key. With its record, it is not made again."""
    theirs, ours = source.header["products"], store.header()["products"]
    shared = [product for product in products_made(settings) if theirs.get(product.name) == ours[product.name]]
    copy_paths(executor, source.store, store, [path for product in shared for path in (*product.paths, product.record)])


def copy_paths(executor: Executor, source: Store, target: Store, paths: Sequence[str]) -> None:
    """Copy these arrays and groups where the source has them, with the groups above them."""
    keys = [key for path in paths for key in source.files.keys_below(path)]
    parents = {f"{path.partition('/')[0]}/zarr.json" for path in paths if "/" in path}
    keys += sorted(key for key in parents.difference(keys) if source.files.exists(key))
    jobs = [(source, keys[start : start + _OBJECTS_PER_TASK]) for start in range(0, len(keys), _OBJECTS_PER_TASK)]
    executor.step(target, "ingest.copy", _copy, jobs)


def _copy(task: Task, source: Store, keys: list[str]) -> None:
    for key in keys:
        content = source.files.read(key)
        source.header()
        task.store.header()
        task.store.files.write(key, content)
