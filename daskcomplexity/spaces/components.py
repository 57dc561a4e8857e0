"""Whitened principal components of a covariance matrix that is known only through its products."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh, orth

WHOLE_MATRIX_WIDTH = 1024
_RANK_TOLERANCE = 1e-12
_RESIDUAL = 1e-7
_MOST_PASSES = 24

Product = Callable[[np.ndarray | None], np.ndarray]


def whitening(product: Product, width: int, wanted: int) -> np.ndarray:
    """A width × components matrix that maps centred rows to unit variance, with no more components than the rank.

    product(V) is covariance @ V, and product(None) the covariance itself. Each call is a pass over the data.
    """
    wanted = min(wanted, width)
    if width <= max(WHOLE_MATRIX_WIDTH, 8 * wanted):
        variances, axes = _largest(product(None), wanted)
    else:
        variances, axes = _block_lanczos(product, width, wanted)
    keep = variances > _RANK_TOLERANCE * variances[0]
    axes = axes[:, keep] / np.sqrt(variances[keep])
    # An eigenvector's sign is arbitrary, so make its largest entry positive.
    return axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _largest(matrix: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = eigh(matrix, driver="evd")
    return values[::-1][:wanted], vectors[:, ::-1][:, :wanted]


def _block_lanczos(product: Product, width: int, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading eigenpairs by block Lanczos iteration, whose time and memory grow only linearly with the width.

    The libraries' solvers ask for hundreds of products with single vectors, and each would be a pass over the data.
    """
    block = orth(np.random.default_rng(0).standard_normal((width, wanted + 27)))
    basis, reduced = np.empty((width, 0)), np.empty((0, 0))
    for _ in range(_MOST_PASSES):
        applied = product(block)
        basis = np.hstack([basis, block])
        overlap = basis.T @ applied
        reduced = np.pad(reduced, (0, block.shape[1]))
        reduced[-block.shape[1] :] = overlap.T  # eigh reads the lower triangle.
        variances, vectors = _largest(reduced, wanted)
        outside = applied - basis @ overlap
        outside -= basis @ (basis.T @ outside)
        residual = np.linalg.norm(outside @ vectors[-block.shape[1] :], axis=0)
        if (residual <= _RESIDUAL * np.maximum(variances, 1e-6 * variances[0])).all():
            break
        block = orth(outside, rcond=1e-9)
        block = orth(block - basis @ (basis.T @ block))
    return variances, basis @ vectors
