"""The papers' measures on a long table of five columns, against an earlier release: CPU time, and the error of MRI."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import zarr
from common import write_parquet
from scale import PAPERS, RELEASE_PAPERS, timed


def exact_mri(table, rows, radii):
    """Of those rows, by brute force. With all five components, distances after PCA are Mahalanobis distances."""
    frame = pd.read_parquet(table)
    labels, X = frame.pop("y").to_numpy(), frame.to_numpy()
    points = (X - X.mean(axis=0)) @ np.linalg.cholesky(np.linalg.inv(np.cov(X.T))) / (radii[0] * (1 + 1e-5))
    classmates, rivals = (
        peers.numpy_tiles(points.astype(np.float32), labels, len(radii))(rows).cumsum(axis=2).swapaxes(0, 1)
    )
    return np.average(rivals / (classmates + rivals), axis=1, weights=np.arange(len(radii), 0, -1))


def compare(rows, checked, release, scratch):
    table, title = write_parquet(scratch / "table.parquet", rows), f"{rows:,} × 5"
    warm = write_parquet(scratch / "warm.parquet", 60_000)
    chosen, figures, truths = np.random.default_rng(0).choice(rows, checked, replace=False), [], {}
    for name, checkout, flags in (("the release", release.resolve(), RELEASE_PAPERS), ("this checkout", None, PAPERS)):
        timed(f"{name}, compiling", warm, scratch / f"{name} warm.zarr", *flags, release=checkout)
        cpu = timed(f"{title}, {name}", table, scratch / f"{name}.zarr", *flags, release=checkout).cpu
        stored = zarr.open_group(scratch / f"{name}.zarr", mode="r")
        radii = tuple(stored["radii"][:])
        if radii not in truths:
            truths[radii] = exact_mri(table, chosen, radii)
        figures.append((cpu, np.sqrt(np.mean((stored["mri"][:][chosen] - truths[radii]) ** 2))))
    (old_cpu, old_error), (cpu, error) = figures
    print(f"{cpu / old_cpu:.2f}× the release's CPU; MRI is off by {error:.5f} rms, against its {old_error:.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, required=True, help="a checkout of the release")
    parser.add_argument("--rows", type=int, default=6_000_000)
    parser.add_argument("--checked", type=int, default=4000, help="the rows that are counted by brute force")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments.rows, arguments.checked, arguments.release, Path(folder))
