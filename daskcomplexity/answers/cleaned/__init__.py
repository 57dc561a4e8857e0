"""The user's table again, with the reviews applied. See docs/reference/cleaned.md.

choices.py  which rows stay, and their labels
columns.py  the user's own columns and types
sparse.py   sparse columns, in Parquet and LIBSVM
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import IO, Any, TypedDict, cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...clusters.access import sharing
from ...engine.executor import Executor
from ...engine.requirements import to_read_store
from ...errors import InputError, counted, quoted
from ...options import refuse
from ...storage.faults import faults_explained
from ...storage.temporary import TemporaryFolder
from ...storage.view import StoredRun
from ..export import without_formulas, write_parts
from ..families import require_families
from ..scratch import scratch_store
from ..targets import Path, check_target, writing
from .choices import Cleaning, Keepers, choose, find_keepers
from .columns import chunk_table, index_names, with_pandas_types
from .sparse import LIBSVM, as_libsvm, cleaned_format, with_column_names

# In the order in which they are told.
_CHANGES = {
    "relabelled_by_review": "relabelled by a review",
    "dropped_by_review": "dropped by a review",
    "dropped_suspects": "dropped as suspect",
    "relabelled_suspects": "relabelled as suggested",
    "dropped_copies": "dropped as copies",
    "relabelled_copies": "relabelled by their families",
}


class Changes(TypedDict):
    """What a cleaned export did, in rows."""

    rows: int
    relabelled_by_review: int
    dropped_by_review: int
    dropped_suspects: int
    relabelled_suspects: int
    dropped_copies: int
    relabelled_copies: int
    kept_for_their_keys: int
    left_out: list[str]
    """The input's columns that the run did not store."""
    sentence: str


def plan_cleaning(stored: StoredRun, copies: Any, suspects: Any, ignore_keys: bool) -> Cleaning:
    if copies not in (None, "keep", "drop"):
        refuse("copies", copies, '"keep" or "drop"')
    if suspects not in (None, "keep", "drop", "relabel"):
        refuse("suspects", suspects, '"keep", "drop" or "relabel" for a cleaned table')
    if ignore_keys and copies != "drop":
        raise InputError('ignore_keys was given without copies="drop" (--copies drop), and would do nothing.')
    if copies == "drop":
        require_families(stored)
    if suspects in ("drop", "relabel"):
        stored.require("model", "suspects")
    keys = [column for column in stored.table.carried if column["role"] == "key" and not ignore_keys]
    return Cleaning(copies == "drop", None if suspects == "keep" else suspects, keys)


def export_cleaned(executor: Executor, stored: StoredRun, path: Path, cleaning: Cleaning, parts: bool) -> Changes:
    format = cleaned_format(stored, path, parts)
    if not parts:
        check_target(path, stored=stored)
    chunks = stored.table.chunks
    with ExitStack() as stack:
        keepers: Sequence[Keepers | None] = [None] * len(chunks)
        if cleaning.drops_copies:
            folder = TemporaryFolder()
            stack.enter_context(faults_explained(folder.store_url))
            scratch, inputs = scratch_store(folder, stored), [to_read_store(stored.store)]
            stack.enter_context(sharing(executor, f"{scratch.url}/work", None, inputs, or_threads=True))
            keepers = find_keepers(executor, stored, scratch, cleaning)
        if parts:
            writers = [partial(_write, stored, cleaning, [job]) for job in zip(chunks, keepers)]
            changes = sum(write_parts(executor, stored, path, writers), Counter())
        else:
            with writing(path) as file:
                changes = _write(stored, cleaning, zip(chunks, keepers), file, format)
    return _account(stored, cleaning, changes, os.fspath(path))


def _write(
    stored: StoredRun, cleaning: Cleaning, chunks: Iterable[tuple[int, Keepers | None]], file: IO[bytes], format: str
) -> Counter[str]:
    changes: Counter[str] = Counter()
    with ExitStack() as stack:
        for position, (chunk, keepers) in enumerate(chunks):
            choices = choose(stored, cleaning, chunk, keepers)
            table = chunk_table(stored, chunk, choices.labels, choices.members).filter(choices.stays)
            changes += choices.changes + Counter(rows=len(table))
            if format == "csv":
                file.write(_as_csv(stored, table, header=position == 0))
                continue
            if format == LIBSVM:
                file.write(as_libsvm(stored, table))
                continue
            if position == 0:
                schema = with_column_names(stored, with_pandas_types(stored, table.schema))
                writer = stack.enter_context(pq.ParquetWriter(file, schema))
            writer.write_table(table)
    stored.check_unchanged()
    return changes


def _as_csv(stored: StoredRun, table: pa.Table, header: bool) -> bytes:
    columns = {}
    for name, column in zip(table.column_names, table.columns):
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if pa.types.is_list(kind):
            columns[name] = pd.Series([None if cells is None else str(cells) for cells in column.to_pylist()])
        elif pa.types.is_integer(kind) or (pa.types.is_temporal(kind) and not pa.types.is_duration(kind)):
            # pandas would take whole numbers with gaps for floats, and choose a format of times for each chunk.
            columns[name] = column.cast(kind).cast(pa.string()).to_pandas()
        else:
            columns[name] = column.cast(kind).to_pandas()
    if stored.target.written.get("cells") == "delimited" and stored.target.name in columns:
        # There a blank is the empty set.
        columns[stored.target.name] = columns[stored.target.name].fillna("NA")
    unnamed = {name: "" for name in index_names(stored) if name.startswith("__index_level_")}
    frame = without_formulas(pd.DataFrame(columns)).rename(columns=unnamed)
    return frame.to_csv(index=False, header=header, lineterminator="\r\n").encode()


def _account(stored: StoredRun, cleaning: Cleaning, changes: Counter[str], path: str) -> Changes:
    told = [f"{changes[reason]:,} {text}" for reason, text in _CHANGES.items() if changes[reason]]
    sentence = f"Wrote {changes['rows']:,} of {counted(stored.table.rows, 'row')} to {path}"
    sentence += f": {', '.join(told)}." if told else ", with no label changed."
    if changes["kept_for_their_keys"]:
        sentence += (
            f" Copies that differ in {quoted(key['name'] for key in cleaning.keys)} were kept: "
            f"{counted(changes['kept_for_their_keys'], 'row')}. --ignore-keys (ignore_keys=True) drops them too."
        )
    if left_out := stored.table.left_out:
        sentence += f" It lacks {quoted(left_out)}, which the run left out. Analyse with --carry (carry=) to keep any."
    counts = {name: changes[name] for name in ("rows", *_CHANGES, "kept_for_their_keys")}
    return cast(Changes, counts | {"left_out": left_out, "sentence": sentence})
