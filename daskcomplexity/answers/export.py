"""Stream a result's rows to one Parquet or CSV file."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from numbers import Integral
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ..engine.executor import faults_explained
from ..errors import InputError, suggestion
from ..ingest.values import NUMBER
from ..result import Path, Result
from ..storage.files import PARTIAL, filesystem, locate
from ..storage.table import load_table
from .rows import chunk_frame, frame_of


def export(result: Result, path: Path, region: int | str | None, hardest: int | None) -> None:
    parquet = export_format(path) == "parquet"
    if region is not None and hardest is not None:
        raise InputError("Both a region and a number of hardest rows were given. Choose one.")
    frames = _hardest(result, hardest) if hardest is not None else _in_order(result, _region_number(result, region))
    indexed = any(column["role"] == "index" for column in load_table(result._store).carried)
    frames = (_with_index(frame) if indexed else frame for frame in frames)
    with writing(path) as file:
        first = next(frames)
        if parquet:
            schema = pa.Schema.from_pandas(first, preserve_index=False)
            with pq.ParquetWriter(file, schema) as writer:
                for frame in chain([first], frames):
                    writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))
        else:
            for frame in chain([first], frames):
                file.write(_inert(frame).to_csv(index=False, header=frame is first, lineterminator="\r\n").encode())
        result._store.header()


def export_format(path: Path) -> str:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in (".parquet", ".pq", ".csv"):
        raise InputError(f"The export {os.fspath(path)} must end in .parquet or .csv.")
    return "csv" if suffix == ".csv" else "parquet"


def check_target(path: Path, source: str | None = None) -> None:
    fs, target = filesystem(locate(path))
    if fs.isdir(target):
        raise InputError(f"{os.fspath(path)} is a folder. Give the name of a file.")
    if source is not None and locate(source) == locate(path):
        raise InputError(f"{os.fspath(path)} is the input, and would be replaced. Give another name.")


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all."""
    url = locate(path)
    with faults_explained(url):
        check_target(url)
        if "://" in url:
            fs, target = filesystem(url)
            with fs.transaction, fs.open(target, "wb") as file:
                yield file
            return
        os.makedirs(os.path.dirname(url), exist_ok=True)
        partial = f"{url}.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with open(partial, "wb") as file:
                yield file
            os.replace(partial, url)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)


def _region_number(result: Result, region: int | str | None) -> int | None:
    if region is None:
        return None
    names = list(result.regions["name"])
    choices = {
        **{name: number for number, name in enumerate(names)},
        **{str(number): number for number in range(len(names))},
    }
    if str(region) not in choices:
        raise InputError(f'There is no region "{region}". {suggestion(str(region), choices)}')
    return choices[str(region)]


def _in_order(result: Result, region: int | None) -> Iterator[pd.DataFrame]:
    for chunk in load_table(result._store).chunks:
        frame = chunk_frame(result._store, chunk)
        yield frame if region is None else frame[(frame["region"] == region).to_numpy()]


def _hardest(result: Result, count: int) -> Iterator[pd.DataFrame]:
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise InputError(f"hardest is {count!r}. Give a number of rows, from 1 up.")
    rows, size = result._hardest_rows(count), load_table(result._store).chunk_rows
    for part in np.split(rows, range(size, len(rows), size)):
        yield frame_of(result._executor, result._store, part, features=True)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    names = [
        name or ("index" if frame.index.nlevels == 1 else f"level_{k}") for k, name in enumerate(frame.index.names)
    ]
    return frame.reset_index(names=[f"{name} (index)" if name in frame else name for name in names])


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first."""

    def inert(text: Any) -> Any:
        runs = isinstance(text, str) and re.match(r"\s*[=+\-@]|[\t\r]", text) and not re.fullmatch(NUMBER, text)
        return f"'{text}" if runs else text

    texts = {
        name: column.map(inert)
        for name, column in frame.items()
        if column.dtype.kind in "OUT" and name != "region_name"
    }
    return frame.assign(**texts).rename(columns=inert)
