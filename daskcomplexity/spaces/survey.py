"""Define both spaces from blockwise moments, and draw the sample that later stages decide on."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from .. import limits
from ..engine.executor import Executor, Task, groups
from ..engine.run import PROBE, SHELL, Run
from ..errors import InputError, quoted
from ..storage import ranks
from ..storage.layout import CHUNK_BYTES
from ..storage.store import Store
from ..storage.table import Rows, Table, join_rows, load_table, read_rows
from .components import whitening
from .encoding import MOST_LEVELS, Encoding, probe_encoding, shell_encoding
from .moments import Moments, merge, moments_of
from .space import Transform, project

_MOST_SAMPLED = 2**18
_SURVEY = "spaces.moments"
_NO_COMPONENTS = np.empty((0, 0)), np.empty(0)


def define_spaces(executor: Executor, run: Run) -> dict[str, Any]:
    """Write each space's transform. Returns `warnings`, and whether every column is nominal or `two_valued`."""
    chunks = groups(len(load_table(run.store).chunks))
    executor.step(run.store, _SURVEY, _survey, [(run, group) for group in chunks])
    return executor.once(run.store, "spaces.transforms", lambda: _define(executor, run, chunks))


def rate_that_fits(table: Table, width: int, most: int = _MOST_SAMPLED) -> float:
    """The share of rows that a task can hold, at `width` numbers each."""
    return min(1.0, min(most, CHUNK_BYTES // (8 * width)) / table.labelled)


def sample_rate(table: Table, width: int, most: int = _MOST_SAMPLED) -> float:
    """The same, for a task that holds the rows' features too."""
    return rate_that_fits(table, max(width, len(table.features)), most)


def rows_below(store: Store, chunks: range, rate: float, seed: int) -> Iterator[Rows]:
    return (_below(read_rows(store, chunk).labelled(), rate, seed) for chunk in chunks)


def _below(rows: Rows, rate: float, seed: int) -> Rows:
    return rows.take(ranks.rank(rows.row, seed) < rate)


def load_sample(run: Run, rate: float) -> Rows:
    """The labelled rows that rank below the rate, in row order. `sample_rate` gives the rates that can be had."""
    parts = []
    for arrays in run.store.work.read_step(_SURVEY, len(groups(len(load_table(run.store).chunks)))):
        rows = Rows(*(arrays[name] for name in Rows._fields))
        parts.append(_below(rows, rate, run.settings.random_state))
    return join_rows(parts)


def _level_starts(table: Table) -> np.ndarray:
    return np.cumsum([0] + [column["levels"] + 1 for column in table.nominal])


def _survey(task: Task, run: Run, chunks: range) -> None:
    table = load_table(task.store)
    starts, rate = _level_starts(table), sample_rate(table, 1)
    moments, level_rows, sample = moments_of(np.empty((0, len(table.numeric)))), np.zeros(starts[-1], np.int64), []
    for chunk in chunks:
        rows = read_rows(task.store, chunk).labelled()
        moments = merge(moments, moments_of(rows.numeric))
        level_rows += np.bincount((rows.nominal + starts[:-1]).ravel(), minlength=starts[-1])
        sample.append(_below(rows, rate, run.settings.random_state))
    task.store.work.write_arrays(task.name, {**moments._asdict(), **join_rows(sample)._asdict(), "levels": level_rows})


def _define(executor: Executor, run: Run, chunks: list[range]) -> dict[str, Any]:
    table, settings = load_table(run.store), run.settings
    parts, levels = [], np.zeros(_level_starts(table)[-1], np.int64)
    for arrays in run.store.work.read_step(_SURVEY, len(chunks)):
        parts.append(Moments(*(arrays[name] for name in Moments._fields)))
        levels += arrays["levels"]
    moments, level_rows = reduce(merge, parts), np.split(levels, _level_starts(table)[1:])[:-1]

    shell = shell_encoding(moments, level_rows)
    varying = {table.numeric[k]["name"] for k in shell.numeric_columns}
    varying |= {table.nominal[k]["name"] for k in shell.nominal_columns}
    if not varying:
        raise InputError("No column varies: all labelled rows are identical. Add a column that tells them apart.")
    warnings = []
    if SHELL in run.spaces:
        Transform(SHELL, shell, *_NO_COMPONENTS).save(run.store)
    if PROBE in run.spaces:
        encoding = probe_encoding(moments, level_rows, table.labelled, settings.standardize)
        if encoding.width > limits.ENCODED_COLUMNS:
            raise InputError(
                f"One-hot encoding gives {encoding.width:,} columns, and the limit is {limits.ENCODED_COLUMNS:,}. "
                "Leave nominal columns out with --drop or --features."
            )
        _probe_transform(executor, run, chunks, encoding).save(run.store)
        if pooled := [c["name"] for c, rows in zip(table.nominal, level_rows) if np.count_nonzero(rows) > MOST_LEVELS]:
            warnings.append(
                f"MRCA pooled the levels beyond the {MOST_LEVELS} most frequent in {quoted(pooled)}. "
                "Group the levels yourself if the rare ones matter, or leave the column out with --drop."
            )
    return {
        "warnings": warnings,
        "two_valued": bool(moments.two_valued.all()),
        "constant": [column["name"] for column in table.features if column["name"] not in varying],
    }


def _probe_transform(executor: Executor, run: Run, chunks: list[range], encoding: Encoding) -> Transform:
    table, passes = load_table(run.store), count()

    def total(function: Callable[..., None], *arguments: Any) -> dict[str, np.ndarray]:
        step = f"spaces.products{next(passes)}"
        executor.step(run.store, step, function, [(run, encoding, group, *arguments) for group in chunks])
        parts = run.store.work.read_step(step, len(chunks))
        return reduce(lambda first, second: {name: first[name] + second[name] for name in first}, parts)

    if run.settings.projection is not None:
        return _projected(run, encoding, total)
    if run.settings.n_components is None:
        return Transform(PROBE, encoding, *_NO_COMPONENTS)
    components = whitening(
        lambda block: total(_product, block)["product"] / (table.labelled - 1),
        encoding.width,
        run.settings.n_components,
    )
    return Transform(PROBE, encoding, components, np.zeros(components.shape[1]))


def _each_part(task: Task, chunks: range, width: int) -> Any:
    size = max(16, CHUNK_BYTES // (16 * width))
    for chunk in chunks:
        rows = read_rows(task.store, chunk).labelled()
        yield from (rows.take(slice(start, start + size)) for start in range(0, len(rows.row), size))


def _product(task: Task, run: Run, encoding: Encoding, chunks: range, block: np.ndarray | None) -> None:
    product = np.zeros((encoding.width, encoding.width) if block is None else block.shape)
    for rows in _each_part(task, chunks, encoding.width):
        encoded = encoding.one_hot(rows.numeric, rows.nominal)
        product += encoded.T @ (encoded if block is None else encoded @ block)
    task.store.work.write_arrays(task.name, {"product": product})


def _projected(run: Run, encoding: Encoding, total: Callable[..., dict[str, np.ndarray]]) -> Transform:
    """Whiten the user's projection. One that a matrix reproduces on every row is stored as that matrix."""
    table = load_table(run.store)
    sample = load_sample(run, sample_rate(table, encoding.width, 4 * encoding.width + 200))
    outputs = project(run, encoding, sample)
    design = np.column_stack([encoding.one_hot(sample.numeric, sample.nominal), np.ones(len(outputs))])
    unit = np.maximum(np.abs(design).max(axis=0), 1e-300)
    fitted = np.linalg.lstsq(design / unit, outputs, rcond=None)[0] / unit[:, None]
    shift = outputs.mean(axis=0)

    sums = total(_projection_sums, fitted, shift)
    mean = sums["sum"] / table.labelled
    covariance = (sums["product"] - table.labelled * np.outer(mean, mean)) / (table.labelled - 1)
    if not covariance.trace() > 0:
        raise InputError("The projection gives every row the same values. Fit it on these columns, or leave it out.")
    components = whitening(lambda _: covariance, len(covariance), len(covariance))
    # 1e-5 of a standard deviation allows for a transformer that was fitted in float32.
    if (sums["misfit"] <= 1e-10 * table.labelled * covariance.diagonal()).all():
        return Transform(PROBE, encoding, fitted[:-1] @ components, (shift + mean - fitted[-1]) @ components)
    return Transform(PROBE, encoding, components, (shift + mean) @ components, external=True)


def _projection_sums(
    task: Task, run: Run, encoding: Encoding, chunks: range, fitted: np.ndarray, shift: np.ndarray
) -> None:
    sums = {"sum": 0 * shift, "misfit": 0 * shift, "product": np.zeros((len(shift), len(shift)))}
    for rows in _each_part(task, chunks, encoding.width):
        outputs = project(run, encoding, rows)
        misfit = encoding.one_hot(rows.numeric, rows.nominal) @ fitted[:-1] + fitted[-1] - outputs
        sums["misfit"] += (misfit**2).sum(axis=0)
        sums["sum"] += (outputs - shift).sum(axis=0)
        sums["product"] += (outputs - shift).T @ (outputs - shift)
    task.store.work.write_arrays(task.name, sums)
