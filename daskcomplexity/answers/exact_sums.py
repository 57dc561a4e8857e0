"""Sums that do not depend on how their terms were divided among tasks."""

import numpy as np

# A term keeps this many bits, and terms whose exponents share a step are added as 64-bit whole numbers.
_BITS, _STEP, _LOWEST_EXPONENT = 32, 8, -1074
_TERMS_AT_ONCE = 2**22


def exact_sums(cells: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    """(size,) Python integers, which add up across tasks: each cell's sum of finite terms. `as_floats` reads them."""
    sums = np.zeros(size, object)
    mantissa, exponent = np.frexp(terms)
    steps, shifts = np.divmod(exponent.astype(np.int64) - _LOWEST_EXPONENT, _STEP)
    whole = np.rint(np.ldexp(mantissa, _BITS)).astype(np.int64) << shifts
    for step in np.unique(steps).tolist():
        chosen = np.flatnonzero(steps == step)
        for part in np.split(chosen, range(_TERMS_AT_ONCE, len(chosen), _TERMS_AT_ONCE)):
            partial_sums = np.zeros(size, np.int64)
            np.add.at(partial_sums, cells[part], whole[part])
            sums += partial_sums.astype(object) << (_STEP * step)
    return sums


def as_floats(sums: np.ndarray) -> np.ndarray:
    return (sums / (1 << (_BITS - _LOWEST_EXPONENT))).astype(np.float64)
