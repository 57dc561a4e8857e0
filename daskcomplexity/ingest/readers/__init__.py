"""Readers turn an input into a `Source`: column names, and parts that yield Arrow batches on a worker."""

import os
import re
from collections import Counter
from pathlib import PurePosixPath
from typing import Any

from ...errors import InputError, quoted, suggestion
from ...settings import FORMATS, Reading
from ...storage.files import filesystem, locate
from . import arff, arrays, libsvm, memory, parquet, text, workbook
from .lines import head
from .source import Source, open_binary

_READERS = {
    "text": text.read,
    "csv": text.read,
    "tsv": text.read,
    "parquet": parquet.read,
    "zarr": arrays.read_zarr,
    "npy": arrays.read_npy,
    "arff": arff.read,
    "keel": arff.read,
    "libsvm": libsvm.read,
    "xlsx": workbook.read,
}
_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_LIBSVM_LINE = re.compile(r"[-+]?[\d.]+(\s+(qid|\d+):[-+.\deE]+)+\s*(#.*)?")


def open_source(data: Any, reading: Reading) -> Source:
    if isinstance(data, str | os.PathLike):
        files, format = _find(locate(data), reading)
        if len(files) > 1 and _READERS[format] not in (text.read, parquet.read):
            raise InputError(f"{data} matches {len(files):,} files. Only text and Parquet can come as several.")
        source = _READERS[format](files, reading)
    else:
        source = memory.read(data)
    if repeated := [name for name, count in Counter(source.names).items() if count > 1]:
        raise InputError(f"Several columns are named {quoted(repeated)}. Give each column a name of its own.")
    return source


def _find(url: str, reading: Reading) -> tuple[list[str], str]:
    fs, path = filesystem(url)
    prefix = url.partition("://")[0] + "://" if "://" in url else ""
    if fs.isdir(path):
        if reading.format == "zarr" or any(fs.exists(f"{path}/{name}") for name in _ZARR_METADATA):
            return [url], "zarr"
        # Spark and others leave _SUCCESS and .crc files beside the data.
        found = [file for file in fs.find(path) if not re.search(r"/[._]", file[len(path) :])]
    elif fs.exists(path):
        found = [path]
    else:
        found = [file for file in fs.glob(path) if fs.isfile(file)]
    if not found:
        folder, name = os.path.split(path)
        beside = [os.path.basename(entry) for entry in fs.ls(folder, detail=False)] if fs.isdir(folder) else []
        hint = suggestion(name, beside) if beside and name not in beside else "Check the path."
        raise InputError(f"There is no file at {url}. {hint}")
    # part.2 comes before part.10.
    found.sort(key=lambda file: [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file)])
    files = [prefix + file for file in found]
    return files, reading.format or _guess(files[0], reading)


def _guess(url: str, reading: Reading) -> str:
    with open_binary(url) as file:
        start = file.read(8)
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    suffix = PurePosixPath(url).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return "xlsx"
    if suffix in (".xls", ".ods", ".json", ".jsonl", ".npz", ".pkl", ".h5", ".feather", ".parquet", ".npy"):
        raise InputError(f"{url} is not in a format that can be read. Save it as one of {quoted(FORMATS)}.")
    lines = [line.strip() for line in head(url, reading.encoding) if line.strip() and line.lstrip()[0] not in "%#"]
    if lines and re.match(r"@(relation|attribute)\b", lines[0], re.IGNORECASE):
        return "arff"
    return "libsvm" if any(_LIBSVM_LINE.fullmatch(line) for line in lines[:5]) else "text"
