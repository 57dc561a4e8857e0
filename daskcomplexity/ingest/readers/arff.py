"""ARFF and KEEL: `@` lines declare the columns, and a row follows on each line."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from ...errors import InputError, Notice
from ...settings import Reading
from .access import File
from .lines import BadLine, estimate_rows, head, open_text, to_batches
from .source import Source

_QUOTED = r"""(?<![^\s,{])(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.|"")*")"""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{|[a-z]+)\s*(.*)", re.IGNORECASE)
_WEIGHT = r"[\s,]+\{\s*[-+.\deE]+\s*\}\s*"
# The letters of Java's SimpleDateFormat, as strptime writes them.
_DATE_FIELDS = {
    **{"yyyy": "%Y", "yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "SSS": "%f", "a": "%p"},
    **{"Z": "%z", "X": "%z"},
}


class Attribute(NamedTuple):
    name: str
    kind: str
    """numeric, real, integer, string, date, or { for a list of levels."""
    detail: str
    """The levels, or a date's format."""


def read(files: list[File], reading: Reading) -> Source:
    file, attributes, outputs, label = files[0], [], [], None
    with open_text(file, reading.encoding) as text:
        for number, line in enumerate(map(str.strip, text), 1):
            keyword = line.lower().split()[0] if line else "%"
            if keyword.partition("%")[0] == "@data":
                break
            if keyword == "@attribute" and (declared := _ATTRIBUTE.match(line)):
                kind = declared[2].lower()
                detail = _unquoted(re.sub(r"\s*%[^'\"]*$", "", declared[3])) if kind == "date" else declared[3]
                attributes.append(Attribute(declared[1].strip("'\""), kind, detail))
            elif keyword in ("@output", "@outputs"):
                outputs = [name.strip() for name in line[len(keyword) :].split(",")]
            elif keyword == "@relation" and (count := re.search(r":.*-C (-?[1-9][0-9]*)", line)):
                # MEKA's files say that the first or the last so many attributes are labels.
                label = f"{count[1]}:" if count[1].startswith("-") else f":{count[1]}"
            elif keyword not in ("@relation", "@input", "@inputs") and keyword[0] not in "%#":
                raise BadLine(number, f"is not an ARFF or KEEL declaration: {line[:60]!r}. Mend it.").explained(
                    file.url
                )
        else:
            raise InputError(f"{file.url} has no @data line. Add one above the rows, or give another --format.")
        top = [line.strip() for line in text.readlines(2**20)]
    names = [attribute.name for attribute in attributes]
    source = Source(
        names,
        [partial(_batches, file, reading.encoding, number, attributes)],
        estimated_rows=estimate_rows(files, head(file, reading.encoding)),
        untyped=True,
        marks_missing=True,
        nominal=frozenset(attribute.name for attribute in attributes if attribute.kind in ("{", "string")),
        numeric=frozenset(
            attribute.name for attribute in attributes if attribute.kind in ("numeric", "real", "integer")
        ),
        label=outputs[0] if len(outputs) == 1 and outputs[0] in names else label,
        files=[file.url],
    )
    if any(re.search(rf"{_WEIGHT}(%|$)", line) for line in top if not line.startswith("%")):
        source.warnings.append(
            Notice("weights_ignored", "The file gives its rows weights, which are not used: every row counts once.")
        )
    return source


def _batches(
    file: File, encoding: str, skip: int, attributes: list[Attribute], columns: Sequence[str]
) -> Iterator[pa.Table]:
    # A % starts a comment, unless it is quoted or part of a declared level such as 10%.
    levels = {
        level.strip()
        for attribute in attributes
        if attribute.kind == "{"
        for level in attribute.detail.split("}")[0].split(",")
    }
    kept = [rf"(?<![^\s,]){re.escape(level)}(?![^\s,%])" for level in sorted(levels, reverse=True) if "%" in level]
    before_comment = re.compile(f"(?:{'|'.join([_QUOTED, *kept, '[^%]'])})*+")
    dates = [
        (k, attribute)
        for k, attribute in enumerate(attributes)
        if _date_format(attribute) and attribute.name in columns
    ]

    def rows(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
        for number, line in lines:
            if "%" in line and (uncommented := before_comment.match(line)):
                line = uncommented[0]
            cells = _cells(number, line.strip(), len(attributes))
            for position, attribute in dates if len(cells) == len(attributes) else ():
                cells[position] = cells[position] and _iso_date(number, cells[position].strip(), attribute)
            yield number, cells

    try:
        with open_text(file, encoding) as text:
            yield from to_batches(
                rows(islice(enumerate(text, 1), skip, None)), [attribute.name for attribute in attributes], columns
            )
    except BadLine as fault:
        raise fault.explained(file.url) from None


def _cells(number: int, line: str, width: int) -> list[str]:
    if line.startswith("{"):
        raise BadLine(number, "is sparse ARFF, which is not read. Save the file as dense ARFF or as LIBSVM.")
    line = re.sub(f"{_WEIGHT}$", "", line) if line.endswith("}") else line
    quoted = re.findall(_QUOTED, line) if "'" in line or '"' in line else []
    line = re.sub(_QUOTED, "\0", line) if quoted else line
    cells = line.split(",")
    # Commas come first, since KEEL leaves values with spaces unquoted.
    if len(cells) < width:
        cells = next((parts for gap in ("[,\t]", r"[,\s]+") if len(parts := re.split(gap, line)) == width), cells)
    if quoted:
        values = map(_unquoted, quoted)
        cells = [re.sub("\0", lambda _: next(values, ""), cell) for cell in cells]
    return ["" if cell.strip() in ("?", "<null>") else cell for cell in cells]


def _unquoted(text: str) -> str:
    if not re.fullmatch(_QUOTED, text):
        return text
    return re.sub(r"\\(.)", r"\1", text[1:-1].replace('""', '"') if text[0] == '"' else text[1:-1])


def _date_format(attribute: Attribute) -> str:
    return attribute.detail if attribute.kind == "date" else ""


def _iso_date(number: int, value: str, attribute: Attribute) -> str:
    def field(found: re.Match[str]) -> str:
        return found[0][1:-1] if found[0][0] == "'" else _DATE_FIELDS.get(found[0]) or _DATE_FIELDS[found[0][0]]

    with suppress(ValueError, KeyError):
        return datetime.strptime(value, re.sub(r"'[^']*'|([a-zA-Z])\1*", field, attribute.detail)).isoformat()
    if re.match(r"\d{4}-\d\d-\d\d", value) and attribute.detail.startswith("yyyy-MM-dd"):
        return value
    raise BadLine(
        number,
        f'has "{value[:40]}" for "{attribute.name}", which cannot be read as a date of the form {attribute.detail}. '
        f"Mend it, or leave the column out with --drop {attribute.name}.",
    )
