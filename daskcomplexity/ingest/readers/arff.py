"""ARFF and KEEL: `@` lines declare the columns, and comma-separated rows follow."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial

import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from .lines import estimate_rows, head, open_text, to_batches
from .source import Source

_ATTRIBUTE = re.compile(r"""@attribute\s+('(?:[^'\\]|\\.)*'|"[^"]*"|[^\s{]+)\s*(\{|[a-z]+)""", re.IGNORECASE)


def read(files: list[str], reading: Reading) -> Source:
    url, kinds, names, outputs = files[0], {}, [], []
    with open_text(url, reading.encoding) as text:
        for number, line in enumerate(map(str.strip, text), 1):
            keyword = line.lower().split()[0] if line else "%"
            if keyword == "@data":
                break
            if keyword == "@attribute" and (declared := _ATTRIBUTE.match(line)):
                names.append(declared[1].strip("'\""))
                kinds[names[-1]] = declared[2].lower()
            elif keyword in ("@output", "@outputs"):
                outputs = [name.strip() for name in line[len(keyword) :].split(",")]
            elif keyword not in ("@relation", "@input", "@inputs") and keyword[0] not in "%#":
                raise InputError(
                    f"Line {number:,} of {url} is not an ARFF or KEEL declaration: {line[:60]!r}. Mend it."
                )
        else:
            raise InputError(f"{url} has no @data line. Add one above the rows, or give another --format.")
    return Source(
        names,
        [partial(_batches, url, reading.encoding, number, names)],
        estimated_rows=estimate_rows(url, head(url, reading.encoding)),
        untyped=True,
        marks_missing=True,
        nominal=frozenset(name for name in names if kinds[name] in ("{", "string")),
        numeric=frozenset(name for name in names if kinds[name] in ("numeric", "real", "integer")),
        label=outputs[0] if len(outputs) == 1 and outputs[0] in names else None,
        files=files,
    )


def _batches(url: str, encoding: str, skip: int, names: list[str], columns: Sequence[str]) -> Iterator[pa.Table]:
    with open_text(url, encoding) as text:
        rows = ((number, _cells(line.strip(), url)) for number, line in enumerate(text, 1) if number > skip)
        yield from to_batches(rows, names, columns, url)


def _cells(line: str, url: str) -> list[str]:
    if line.startswith("%"):
        return []
    if line.startswith("{"):
        raise InputError(f"{url} is sparse ARFF, which is not read. Save it as dense ARFF or as LIBSVM.")
    line = re.sub(r"""\s%[^'"]*$""", "", line)
    if (quote := re.search("['\"]", line)) is None:
        cells = line.split(",")
    else:
        cells = next(csv.reader([line], quotechar=quote[0], escapechar="\\", skipinitialspace=True))
    return ["" if cell.strip() in ("?", "<null>") else cell for cell in cells]
