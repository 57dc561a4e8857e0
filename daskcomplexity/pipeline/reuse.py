"""The key of each product of a run, and copying the products that another run has already made."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..engine.executor import Executor
from ..engine.product import RECORDS, Product
from ..engine.run import Run
from ..engine.step import Task
from ..ingest.chunks import Gaps
from ..measures import DRIFT, measures_named, products_of
from ..settings import MEASURES, SETTING_NAMES, Settings
from ..storage.keys import digest
from ..storage.layout import Layout
from ..storage.sparse import declare_sparse, read_sparse, unchunked_paths, write_sparse
from ..storage.store import Store
from ..storage.table import load_levels, load_table, stored_width
from ..storage.target import REVIEWS, load_given_target
from ..storage.view import StoredRun
from ..version import __version__

TABLE = Product(name="table", members=("table", "target", StoredRun.SOURCE))
"""The store's copy of the input, with its labels as they were given. Every other product rests on it."""
REVIEWED_TARGET = Product(name=REVIEWS, members=(REVIEWS,))
"""The labels with the reviews applied. It takes one pass over the labels, so each run makes its own."""

# Every run fits the distance to nearest rows anew, for `lookalikes`.
_OTHER_MEMBERS = (RECORDS, "spaces")
_OBJECTS_PER_TASK = 32


def products_made(settings: Settings, scored: bool = False) -> list[Product]:
    reviewed = [REVIEWED_TARGET] if settings.reviews else []
    return [TABLE, *reviewed, *products_of(settings), *measures_named([DRIFT] if scored else [])]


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
        if not product.uses_labels:
            del rests_on["reviews"]
        needs = [keys[need.name] for need in (TABLE, *product.needs(settings))]
        keys[product.name] = digest([product.name, rests_on, needs])
    return keys


def _unclaimed_settings() -> list[str]:
    claimed = {name for product in products_of(Settings(measures=tuple(MEASURES))) for name in product.settings}
    return [name for name in SETTING_NAMES if name not in claimed and name != "measures"]


def take_table(executor: Executor, source: StoredRun, run: Run) -> Gaps:
    """Copy the source's table in place of reading the input. Returns what is missing in it."""
    store = run.store
    width = stored_width(source.table.features, source.table.rows) + len(source.target.labels)
    table = replace(source.table, chunk_rows=run.layout.chunk_rows(width, run.settings.scores_per_row))
    gaps = TABLE.outcome(source.store, Gaps)

    def make() -> Gaps:
        if table.chunk_rows == source.table.chunk_rows:
            copy_paths(executor, source.store, store, TABLE.paths)
            return gaps
        copy_paths(executor, source.store, store, [StoredRun.SOURCE, "table/files", *unchunked_paths(table)])
        for column in table.sparse:
            declare_sparse(store, column, None)
        target = load_given_target(source.store)
        executor.side_by_side(*table.writes(store, [levels.tolist() for levels in load_levels(source.store)]))
        target.save(store, table.rows, table.chunk_rows)
        paths = [*table.row_arrays, *target.arrays]
        executor.step(store, "ingest.chunks", _cut_again, [(source.store, paths, table.span(k)) for k in table.chunks])
        return gaps

    return TABLE.made_once(store, make)


def _cut_again(task: Task, source: Store, paths: list[str], span: slice) -> None:
    task.store.write_chunk(span.start, {path: source.read(path, span) for path in paths})
    table = load_table(task.store)
    for column in table.sparse:
        write_sparse(task.store, column, span.start // table.chunk_rows, read_sparse(source, column, span, True))


def reuse_products(executor: Executor, source: StoredRun, run: Run) -> None:
    """Copy each product that the source holds with the same key and basis. With its record, it is not made again."""
    theirs, ours = source.header["products"], run.store.header()["products"]
    shared = [
        product
        for product in products_of(run.settings)
        if theirs.get(product.name) == ours[product.name] and product.basis(source.store) == product.basis(run.store)
    ]
    paths = [path for product in shared for path in (*product.paths, product.record)]
    copy_paths(executor, source.store, run.store, paths, "ingest.reuse")


def copy_paths(
    executor: Executor, source: Store, target: Store, paths: Sequence[str], step: str = "ingest.copy"
) -> None:
    """Copy these arrays and groups where the source has them, with the groups above them."""
    keys = list(dict.fromkeys(key for path in paths for key in source.files.keys_below(path)))
    parents = {f"{path.partition('/')[0]}/zarr.json" for path in paths if "/" in path}
    keys += sorted(key for key in parents.difference(keys) if source.files.exists(key))
    jobs = [(source, keys[start : start + _OBJECTS_PER_TASK]) for start in range(0, len(keys), _OBJECTS_PER_TASK)]
    if jobs:
        executor.step(target, step, _copy, jobs)


def _copy(task: Task, source: Store, keys: list[str]) -> None:
    for key in keys:
        content = source.files.read(key)
        source.header()
        task.store.header()
        task.store.files.write(key, content)
