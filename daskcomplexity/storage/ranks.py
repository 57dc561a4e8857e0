"""Seeded samples chosen by row number, so that no layout can change them. Stored rungs depend on this hash."""

import numpy as np

RUNGS, BLOCKS, REGIONS, REPORT = range(4)


def _mix(state: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def bits(rows: np.ndarray, seed: int, purpose: int) -> np.ndarray:
    key = _mix(np.array([(purpose + 1 << 32) + seed], np.uint64))
    return _mix(rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + key)


def rank(rows: np.ndarray, seed: int, purpose: int = RUNGS) -> np.ndarray:
    """Uniform in [0, 1). The rows below any rate are a sample of about that share."""
    return (bits(rows, seed, purpose) >> np.uint64(11)) * 2.0**-53
