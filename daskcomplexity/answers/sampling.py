"""What the report draws on: a seeded sample of rows, and totals over all of them."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor, groups
from ..measures.mrca.profiles import stored_profiles
from ..settings import Settings
from ..spaces.survey import sample_rate
from ..storage import ranks
from ..storage.store import Store
from ..storage.table import NO_LABEL, Rows, join_rows, load_table, read_rows
from ..storage.view import StoredRun

SAMPLE_ROWS = 20_000
CLASSES_SHOWN = 7
HARDNESS_BINS = np.linspace(0, 1, 101)
_SCORES = {"mrca": ("hardness", "region"), "variation": ("variation", "cohesiveness")}


class Sample(NamedTuple):
    """Labelled rows in random order, with their scores."""

    rows: Rows
    scores: dict[str, np.ndarray]


class Totals(NamedTuple):
    """Classes are the `shown` ones, then all others as one. `mix` is regions × classes, `hardness` classes × bins."""

    mix: np.ndarray
    hardness: np.ndarray
    profile_mean: np.ndarray
    profile_spread: np.ndarray


def shown_classes(stored: StoredRun) -> tuple[np.ndarray, list[str]]:
    """Each class's position among the few that get a colour, largest first, and the names of those positions."""
    table = stored.table
    largest = np.argsort(-np.array(table.class_rows), kind="stable")[: np.count_nonzero(table.class_rows)]
    shown = largest[:CLASSES_SHOWN]
    position = np.full(len(table.classes), len(shown))
    position[shown] = np.arange(len(shown))
    others = [f"{len(largest) - len(shown):,} more"] if len(largest) > len(shown) else []
    return position, [str(table.classes[code]) for code in shown] + others


def draw_sample(executor: Executor, stored: StoredRun) -> Sample:
    table, seed = stored.table, stored.settings.random_state
    names = [name for measure in stored.settings.measures for name in _SCORES.get(measure, ())]
    width = table.width + sum(min(column["levels"], 64) + 1 for column in table.nominal)
    jobs = [
        (_sample_of, stored.store, names, sample_rate(table, width, SAMPLE_ROWS), seed, group)
        for group in groups(len(table.chunks))
    ]
    parts = [part for found in executor.run("sample", jobs) for part in found]
    rows = join_rows([part.rows for part in parts])
    order = np.argsort(ranks.rank(rows.row, seed, ranks.REPORT))
    return Sample(
        rows.take(order), {name: np.concatenate([part.scores[name] for part in parts])[order] for name in names}
    )


def _sample_of(store: Store, names: list[str], rate: float, seed: int, chunks: range) -> list[Sample]:
    parts = []
    for chunk in chunks:
        rows, span = read_rows(store, chunk), load_table(store).span(chunk)
        chosen = (ranks.rank(rows.row, seed, ranks.REPORT) < rate) & (rows.label != NO_LABEL)
        parts.append(Sample(rows.take(chosen), {name: store.read(name, span)[chosen] for name in names}))
    return parts


def totals(executor: Executor, stored: StoredRun) -> Totals:
    position, names = shown_classes(stored)
    shape = len(stored.summary["regions"]), len(names)
    jobs = [
        (_totals_of, stored.store, stored.settings, position, shape, group)
        for group in groups(len(stored.table.chunks))
    ]
    mix, hardness, sums, squares = (np.sum(parts, axis=0) for parts in zip(*executor.run("totals", jobs)))
    rows = np.maximum(mix.sum(axis=1, keepdims=True), 1)
    return Totals(mix, hardness, sums / rows, np.sqrt(np.maximum(squares / rows - (sums / rows) ** 2, 0)))


def _totals_of(
    store: Store, settings: Settings, position: np.ndarray, shape: tuple[int, int], chunks: range
) -> list[Any]:
    found: list[Any] = [0, 0, 0, 0]
    for span in map(load_table(store).span, chunks):
        label = store.read("table/label", span)
        region, hardness = (store.read(name, span)[label != NO_LABEL] for name in ("region", "hardness"))
        shown, profiles = position[label[label != NO_LABEL]], stored_profiles(store, settings, span)[label != NO_LABEL]
        members = region == np.arange(shape[0])[:, None]
        found[0] += np.bincount(region * shape[1] + shown, minlength=np.prod(shape)).reshape(shape)
        found[1] += np.histogram2d(shown, hardness.clip(0, 1), [np.arange(shape[1] + 1), HARDNESS_BINS])[0]
        found[2] += np.array([profiles[own].sum(axis=0) for own in members])
        found[3] += np.array([(profiles[own] ** 2).sum(axis=0) for own in members])
    return found
