"""Data and commands that several test files share."""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest

import daskcomplexity as dc

DATA = Path(os.environ.get("DASKCOMPLEXITY_DATA", Path(__file__).parents[2] / "shared" / "data"))
COMMAND = [sys.executable, "-m", "daskcomplexity"]
PAPERS = {"measures": ("mrca", "variation"), "space": "pca", "class_weight": None, "scaling": "plain"}
PAPERS_FLAGS = ("--measures=mrca,variation", "--space=pca", "--class-weight=none", "--scaling=plain")
FIELDS = ("mri", "mri_error", "hardness", "region", "isolated", "variation", "cohesiveness", "neighbors", "rivals")


def dataset(name):
    """A public dataset that is not ours to redistribute."""
    if not (DATA / name).exists():
        pytest.skip(f"{name} is absent: set DASKCOMPLEXITY_DATA to a folder that holds it")
    return DATA / name


def wavy(rows, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    return X, (np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.standard_normal(rows) > 0).astype(int)


def wavy_frame(rows, columns=5, seed=0):
    X, y = wavy(rows, columns, seed)
    return pd.DataFrame(X, columns=[f"c{k}" for k in range(columns)]).assign(y=y)


def small_blocks(rows=128, fan_out=4):
    return dask.config.set({"daskcomplexity.most_rows": rows, "daskcomplexity.fan_out": fan_out})


def analyze(*arguments, **options):
    """`analyze` as the two papers have it, with its warnings left in the summary."""
    return analyze_by_default(*arguments, **{**PAPERS, **options})


def analyze_by_default(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return dc.analyze(*arguments, **options)


def arrays(result, fields=FIELDS):
    return dict(zip(fields, dask.compute(*(getattr(result, field) for field in fields), scheduler="threads")))


def assert_identical(first, second):
    expected, found = arrays(first), arrays(second)
    for field in FIELDS:
        np.testing.assert_array_equal(found[field], expected[field], err_msg=field)


def findings(result):
    """A result's summary, or a summary, without the record of when and where it ran."""
    return {key: value for key, value in getattr(result, "summary", result).items() if key != "run"}


def warned(result, *words):
    return any(all(word in warning for word in words) for warning in result.summary["warnings"])


def run(*arguments, env=None, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, env={**os.environ, **(env or {})}, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return found
