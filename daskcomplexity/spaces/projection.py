"""A user's fitted transformer in PCA's place, whitened. One that a matrix reproduces is stored as that matrix."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..engine.executor import Executor
from ..engine.reduction import Arrays, Reduction, added, reduce_now
from ..engine.run import Run
from ..errors import InputError, quoted
from ..storage.layout import CHUNK_BYTES
from ..storage.lifecycle import digest
from ..storage.store import Store
from ..storage.table import Rows, feature_frame, join_rows, load_table, read_rows
from ..storage.target import load_target
from .components import whitening
from .encoding import Encoding
from .principal import parts_to_encode
from .space import LinearSpace
from .survey import load_sample, sample_rate

_CHECKED_ROWS = 4096
# In standard deviations. It allows for a transformer that was fitted in float32.
_MISFIT = 1e-5


@dataclass(frozen=True)
class ProjectedSpace(LinearSpace):
    """The projection's output takes the place of the encoded columns, so `score` needs the projection again."""

    def encoded(self, run: Run, store: Store, rows: Rows) -> np.ndarray:
        return _project(run, store, self.encoding, rows)

    def contents(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"external": True}, super().contents()[1]


def fit_projection(executor: Executor, run: Run, name: str, encoding: Encoding) -> LinearSpace:
    target = load_target(run.store)
    table = load_table(run.store)
    sample = load_sample(run, sample_rate(run.store, encoding.width, 4 * encoding.width + 200))
    outputs = _project(run, run.store, encoding, sample)
    matrix, linear = _as_matrix(run, encoding, sample, outputs)
    shift = outputs.mean(axis=0)

    # The step is named after the outputs, so that a resumed run never mixes two projections' sums.
    step = f"spaces.projection-{digest(outputs.tolist())[:8]}"
    reduction = Reduction(partial(_sums, run, encoding, matrix, shift), added)
    sums = reduce_now(executor, run.store, step, len(table.chunks), reduction)
    mean = sums["sum"] / target.labelled
    covariance = (sums["product"] - target.labelled * np.outer(mean, mean)) / (target.labelled - 1)
    if not covariance.trace() > 0:
        raise InputError("The projection gives every row the same values. Fit it on these columns, or leave it out.")
    components = whitening(lambda _: covariance, len(covariance), len(covariance))
    if linear and (sums["misfit"] <= _MISFIT**2 * target.labelled * covariance.diagonal()).all():
        return LinearSpace(name, encoding, matrix[:-1] @ components, (shift + mean - matrix[-1]) @ components)
    space = ProjectedSpace(name, encoding, components, (shift + mean) @ components)
    run.store.put(f"spaces/{name}/check", space.coordinates(run, run.store, _checked_rows(run.store)))
    return space


def is_same_projection(run: Run, space: LinearSpace) -> bool:
    """Whether the run's projection maps the first stored rows as the one that made the reference's space did."""
    rows = _checked_rows(run.reference)
    try:
        if isinstance(space, ProjectedSpace):
            stored = run.reference.read(f"spaces/{space.name}/check")
            return np.allclose(space.coordinates(run, run.reference, rows.take(slice(len(stored)))), stored, atol=1e-5)
        rows = rows.labelled()
        given, stored = _project(run, run.reference, space.encoding, rows), space.coordinates(run, run.reference, rows)
    except ValueError:
        return False
    # Whitening makes one space of two projections that a matrix turns into each other.
    return not len(given) or all(
        _fits(source, _least_squares(source, target), target, 100 * _MISFIT)
        for source, target in ((given, stored), (stored, given))
    )


def _checked_rows(store: Store) -> Rows:
    return read_rows(store, 0).take(slice(_CHECKED_ROWS))


def _as_matrix(run: Run, encoding: Encoding, sample: Rows, outputs: np.ndarray) -> tuple[np.ndarray, bool]:
    """The (encoded columns + 1, outputs) matrix nearest to the projection, and whether it holds for other rows too.

    Least squares fits any map where rows are few or columns move together. Made-up rows, which take each column from
    another row, leave it no such freedom.
    """
    random, count = np.random.default_rng(0), min(2 * encoding.width + 50, CHUNK_BYTES // (8 * encoding.width))

    def encoded(rows: Rows) -> np.ndarray:
        return encoding.one_hot(rows.numbers, rows.nominal)

    def mixed(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, random.integers(len(values), size=(count, *values.shape[1:])), axis=0)

    matrix = _least_squares(encoded(sample), outputs)
    more, test = (Rows(*map(mixed, sample)) for _ in range(2))
    try:
        more_outputs, expected = (_project(run, run.store, encoding, rows) for rows in (more, test))
    except InputError:
        return matrix, False
    if not _fits(encoded(test), matrix, expected, 10 * _MISFIT):
        matrix = _least_squares(encoded(join_rows([sample, more])), np.concatenate([outputs, more_outputs]))
    return matrix, _fits(encoded(test), matrix, expected, 10 * _MISFIT)


def _least_squares(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    design = np.column_stack([source, np.ones(len(source))])
    unit = np.maximum(np.abs(design).max(axis=0), 1e-300)
    return np.linalg.lstsq(design / unit, target, rcond=None)[0] / unit[:, None]


def _fits(source: np.ndarray, matrix: np.ndarray, target: np.ndarray, tolerance: float) -> bool:
    misfit = np.sqrt(((source @ matrix[:-1] + matrix[-1] - target) ** 2).mean(axis=0))
    return bool((misfit <= tolerance * target.std(axis=0) + 1e-9 * np.abs(target).max()).all())


def _sums(run: Run, encoding: Encoding, matrix: np.ndarray, shift: np.ndarray, chunk: int) -> Iterator[Arrays]:
    for rows in parts_to_encode(run, encoding, chunk):
        outputs = _project(run, run.store, encoding, rows) if len(rows.row) else np.empty((0, len(shift)))
        misfit = encoding.one_hot(rows.numbers, rows.nominal) @ matrix[:-1] + matrix[-1] - outputs
        product = (outputs - shift).T @ (outputs - shift)
        yield {"sum": (outputs - shift).sum(axis=0), "misfit": (misfit**2).sum(axis=0), "product": product}


def _project(run: Run, store: Store, encoding: Encoding, rows: Rows) -> np.ndarray:
    """The user's projection of the columns as they were given, with each missing number as its column's mean.

    A vector column's coordinates follow the other columns.
    """
    projection, numbers, plain = run.settings.projection, rows.numbers, rows.numeric.shape[1]
    means = np.nan_to_num(np.fmax.reduce(numbers, axis=0, initial=np.nan))
    means[encoding.numeric_columns] = encoding.mean
    numbers = np.where(np.isnan(numbers), means, numbers)
    features: Any = feature_frame(store, numbers[:, :plain], rows.nominal)
    try:
        names = getattr(projection, "feature_names_in_", None)
        if names is not None and set(names) <= set(features.columns):
            given = features[list(names)]
        else:
            given = np.hstack([features.to_numpy(), numbers[:, plain:]]) if rows.vectors.size else features.to_numpy()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            output = projection.transform(given)
        output = np.asarray(output.toarray() if hasattr(output, "toarray") else output, np.float64)
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        if texts := [column["name"] for column in load_table(store).texts]:
            raise InputError(
                f"The projection cannot transform the columns, of which {quoted(texts)} is read as text: {error} "
                "To make vectors of text, use encoder. To give the projection the strings, add text=False."
            ) from None
        raise InputError(
            f"The projection cannot transform the {load_table(store).width} feature columns: {error} "
            "Fit it on those columns, as they are in the input."
        ) from None
    if not np.isfinite(output).all():
        raise InputError("The projection gives NaN or infinite values, which have no place in a space. Mend it.")
    return output.reshape(len(features), -1)
