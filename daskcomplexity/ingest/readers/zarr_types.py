"""Recognise Zarr's objects without importing Zarr, whose import changes a global setting of Blosc."""

import sys
from typing import Any


def is_zarr_array(data: Any) -> bool:
    return "zarr" in sys.modules and isinstance(data, sys.modules["zarr"].Array)


def is_zarr_group(data: Any) -> bool:
    return "zarr" in sys.modules and isinstance(data, sys.modules["zarr"].Group)
