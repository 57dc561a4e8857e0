"""Write a finished run's rows to Parquet or CSV: one file through the client, or a folder of parts from the workers."""

import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..clusters.access import sharing
from ..engine.executor import Executor
from ..engine.requirements import to_read_store
from ..errors import InputError, RunError, counted, suggestion
from ..ingest.values import NUMBER
from ..storage.faults import faults_explained
from ..storage.files import Files, locate
from ..storage.origins import Origins, load_origins
from ..storage.view import StoredRun
from .label_sets.frames import parquet_schema, with_lists_as_text
from .names import free_name
from .rows import chunk_frame, frame_of, with_columns
from .targets import Path, check_target, writing

T = TypeVar("T")
ISOLATED = "isolated"


def export_format(path: Path) -> str:
    suffix = os.path.splitext(os.fspath(path).rstrip("/"))[1].lower()
    if suffix not in (".parquet", ".pq", ".csv"):
        raise InputError(f"The export {os.fspath(path)} must end in .parquet or .csv. Only a review list can be .xlsx.")
    return "csv" if suffix == ".csv" else "parquet"


def export_rows(executor: Executor, stored: StoredRun, path: Path, rows: np.ndarray) -> None:
    """The given rows in their order, with their features."""
    parts = np.split(rows, range(stored.table.chunk_rows, len(rows), stored.table.chunk_rows))
    write_frames(stored, path, (frame_of(executor, stored, part) for part in parts))


def export_all(executor: Executor, stored: StoredRun, path: Path, region: int | str | None, parts: bool) -> None:
    """All rows, or those of a region, in the input's order."""
    region = _chosen_region(stored, region)
    if not parts:
        return write_frames(stored, path, (_in_region(stored, chunk, region) for chunk in stored.table.chunks))
    write_parts(
        executor, stored, path, [partial(_write_region, stored, chunk, region) for chunk in stored.table.chunks]
    )


def write_parts(
    executor: Executor, stored: StoredRun, path: Path, writers: Sequence[Callable[[IO[bytes], str], T]]
) -> list[T]:
    """Have the workers fill a folder. Each writer is given its part's file and the format. Returns what they return."""
    url, format = locate(path), export_format(path) if os.path.splitext(locate(path))[1] else "parquet"
    with faults_explained(url):
        if Files(url).is_file() or Files(url).names():
            raise InputError(f"{url} is not an empty folder, and its files would mix with the parts. Name a new one.")
        with sharing(executor, url, url, [to_read_store(stored.store)], or_threads=True):
            written = executor.run("export", [(_write_part, url, format, *job) for job in enumerate(writers)])
        found = Files(url).sizes()
        if lost := [name for name, size, _ in written if found.get(name) != size]:
            raise RunError(
                f"{counted(len(lost), 'part')} of the export did not arrive whole in {url}, such as {lost[0]}. Check "
                "that every worker has that folder, empty it, and export again."
            )
        Files(url).write("_SUCCESS", b"")
    return [outcome for _, _, outcome in written]


def _write_part(url: str, format: str, number: int, write: Callable[[IO[bytes], str], T]) -> tuple[str, int, T]:
    """Returns the part's name and size, and what `write` returns."""
    name, buffer = f"part-{number:06}.{format}", io.BytesIO()
    outcome = write(buffer, format)
    Files(url).write(name, buffer.getvalue())
    return name, buffer.getbuffer().nbytes, outcome


def _write_region(stored: StoredRun, chunk: int, region: int | str | None, file: IO[bytes], format: str) -> None:
    _write(stored, file, format, iter([_in_region(stored, chunk, region)]))


def write_frames(stored: StoredRun, path: Path, frames: Iterator[pd.DataFrame]) -> None:
    format = export_format(path)
    check_target(path, stored=stored)
    with writing(path) as file:
        _write(stored, file, format, frames)


def _write(stored: StoredRun, file: IO[bytes], format: str, frames: Iterator[pd.DataFrame]) -> None:
    if any(column["role"] == "index" for column in stored.table.carried):
        frames = map(_with_index, frames)
    if origins := load_origins(stored.store):
        frames = (_with_origins(frame, origins) for frame in frames)
    first = next(frames)
    if format == "parquet":
        schema = parquet_schema(first)
        with pq.ParquetWriter(file, schema) as writer:
            for frame in chain([first], frames):
                writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))
    else:
        for frame in chain([first], frames):
            file.write(
                without_formulas(with_lists_as_text(frame, stored.target.labels, ""))
                .to_csv(index=False, header=frame is first, lineterminator="\r\n")
                .encode()
            )
    stored.check_unchanged()


def _chosen_region(stored: StoredRun, region: int | str | None) -> int | str | None:
    """A region's number, or ISOLATED for the isolated rows of all regions."""
    if region is None:
        return None
    stored.require("mrca", "regions")
    choices = {str(entry[key]): entry["region"] for key in ("name", "region") for entry in stored.summary["regions"]}
    choices[ISOLATED] = ISOLATED
    if str(region) not in choices:
        raise InputError(f'There is no region "{region}". {suggestion(str(region), choices)}')
    return choices[str(region)]


def _in_region(stored: StoredRun, chunk: int, region: int | str | None) -> pd.DataFrame:
    frame = chunk_frame(stored, chunk)
    if region is None:
        return frame
    chosen = frame["isolated"] & (frame["region"] >= 0) if region == ISOLATED else frame["region"] == region
    return frame[chosen.to_numpy()]


def _with_origins(frame: pd.DataFrame, origins: Origins) -> pd.DataFrame:
    """`row` follows the order of the files, which may change. A row's place in its own file does not."""
    files, rows = origins.of(frame["row"].to_numpy())
    position = frame.columns.get_loc("row") + 1
    return with_columns(frame, position, "source", file=pd.array(files, "string"), file_row=rows)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    names: list[str] = []
    for level, name in enumerate(frame.index.names):
        fallback = "index" if frame.index.nlevels == 1 else f"level_{level}"
        names.append(free_name(name or fallback, "index", {*frame, *names}))
    return frame.reset_index(names=names)


def without_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first."""

    def escaped(text: Any) -> Any:
        runs = isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(NUMBER, text)
        return f"'{text}" if runs else text

    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if dtype.kind in "OUT" and name != "region_name":
            frame[name] = frame[name].map(escaped)
    return frame.rename(columns=escaped)
