"""The standard measures straight from their definitions, with whole matrices. Imports nothing from the package."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import entropy


def measures(frame, y):
    """All but L1 to L3 and N4. `frame` has numeric and text columns."""
    frame, y = prepared(frame), np.asarray(y)
    X, classes = one_hot(frame), np.unique(y)
    (n, m), sizes = X.shape, np.array([(y == c).sum() for c in classes])
    between = sum((y == c).sum() * (X[y == c].mean(axis=0) - X.mean(axis=0)) ** 2 for c in classes)
    within = sum(((X[y == c] - X[y == c].mean(axis=0)) ** 2).sum(axis=0) for c in classes)
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    components = np.argmax(np.cumsum(variances) >= 0.95 * variances.sum()) + 1
    pairs = [(X[y == a], X[y == b]) for a, b in combinations(classes, 2)]
    return {
        "F1": 1 / (1 + (between / within).max()),
        **{name: np.mean([own(*pair) for pair in pairs]) for name, own in OF_A_PAIR.items()},
        **neighbourhood(gower(frame), y),
        "T2": m / n,
        "T3": components / n,
        "T4": components / m,
        "C1": 1 - entropy(sizes) / np.log(len(sizes)),
        "C2": 1 - 1 / ((len(sizes) - 1) / len(sizes) * (sizes / (n - sizes)).sum()),
    }


def prepared(frame):
    numbers = frame.select_dtypes("number").astype(float)
    frame = pd.concat([numbers.fillna(numbers.mean()), frame.drop(columns=numbers.columns).fillna("")], axis=1)
    return frame.loc[:, frame.nunique() > 1]


def one_hot(frame):
    return pd.get_dummies(frame).to_numpy(float)


def gower(frame):
    gaps = []
    for _, column in frame.items():
        x = column.to_numpy()
        gaps.append(np.abs(x[:, None] - x) / np.ptp(x) if x.dtype == float else x[:, None] != x)
    return np.mean(gaps, axis=0)


def shared_range(a, b):
    return np.maximum(a.min(axis=0), b.min(axis=0)), np.minimum(a.max(axis=0), b.max(axis=0))


def inside(a, b):
    (low, high), both = shared_range(a, b), np.vstack([a, b])
    return (both >= low) & (both <= high)


def f1v(a, b):
    covariance = sum(len(x) * np.cov(x.T) for x in (a, b) if len(x) > 1) / (len(a) + len(b)) + 0 * np.eye(a.shape[1])
    gap = a.mean(axis=0) - b.mean(axis=0)
    return 1 / (1 + gap @ np.linalg.pinv(covariance, rcond=1e-12) @ gap)


def f2(a, b):
    (low, high), span = shared_range(a, b), np.ptp(np.vstack([a, b]), axis=0)
    return np.prod(np.maximum(high - low, 0)[span > 0] / span[span > 0])


def f4(a, b):
    rows = len(a) + len(b)
    while a.shape[1]:
        if not (len(a) and len(b)):
            return 0
        kept = inside(a, b)
        best = kept.sum(axis=0).argmin()
        a, b = np.delete(a[kept[: len(a), best]], best, axis=1), np.delete(b[kept[len(a) :, best]], best, axis=1)
    return (len(a) + len(b)) / rows


OF_A_PAIR = {"F1v": f1v, "F2": f2, "F3": lambda a, b: inside(a, b).mean(axis=0).min(), "F4": f4}


def svm_margins(a, b):
    """Each row's decision value, positive on its own class's side. A general solver is given the SVM's definition."""
    X, sign = np.vstack([a, b]), np.repeat([1.0, -1.0], [len(a), len(b)])
    X = X[:, np.ptp(X, axis=0) > 0]
    n, m = X.shape
    signed = sign[:, None] * np.column_stack([(X - X.mean(axis=0)) / X.std(axis=0, ddof=1), np.ones(n)])
    limits = np.hstack([signed, np.eye(n)])  # The unknowns are the weights, the intercept and each row's slack.
    found = minimize(
        lambda z: (z[:m] @ z[:m] / 2 + z[m + 1 :].sum(), np.r_[z[:m], 0, np.ones(n)]),
        np.r_[np.zeros(m + 1), np.ones(n)],
        jac=True,
        method="SLSQP",
        bounds=[(None, None)] * (m + 1) + [(0, None)] * n,
        constraints={"type": "ineq", "fun": lambda z: limits @ z - 1, "jac": lambda z: limits},
        options={"ftol": 1e-12, "maxiter": 300},
    )
    return signed @ found.x[: m + 1]


def neighbourhood(exact, y):
    distance, n = exact.round(11), len(y)  # Distances that differ only by rounding are ties.
    same, itself = y[:, None] == y, np.eye(n, dtype=bool)
    to_rivals, to_classmates = np.where(same, np.inf, distance), np.where(same & ~itself, distance, np.inf)
    own, rival = to_classmates.min(axis=1), to_rivals.min(axis=1)
    paired = np.isfinite(own)
    graph = (to_classmates < 0.15).astype(float)
    degree, (values, vectors) = graph.sum(axis=1), np.linalg.eigh(graph)
    leading = vectors[:, values > values[-1] - 1e-9]
    hub = leading @ leading.sum(axis=0)
    return {
        "N1": len({row for edge in spanning_tree(distance) if not same[edge] for row in edge}) / n,
        "N2": own[paired].sum() / (own + rival)[paired].sum(),
        "N3": (y[np.where(itself, np.inf, distance).argmin(axis=1)] != y).mean(),
        "T1": spheres(exact, to_rivals.argmin(axis=1)) / n,
        "LSC": 1 - (distance < rival[:, None]).sum() / n**2,
        "Density": 1 - graph.sum() / (n * (n - 1)),
        "ClsCoef": 1 - np.mean(np.diag(graph @ graph @ graph) / np.maximum(degree * (degree - 1), 1)),
        "Hubs": 1 - hub.mean() / hub.max() if graph.any() else np.nan,
    }


def spanning_tree(distance):
    """Kruskal's algorithm."""
    first, second = np.triu_indices(len(distance), 1)
    part, order = list(range(len(distance))), np.argsort(distance[first, second], kind="stable")
    for a, b in zip(first[order].tolist(), second[order].tolist()):
        if part[a] != part[b]:
            part = [part[a] if own == part[b] else own for own in part]
            yield a, b


def spheres(distance, rival):
    def radius(row):
        gap = distance[row, rival[row]]
        return gap / 2 if rival[rival[row]] == row else gap - radius(rival[row])

    n = len(rival)
    covers = (distance < np.array([radius(row) for row in range(n)])[:, None] - 1e-12) | np.eye(n, dtype=bool)
    left, count = np.ones(n, bool), 0
    while left.any():
        left &= ~covers[np.argmax((covers & left).sum(axis=1) * left)]
        count += 1
    return count
