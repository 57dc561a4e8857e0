"""Sampled results against exact ones, and whether mri_error matches the true error."""

import time

import dask
import numpy as np
import pandas as pd
from common import PAPERS, run_parts, wavy

import daskcomplexity as dc


def against_exact(title, *table, **options):
    began = time.perf_counter()
    exact = dc.analyze(*table, method="exact", **PAPERS, **options)
    middle = time.perf_counter()
    sampled = dc.analyze(*table, method="sampled", **PAPERS, **options)
    seconds = f"{middle - began:.0f} s exact, {time.perf_counter() - middle:.0f} s sampled"
    error, stated, same = dask.compute(sampled.mri - exact.mri, sampled.mri_error, sampled.region == exact.region)
    rms = np.sqrt(np.mean(error**2))
    bias = {key: sampled.summary[key] / exact.summary[key] - 1 for key in ("variation", "cohesiveness")}
    searches = {space: sampling["search"] for space, sampling in sampled.summary["sampling"].items()}
    print(
        f"{title}: MRI error {rms:.4f} rms; same region {same.mean():.2%}; "
        f"within two errors {np.mean(np.abs(error) <= 2 * stated + 1e-12):.1%}; "
        f"stated ÷ true {sampled.summary['mri_error'] / rms:.2f}; Υ {bias['variation']:+.2%}; "
        f"Ψ {bias['cohesiveness']:+.2%}; {searches}; {seconds}\n    exact:",
        {key: round(exact.summary[key], 4) for key in ("mri", "mri_chance", "hardness", "variation", "cohesiveness")},
    )


def synthetic(data, scratch):
    against_exact("400,000 × 5", *wavy(400_000))


def skin(data, scratch):
    if data:
        against_exact("Skin_NonSkin.txt", data / "Skin_NonSkin.txt", label="skin")


def flights(data, scratch):
    if data:
        frame = pd.read_csv(data / "flights.csv.zip", parse_dates=["time_hour"])
        against_exact("flights, arr_delay > 15", frame.drop(columns="arr_delay"), frame["arr_delay"] > 15)


if __name__ == "__main__":
    run_parts(__doc__, [synthetic, skin, flights])
