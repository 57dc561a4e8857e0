"""The oracle: float64 brute force, straight from the definitions. It imports nothing from the package."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

EDGE = 1 + 1e-5


def _columns(X):
    frame = pd.DataFrame(X)
    numeric = [name for name in frame if frame[name].dtype.kind in "biuf" and frame[name].nunique() > 1]
    nominal = [name for name in frame if frame[name].dtype.kind == "O" and frame[name].nunique(dropna=False) > 1]
    return frame, numeric, nominal


def _levels(column):
    return column.astype(object).where(column.notna(), "\0missing").astype(str).to_numpy()


def probe_points(X, new=None, n_components=5, standardize=True):
    """The probe space fitted on X, applied to `new` (or to X)."""
    frame, numeric, nominal = _columns(X)

    def encode(rows):
        columns = []
        for name in numeric:
            mean = frame[name].astype(float).mean()
            scale = frame[name].astype(float).fillna(mean).std(ddof=0) if standardize else 1
            columns.append((rows[name].astype(float).fillna(mean).to_numpy() - mean) / scale)
        for name in nominal:
            stored, own = _levels(frame[name]), _levels(rows[name])
            levels, counts = np.unique(stored, return_counts=True)
            kept = levels[np.argsort(-counts, kind="stable")[:64]]
            columns += [(own == level) - np.mean(stored == level) for level in kept]
            if len(levels) > 64:
                columns.append(~np.isin(own, kept) - np.mean(~np.isin(stored, kept)))
        return np.column_stack(columns)

    fitted, wanted = encode(frame), encode(frame if new is None else pd.DataFrame(new))
    if n_components is None:
        return wanted
    _, singular, axes = np.linalg.svd(fitted, full_matrices=False)
    kept = min(n_components, int(np.sum(singular > 1e-6 * singular[0])))
    return wanted @ axes[:kept].T / singular[:kept] * np.sqrt(len(fitted) - 1)


def shell_distances(X, new=None):
    frame, numeric, nominal = _columns(X)
    rows = frame if new is None else pd.DataFrame(new)
    squares = np.zeros((len(rows), len(frame)))
    for name in numeric:
        stored = frame[name].astype(float)
        own, others = (column.astype(float).fillna(stored.mean()).to_numpy() for column in (rows[name], stored))
        squares += ((own[:, None] - others) / (stored.max() - stored.min())) ** 2
    for name in nominal:
        squares += _levels(rows[name])[:, None] != _levels(frame[name])
    return np.sqrt(squares)


def counts(distances, y, step, shells=None, new_y=None):
    """Neighbours and rivals per shell. Without `new_y` the rows are the references, and each leaves itself out."""
    y = np.asarray(y)
    shell = np.maximum(np.ceil(distances / (step * EDGE)), 1).astype(int) - 1
    shells = shells or shell.max() + 1
    neighbors, rivals = np.zeros((2, len(distances), shells), int)
    for row, label in enumerate(y if new_y is None else np.asarray(new_y)):
        counted = shell[row] < shells
        if new_y is None:
            counted[row] = False
        neighbors[row] = np.bincount(shell[row][counted], minlength=shells)
        rivals[row] = np.bincount(shell[row][counted & (y != label)], minlength=shells)
    return neighbors, rivals


def within_bracket(neighbors, rivals, distances, y, step, new_y=None):
    """float32 may put a pair at an edge on either side, so allow the radii to shrink or grow by 1e-4."""
    low, high = (counts(distances, y, step * factor, neighbors.shape[1], new_y) for factor in (1 - 1e-4, 1 + 1e-4))
    return all(
        (least.cumsum(1) <= found.cumsum(1)).all() and (found.cumsum(1) <= most.cumsum(1)).all()
        for least, found, most in zip(low, (neighbors, rivals), high)
    )


def _in_sphere(shell_counts, sphere, fuzzy):
    shells = np.arange(1, sphere + 1)
    return (shell_counts[:, :sphere] * (1 - (shells - 0.5) / sphere if fuzzy else 1)).sum(axis=1)


def profile(neighbors, rivals, fuzzy=False):
    spheres = range(1, neighbors.shape[1] + 1)
    return np.column_stack(
        [1 - 2 * _in_sphere(rivals, j, fuzzy) / (1 + _in_sphere(neighbors, j, fuzzy)) for j in spheres]
    )


def _weights(m):
    return np.array([1 - (j - 1) / m for j in range(1, m + 1)])


def mri(profiles):
    weights = _weights(profiles.shape[1])
    return (weights * (1 - profiles)).sum(axis=1) / (2 * weights.sum())


def class_sizes(y, of=None):
    y = np.asarray(y)
    return np.array([np.sum(y == label) for label in (y if of is None else of)])


def chance(neighbors, y, fuzzy=False):
    held = np.column_stack([_in_sphere(neighbors, j, fuzzy) for j in range(1, neighbors.shape[1] + 1)])
    weights = _weights(neighbors.shape[1])
    return (len(y) - class_sizes(y)) / (len(y) - 1) * (weights * held / (1 + held)).sum(axis=1) / weights.sum()


def hardness(neighbors, rivals, class_share):
    scores = []
    for near, against, share in zip(neighbors, rivals, class_share):
        score, left, held = 0.0, 1.0, 0
        for count, differing in zip(near, against):
            if count:
                held += count
                score += (left - 10 / (10 + held)) * differing / count
                left = 10 / (10 + held)
        scores.append(score + left * (1 - share))
    return np.array(scores)


def variation(neighbors, rivals, alpha=1.0, normalize=True):
    weights = 2.0 ** (-alpha * np.arange(1, neighbors.shape[1] + 1)) * (neighbors > 0)
    total = (weights * rivals / np.maximum(neighbors, 1)).sum(axis=1)
    return total / weights.sum(axis=1) if normalize else total


def cohesiveness(neighbors, alpha=1.0):
    return (2.0 ** (-alpha * np.arange(1, neighbors.shape[1] + 1)) * neighbors).sum(axis=1)


def probe_distances(X, new=None, **settings):
    return cdist(probe_points(X, new, **settings), probe_points(X, **settings))


def _is_vector(column):
    return any(isinstance(value, list | np.ndarray) for value in column)


def _vectors(column):
    width = next(len(value) for value in column if value is not None)
    return np.array([[np.nan] * width if value is None else value for value in column], np.float32).astype(float)


def _identities(X):
    """For each row, something that is equal exactly when the features are. An empty row equals no other."""
    frame = pd.DataFrame(X)
    blocks = [_vectors(frame[name]) if _is_vector(frame[name]) else frame[[name]].to_numpy(object) for name in frame]
    rows = [tuple(None if pd.isna(value) else value for value in row) for row in np.hstack(blocks, dtype=object)]
    vectors = [block for name, block in zip(frame, blocks) if _is_vector(frame[name])]
    empty = pd.isna(np.hstack(vectors or blocks, dtype=object)).all(axis=1)
    return [object() if is_empty else row for row, is_empty in zip(rows, empty)]


def duplicates(X, y):
    """The counts of the summary, and a frame of the rows that have a copy. A missing label is None."""
    members = {}
    for row, identity in enumerate(_identities(X)):
        members.setdefault(identity, []).append(row)
    lines, errors = [], 0
    for rows in (rows for rows in members.values() if len(rows) > 1):
        labels = [y[row] for row in rows if y[row] is not None]
        errors += len(labels) - max(map(labels.count, set(labels)), default=0)
        lines += [(row, rows[0], len(rows), len(set(labels)) > 1) for row in rows]
    frame = pd.DataFrame(sorted(lines), columns=["row", "group", "group_rows", "conflicting"])
    counts = {"groups": frame.group.nunique(), "rows": len(frame), "conflicting_rows": frame.conflicting.sum()}
    return counts | {"unavoidable_errors": errors}, frame


def first_copies(X, new):
    """For each new row, the first row of X that it copies, or -1."""
    first = {identity: row for row, identity in reversed(list(enumerate(_identities(X))))}
    return np.array([first.get(identity, -1) for identity in _identities(new)])


def nearest(X, y, k, metric, new=None, rows=None):
    """(rows, k) row numbers and distances of the nearest labelled rows of X, for its first `rows` or for new ones."""
    stored, labelled = pd.DataFrame(X), np.array([label is not None for label in y])
    frame = stored if new is None else pd.concat([stored, pd.DataFrame(new)], ignore_index=True)
    blocks, scales = [], []
    for name in frame:
        vector = _is_vector(frame[name])
        if not vector and frame[name].dtype.kind == "O":
            blocks.append(pd.get_dummies(_levels(frame[name])).to_numpy(float))
            scales += [1.0] * blocks[-1].shape[1]
            continue
        values = _vectors(frame[name]) if vector else frame[[name]].to_numpy(float)
        mean = np.nanmean(values[: len(stored)][labelled], axis=0)
        blocks.append(np.where(np.isnan(values), mean.astype(np.float32) if vector else mean, values))
        scales += [1.0] * len(mean) if vector else [blocks[-1][: len(stored)][labelled].std() or np.inf]
    points = np.hstack(blocks)
    queries, references = points[len(stored) * (new is not None) : rows], points[: len(stored)]
    if metric == "cosine":
        with np.errstate(invalid="ignore"):
            distances = np.nan_to_num(cdist(queries, references, "cosine"), nan=1.0)
        distances[np.ix_(~queries.any(axis=1), ~references.any(axis=1))] = 0
    else:
        distances = np.sqrt(cdist(queries, references, "sqeuclidean", w=np.array(scales) ** -2.0))
    distances[:, ~labelled] = np.inf
    if new is None:
        np.fill_diagonal(distances, np.inf)
    order = np.argsort(distances.round(11), axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(distances, order, axis=1)


def weighed_distances(X, y, column_weight):
    """Cosine distance between the vectors, plus the weighted mean of half the other columns' squared distances."""
    frame, labelled = pd.DataFrame(X), np.array([label is not None for label in y])
    cosines, others = [], []
    for name in frame:
        if _is_vector(frame[name]):
            vectors = _vectors(frame[name])
            mean = np.nanmean(vectors[labelled], axis=0)
            vectors[np.isnan(vectors).all(axis=1) | ~vectors.any(axis=1)] = mean
            cosines.append(cdist(vectors, vectors, "cosine"))
        elif frame[name].dtype.kind == "O":
            others.append(_levels(frame[name])[:, None] != _levels(frame[name]))
        else:
            values = frame[name].fillna(frame[name][labelled].mean()).to_numpy(float)
            others.append(((values[:, None] - values) / values[labelled].std()) ** 2 / 2)
    distances = np.mean(cosines, axis=0) + column_weight * np.mean(others, axis=0)
    distances[:, ~labelled] = np.inf
    np.fill_diagonal(distances, np.inf)
    return distances
