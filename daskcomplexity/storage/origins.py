"""The file from which each row came, where the input had several."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .store import Store

_GROUP = "table/files"


class Origins(NamedTuple):
    files: np.ndarray
    starts: np.ndarray
    """The table's row at which each file starts."""

    def of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's file, and its position in that file."""
        numbers = np.searchsorted(self.starts, rows, side="right") - 1
        return self.files[numbers], rows - self.starts[numbers]


def save_origins(store: Store, rows_by_file: Mapping[str, int]) -> None:
    if len(rows_by_file) > 1:
        store.write_attributes(_GROUP, {"files": list(rows_by_file), "rows": list(rows_by_file.values())})


@lru_cache(maxsize=2)
def load_origins(store: Store) -> Origins | None:
    if (group := store.files.read_json(f"{_GROUP}/zarr.json")) is None:
        return None
    return Origins(np.array(group["attributes"]["files"], object), np.cumsum([0, *group["attributes"]["rows"][:-1]]))
