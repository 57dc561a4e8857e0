"""Everything that is guessed about a file: its format, its separator, and where its table starts."""

import re
from collections import Counter
from itertools import islice
from pathlib import PurePosixPath
from statistics import fmean
from typing import NamedTuple

from ...errors import InputError, quoted
from ...settings import FORMATS, Reading
from ..values import MARKERS, NUMBER
from .access import File, open_binary
from .lines import head
from .records import Dialect
from .source import unnamed

_MAGIC = {b"PAR1": "parquet", b"\x93NUMPY": "npy", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_SUFFIXES = {".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".npy": "npy", ".feather": "arrow"}
_SUFFIXES |= dict.fromkeys((".json", ".jsonl", ".ndjson"), "jsonl")
_FIRST_LINES = {
    "arff": r"(?i)@(relation|attribute)\b.*",
    "jsonl": r'\{\s*(".*)?|\[\s*([{\[].*)?|\[[^\]]*,.*\]',
    "libsvm": r"[-+]?[\d.]+(,\d+)*(\s+(qid|\d+):[-+.\deE]+)+\s*(#.*)?",
}
_CELL_TYPES = {"number": NUMBER, "boolean": "(?i:true|false|yes|no|t|f)", "time": r"\d+(:|[-/.]\d+[-/.])\d[-+\d:. TZ]*"}
_SEPARATORS = ",;\t|"
_COMMENT_MARKS = "#", "%", "//"
_MOST_TITLE_ROWS, _VOTING_ROWS, _VOTING_COLUMNS = 20, 500, 100


class TableStart(NamedTuple):
    """How a table starts: the number of rows above its data, and its column names."""

    skip: int
    names: list[str]
    named: bool
    notes: list[str]


def find_format(file: File, reading: Reading) -> str:
    with open_binary(file, 8) as stream:
        start, suffix = stream.read(8), PurePosixPath(file.url).suffix.lower()
    if known := next((name for magic, name in _MAGIC.items() if start.startswith(magic)), _SUFFIXES.get(suffix)):
        return known
    if suffix in (".xls", ".ods", ".npz", ".pkl", ".h5", ".orc", ".avro"):
        raise InputError(f"{file.url} is not in a format that can be read. Save it as one of {quoted(FORMATS, 20)}.")
    lines = [line for line in map(str.strip, head(file, reading.encoding, 2**18)) if line and line[0] not in "%#"]
    # A LIBSVM row of zeros is only a label, so the first line may not show the format.
    tried = {name: lines[: 5 if name == "libsvm" else 1] for name in _FIRST_LINES}
    return next((name for name in tried if any(re.fullmatch(_FIRST_LINES[name], line) for line in tried[name])), "text")


def find_dialect(lines: list[str], reading: Reading) -> Dialect:
    """Rank the dialects: by showing the label's name, then by rows that all fit a header, then by plain cells."""

    def fit(dialect: Dialect) -> tuple[bool, bool, float]:
        rows = [row for row in islice(dialect.reader(lines), 100) if row] or [[]]
        width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
        fitting, others = (
            [row[:_VOTING_COLUMNS] for row in rows if len(row) == width > 1],
            set(_SEPARATORS) - {*dialect},
        )
        # A cell that holds another separator counts for little.
        plain = sum(fmean(1 if others.isdisjoint(_with_points(cell)) else 0.1 for cell in row) for row in fitting)
        headed = len(fitting) == len(rows) and all(
            others.isdisjoint(cell) and not _cell_type(cell) for cell in fitting[0]
        )
        return any(reading.first_label in row for row in fitting[:_MOST_TITLE_ROWS]), headed, plain / len(rows)

    sample = "".join(lines[:_VOTING_ROWS])
    quotes = "'\"" if '"' not in sample and re.search(r"(?m)(^|[\s,;|])'[^'\n]*'([\s,;|]|$)", sample) else '"'
    dialects = [
        Dialect(separator, quote)
        for separator in reading.separator or _SEPARATORS
        if separator in sample
        for quote in quotes
    ]
    fits = {dialect: score for dialect in dialects if (score := fit(dialect))[2]}
    return max(fits, key=fits.__getitem__, default=Dialect(reading.separator or " ", quotes[0]))


def find_table_start(where: str, rows: list[list[str]], reading: Reading) -> TableStart:
    filled = [(at, [cell.strip() for cell in cells]) for at, cells in enumerate(rows) if "".join(cells).strip()]
    if not filled:
        raise InputError(f"{where} has no rows. Give a table with a label and at least one feature.")
    data = [cells for _, cells in filled[len(filled) // 2 :]][:50]
    first_row = 0
    while first_row < min(len(filled) - 1, _MOST_TITLE_ROWS):
        cells, following = filled[first_row][1], [cells for _, cells in filled[first_row + 1 :][:_MOST_TITLE_ROWS]]
        is_header = reading.first_label in cells and not any(reading.first_label in row for row in following)
        if is_header or not _looks_like_title(cells, following[0], data):
            break
        first_row += 1

    first, body = filled[first_row][1], [cells for _, cells in filled[first_row + 1 :]]
    names = first[: max(map(_width, [first, *body]))]
    named = _has_header(where, names, body, reading) if reading.header is None else reading.header
    # Above a header there can be no data. Without a header, what looks like a title may be a row with many gaps.
    while not named and first_row and _is_sparse_row(where, filled[first_row - 1][1], [first, *body], reading):
        first_row -= 1
    titles = [" ".join(cells).strip()[:60] for _, cells in filled[:first_row]]
    notes = [f"Skipped above the table: {quoted(titles)}."] if titles else []
    skip = filled[first_row][0]
    if not named:
        width = max(_width(cells) for _, cells in filled[first_row:])
        return TableStart(
            skip, unnamed(min(width, len(first))), False, [*notes, "No header: columns are named x0, x1, …"]
        )
    names[0] = names[0].removeprefix("# ")
    return TableStart(skip + 1, [name or fallback for name, fallback in zip(names, unnamed(len(names)))], True, notes)


def _width(cells: list[str]) -> int:
    return next((len(cells) - back for back, cell in enumerate(reversed(cells)) if cell), 0)


def _looks_like_title(cells: list[str], following: list[str], data: list[list[str]]) -> bool:
    """A short row of words does, even if a spreadsheet padded it with separators. A damaged row of data does not."""
    width = max(map(_width, data))
    if _cell_type(cells[0]) == "number" or cells == following:
        return False
    if _width(cells) <= width // 2 and "number" not in map(_cell_type, cells):
        return True
    comment = cells[0].startswith(_COMMENT_MARKS)
    misfit = len(cells) < width or _width(cells) > max(map(len, data))
    above_header = "number" not in map(_cell_type, following) and "number" in map(_cell_type, data[-1])
    return comment + misfit + above_header >= 2


def _is_sparse_row(where: str, cells: list[str], body: list[list[str]], reading: Reading) -> bool:
    """Whether a row that looks like a title is data, in a table with no header. Its cells are held to their columns."""
    if len(cells) < max(map(_width, body)) or _width(cells) > max(map(len, body)):
        return False
    missing, fits, misfits = {"", *MARKERS, *(reading.na_values or ())}, 0, 0
    for position, cell in enumerate(cells[:_VOTING_COLUMNS]):
        below = [row[position] for row in body if position < len(row) and row[position] not in missing]
        if cell not in missing and below:
            usual_type = Counter(map(_cell_type, below[:_VOTING_ROWS])).most_common(1)[0][0]
            if cell in below or (usual_type and _cell_type(cell) == usual_type):
                fits += 1
            elif usual_type in ("number", "time"):
                misfits += 1
    if fits or missing.issuperset(cells):
        return True
    if misfits or cells[0].startswith(_COMMENT_MARKS):
        return False
    if reading.header is False:
        return True
    raise InputError(
        f"The row {quoted(cells, 4)} at the top of {where} may be a title or data. If it is a title, remove it. "
        "If it is data, give --header no (header=False)."
    )


def _has_header(where: str, first: list[str], body: list[list[str]], reading: Reading) -> bool:
    """Each column votes on whether its first cell is like the rest. A wrong answer would drop or invent a row."""
    if reading.first_label in first and _cell_type(str(reading.first_label)) != "number":
        return True
    missing, typed, levels = {"", *MARKERS, *(reading.na_values or ())}, [], []
    columns = list(zip(first, *(row for row in body[:_VOTING_ROWS] if len(row) >= len(first) and row != first)))
    # A few columns from each end are enough, and the label is usually one of them.
    for top, *cells in columns[: _VOTING_COLUMNS // 2] + columns[_VOTING_COLUMNS // 2 :][-_VOTING_COLUMNS // 2 :]:
        if top not in missing and (below := [cell for cell in cells if cell not in missing]):
            cell_type, count = Counter(map(_cell_type, below)).most_common(1)[0]
            if cell_type and count > len(below) / 2:
                typed.append(_cell_type(top) == cell_type or top in below)
            elif top in below or len(set(below)) <= len(below) / 4:
                levels.append(top in below)
    if not any(typed or levels):
        return True
    if (
        typed
        and all(typed)
        and any(levels or [True])
        and not (first[1:] and first == list(map(str, range(len(first)))))
    ):
        return False
    raise InputError(
        f"The first row of {where} ({quoted(first, 4)}) may be data or a header. "
        "Say which with --header yes or --header no (header=True or False)."
    )


def _cell_type(cell: str) -> str | None:
    return next(
        (cell_type for cell_type, pattern in _CELL_TYPES.items() if re.fullmatch(pattern, _with_points(cell))), None
    )


def _with_points(text: str) -> str:
    return re.sub(r"^(\s*[-+]?\d+),(?=\d+([eE][-+]?\d+)?\s*$)", r"\1.", text)
