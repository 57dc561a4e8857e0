"""Which column is the label, the id and each feature."""

import re
from dataclasses import dataclass, replace
from typing import Any

from .. import limits
from ..errors import InputError, quoted, suggestion
from ..settings import Column, Reading
from .readers import open_source
from .readers.source import Source


@dataclass
class Selection:
    """The label is in `source`, unless it came apart as `y`. `carried` lists {column, name, role}."""

    source: Source
    labels: Source | None
    reading: Reading
    label: str
    features: list[str]
    nominal: set[str]
    carried: list[dict[str, Any]]
    left_out: list[str]

    @property
    def rows(self) -> int:
        """An estimate, where the rows have not been read."""
        known = self.source.rows or self.source.estimated_rows or (self.labels and self.labels.rows)
        return known or 2**20 * len(self.source.parts)

    @property
    def label_name(self) -> str:
        return self.label if self.labels is None or self.labels.named else "label"


def select(
    data: Any, y: Any, reading: Reading, usual_label: str | None = None, usual_id: str | None = None
) -> Selection:
    """The usual label and id serve where the table has those columns and `reading` names none."""
    source = open_source(data, reading)
    if usual_label in source.names:
        source.label = usual_label
    if reading.id is None and usual_id in source.names:
        reading = replace(reading, id=usual_id)
    names = [name for name in source.names if source.index.get(name, name) == name]
    labels = None if y is None else _open_labels(y, source, reading)
    if labels is not None:
        label = labels.names[0]
    elif reading.label is not None or source.label is not None:
        label = resolve(source.label if reading.label is None else reading.label, names, "label")  # type: ignore[arg-type]
    else:
        raise InputError(
            f"No label was given. Name its column with --label (label=), or pass y. Columns: {quoted(names, 20)}."
        )

    identifier = None if reading.id is None else resolve(reading.id, names, "id")
    dropped, wanted = _resolve_all(reading.drop, names, "drop"), _resolve_all(reading.features, names, "features")
    reserved = {identifier, *(set(source.index) - wanted), *([] if labels else [label])}
    if (labels is None and label in {identifier, *wanted}) or identifier in wanted:
        raise InputError("The label, the id and the features must be different columns. Name each column once.")
    features = [
        name for name in names if name not in reserved and name not in dropped and (name in wanted or not wanted)
    ]
    if not features:
        raise InputError(
            f"No feature is left among {quoted(names)}. Check --drop, --features and the file's separator."
        )
    if len(features) > limits.COLUMNS:
        raise InputError(
            f"There are {len(features):,} feature columns, and the limit is {limits.COLUMNS:,}. "
            "Choose some with --features, or reduce them first."
        )
    if source.rows == 0:
        raise InputError("The data has no rows. Give a table with at least two.")
    carried = [{"column": column, "name": name, "role": "index"} for column, name in source.index.items()]
    if identifier is not None:
        carried.append({"column": identifier, "name": identifier, "role": "id"})
    nominal = source.nominal | _resolve_all(reading.nominal, names, "nominal")
    used = reserved.union(features)
    return Selection(
        source, labels, reading, label, features, set(nominal), carried, [n for n in names if n not in used]
    )


def resolve(column: Column, names: list[str], option: str) -> str:
    text = str(column)
    if text in names:
        return text
    if re.fullmatch(r"-?[0-9]+", text):
        if -len(names) <= int(text) < len(names):
            return names[int(text)]
        raise InputError(
            f"{option} is position {text}, but there are {len(names):,} columns. Count from 0, or back from -1."
        )
    raise InputError(f'There is no column "{text}" (given as {option}). {suggestion(text, names)}')


def _resolve_all(columns: tuple[Column, ...], names: list[str], option: str) -> set[str]:
    """An entry that is no column's name may list several, with commas."""
    known = set(names)
    listed = [name for column in map(str, columns) for name in ([column] if column in known else column.split(","))]
    return {name if name in known else resolve(name.strip(), names, option) for name in listed}


def require_same_length(rows: int, labels: int) -> None:
    if rows != labels:
        raise InputError(f"X has {rows:,} rows and y has {labels:,}. Give one label for each row.")


def _open_labels(y: Any, source: Source, reading: Reading) -> Source:
    if reading.label is not None:
        raise InputError("Both y and label were given. Pass the labels as y, or name their column as label.")
    if isinstance(y, str) and y in source.names:
        raise InputError(f'y is the name of a column. Give it as label="{y}".')
    labels = open_source(y, Reading(encoding=reading.encoding))
    if (columns := len(labels.names) - len(labels.index)) != 1:
        raise InputError(f"y has {columns} columns. Give one label for each row, not a one-hot matrix.")
    if source.rows is not None and labels.rows is not None:
        require_same_length(source.rows, labels.rows)
    return labels
