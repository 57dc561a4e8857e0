"""The measures that need their rows in one task: on the whole of a small table, or else on several samples."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...engine.executor import Executor, groups
from ...engine.reduction import Arrays, Reduction, reduced, start_reduction
from ...engine.run import Run
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import Rows, join_rows, load_table, read_rows
from ...storage.target import NO_LABEL, load_target, read_labels
from . import overlap, sampling
from .columns import load_columns
from .estimates import StandardEstimate, dimensions, over_pairs, over_samples, share_of_points
from .linear import linearity
from .neighbourhood import neighbourhood

_CHOICE, _ROWS = "ho_basu.choice", "ho_basu.rows"


def measure(executor: Executor, run: Run, size: int, wide: bool) -> dict[str, StandardEstimate]:
    """F4, the L and N measures, T1, LSC and the graph's measures, on `size` rows. If `wide`, also F1v, T3 and T4."""
    store, table, seed = run.store, load_table(run.store), run.settings.random_state
    target = load_target(store)
    samples = range(1 if size == target.labelled else sampling.SAMPLES)
    functions: dict[str, Callable[..., dict[str, StandardEstimate]]] = (
        {"ho_basu.components": _components} if wide else {}
    )
    if np.count_nonzero(target.class_rows) > 1:
        functions |= {"ho_basu.pairs": partial(_between_classes, wide=wide), "ho_basu.near": _among_neighbours}
    quotas = [sampling.quotas(np.array(target.class_rows), size, seed, sample) for sample in samples]
    choosing = Reduction(partial(_choose, store, seed, quotas), partial(_lowest, seed, quotas), bulky=True)
    choice = start_reduction(executor, store, _CHOICE, len(table.chunks), choosing)
    rows = executor.submit(store, _ROWS, _gather, [(chunks,) for chunks in groups(len(table.chunks))], after=[choice])
    jobs = [(seed, sample) for sample in samples]
    steps = [executor.submit(store, name, function, jobs, after=[rows]) for name, function in functions.items()]
    outcomes = [executor.outcomes(step) for step in steps]
    return {name: over_samples([sample[name] for sample in found]) for found in outcomes for name in found[0]}


def _choose(store: Store, seed: int, quotas: list[np.ndarray], chunk: int) -> Iterator[Arrays]:
    """Each sample's candidates in a chunk, as (2, rows): row numbers and labels."""
    span = load_table(store).span(chunk)
    label = read_labels(store, span)
    rows = np.stack([np.arange(span.start, span.stop), label])[:, label != NO_LABEL]
    yield _lowest(seed, quotas, {str(sample): rows for sample in range(len(quotas))})


def _lowest(seed: int, quotas: list[np.ndarray], *candidates: Arrays) -> Arrays:
    chosen = {}
    for sample, quota in enumerate(quotas):
        rows = np.hstack([part[str(sample)] for part in candidates])
        chosen[str(sample)] = rows[:, sampling.drawn(rows[0], rows[1], quota, seed, sample)]
    return chosen


def _gather(task: Task, chunks: range) -> None:
    """Write each sample's rows in these chunks, as an object of its own."""
    chosen, parts = reduced(task.store, _CHOICE), defaultdict(list)
    for chunk in chunks:
        rows = read_rows(task.store, chunk)
        for sample, (numbers, _) in chosen.items():
            parts[sample].append(rows.take(np.isin(rows.row, numbers)))
    for sample, sampled in parts.items():
        task.store.work.write_arrays(f"{task.name}-{sample}", join_rows(sampled)._asdict())


def _load_sample(store: Store, sample: int) -> Rows:
    parts = range(len(groups(len(load_table(store).chunks))))
    return join_rows([Rows(**store.work.read_arrays(f"{_ROWS}/{part}-{sample}")) for part in parts])


def _among_neighbours(task: Task, seed: int, sample: int) -> dict[str, StandardEstimate]:
    columns, rows = load_columns(task.store), _load_sample(task.store, sample)
    return neighbourhood(columns.coordinates(rows), len(columns.numeric), rows.label, sampling.generator(seed, sample))


def _between_classes(task: Task, seed: int, sample: int, wide: bool) -> dict[str, StandardEstimate]:
    columns, rows = load_columns(task.store), _load_sample(task.store, sample)
    random, classes = sampling.generator(seed, sample), np.unique(rows.label)
    pairs = sampling.class_pairs(classes, columns.width, random)
    found: dict[str, list[float]] = defaultdict(list)
    noise = []
    for pair in pairs:
        members = np.isin(rows.label, pair)
        values, in_first = columns.encoded(rows.take(members)), rows.label[members] == pair[0]
        found["F4"].append(overlap.f4(values, in_first))
        values = columns.scaled(values)
        if wide:
            found["F1v"].append(overlap.f1v_of_rows(values[in_first], values[~in_first], columns.extent))
        for name, value in zip(("L1", "L2", "L3"), linearity(values, in_first, random)):
            found[name].append(value)
        noise.append(share_of_points(found["L3"][-1], len(values)).error or 0)
    used = int(np.isin(rows.label, pairs).sum())
    return {
        name: over_pairs(values, len(classes), used, noise if name == "L3" else ()) for name, values in found.items()
    }


def _components(task: Task, seed: int, sample: int) -> dict[str, StandardEstimate]:
    columns = load_columns(task.store)
    values = columns.scaled(columns.encoded(_load_sample(task.store, sample)))
    values -= values.mean(axis=0)
    values *= columns.relative_extent
    return dimensions(overlap.components_needed(values @ values.T), columns.width, len(values))
