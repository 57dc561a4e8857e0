"""A week of an imagined shop's orders, with a column of every kind."""

import warnings

import numpy as np
import pandas as pd


def week(seed, rows=1500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "hours": rng.normal(40, 8, rows).round(),
            "size": rng.standard_normal(rows),
            "refund": np.where(rng.random(rows) < 0.1, rng.lognormal(3, 1, rows), 0),
            "shop": rng.choice(["north", "south", "east"], rows, p=[0.5, 0.3, 0.2]),
            "postcode": [f"p{code}" for code in rng.zipf(1.5, rows) % 5000],
            "placed": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 7, rows) * 24 + rng.uniform(8, 18, rows), unit="h"),
        }
    )
    late = frame["size"] + (frame.hours - 40) / 16 + 0.3 * rng.standard_normal(rows) > 0.7
    return frame.assign(y=np.where(late, "late", "fine"))


def some(frame, share, seed=0):
    return np.random.default_rng([seed, 99]).random(len(frame)) < share


def relabelled(frame):
    return frame.assign(y=frame.y.mask(some(frame, 0.7), "fine"))


def score(result, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return result.score(*arguments, **options)


def changes(drift):
    """{(column or label, kind of change): its entry}."""
    return {(own.get("column", own.get("label")), own["change"]): own for own in drift["columns"] + drift["classes"]}
