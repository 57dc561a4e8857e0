"""The row of totals that a spreadsheet puts below a table. As data it would be a wild row, or a class."""

import re
from collections.abc import Callable, Iterator, Sequence

import pandas as pd
import pyarrow as pa

from ...errors import InputError

_TOTAL = re.compile(r"(?i)(grand )?(totals?|sum):?")


def refusing_totals(
    read: Callable[[Sequence[str]], Iterator[pa.Table]], columns: Sequence[str], first_column: str, url: str
) -> Iterator[pa.Table]:
    """The batches of text that `read` gives up to the end of a file, and then an error if the last row is of totals."""
    batch = None
    for batch in read(list(dict.fromkeys([first_column, *columns]))):
        yield batch.select(list(columns))
    if batch is not None and len(batch) > 2 and _ends_with_totals(batch):
        raise InputError(
            f'The last row of {url} starts with "{batch[0][-1]}" and holds sums, so it is no row of data. Remove it.'
        )


def _ends_with_totals(batch: pa.Table) -> bool:
    """Only the last row starts with the word. Its other cells are blank or numbers, and one outgrows its column."""
    word = batch[0][-1].as_py()
    if not _TOTAL.fullmatch(word.strip()) or word in batch[0][:-1].to_pylist():
        return False
    filled = [column.to_pandas() for column in batch.columns[1:] if column[-1].as_py().strip()]
    sizes = [pd.to_numeric(cells.str.replace(",", "."), errors="coerce").abs() for cells in filled]
    return all(pd.notna(size.iloc[-1]) for size in sizes) and any(
        size.iloc[-1] > 2 * size.iloc[:-1].max() for size in sizes
    )
