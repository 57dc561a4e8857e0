"""Text columns in the store: the strings themselves, beside the vectors that stand for them in `Rows.vectors`."""

import unicodedata
from typing import Any

import numpy as np

from .store import Store
from .table import Table

ENCODER = "table/encoder"
"""A few `texts` and the `vectors` that the run's encoder gave them, by which it is known again."""


def read_texts(store: Store, column: dict[str, Any], span: slice) -> np.ndarray:
    """(rows,) objects: each text as it was given, and "" where it is missing."""
    return store.read(column["text"]["array"], span).astype(object)


def canonical(text: str) -> str:
    """What identical texts share: a file of text loses the spaces around a cell, and accents have two encodings."""
    return unicodedata.normalize("NFC", text.strip())


def weights_group(column: dict[str, Any]) -> str:
    return f"{column['sparse']['array']}/idf"


def text_paths(table: Table) -> list[str]:
    """What the table's text columns keep beside their rows."""
    return [ENCODER, *(weights_group(column) for column in table.texts if "sparse" in column)]
