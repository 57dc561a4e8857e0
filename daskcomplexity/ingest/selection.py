"""Which column is the label, the id, the group, the time and each feature."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import dask

from .. import limits
from ..errors import InputError, quoted, suggestion
from ..settings import Column, Reading
from ..storage import old_formats
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from .encoders import Encoder, encoder_for_scoring, encoder_name
from .readers import open_source
from .readers.source import Source, require_few_columns
from .set_cells import as_column_of_lists
from .sparse_tables import open_features

_SEVERAL_LABELS = "labels"


@dataclass
class Selection:
    """The label is in `source`, unless it came apart as `y`. `carried` lists {column, name, role}.

    There may be no label, and `label` is then None.
    """

    source: Source
    labels: Source | None
    reading: Reading
    label: str | None
    features: list[str]
    nominal: set[str]
    carried: list[dict[str, Any]]
    left_out: list[str]
    group: str | None = None
    reference: Store | None = None
    """The run that these rows are scored against. They take its kinds of column, its levels and its classes."""
    time: str | None = None
    """The column that was given to order the rows. It may be a feature as well."""
    probabilities: Source | None = None
    """The user's own, with a row for each of the source's."""
    text: set[str] = field(default_factory=set)
    """The features that must be read as text."""
    may_be_text: set[str] = field(default_factory=set)
    """The features that are read as text if they look like it."""
    encoder: Encoder | None = None
    """`reading` has only its name, because that goes to every task and into the store."""
    label_columns: list[str] = field(default_factory=list)
    """A column for each label of a set. `label` is then only a name for them all."""

    @property
    def old_rounding(self) -> bool:
        return self.reference is not None and old_formats.rounds_by_type(self.reference.header())

    @property
    def rows(self) -> int:
        """An estimate, where the rows have not been read."""
        known = self.source.rows or self.source.estimated_rows or (self.labels and self.labels.rows)
        return known or 2**20 * len(self.source.parts)

    @property
    def width(self) -> int:
        """The values in a row, with each coordinate of a vector counted, as far as the first rows show it."""
        return sum(self.source.widths.get(name, 1) for name in self.features)

    @property
    def label_name(self) -> str:
        return self.label if self.label is not None and (self.labels is None or self.labels.named) else "label"


def select(data: Any, y: Any, reading: Reading, needs_label: bool = True) -> Selection:
    source, reading = _open_features(data, y, reading, None)
    if needs_label and y is None and reading.label is None and source.label is None:
        raise InputError(
            "No label was given. Name its column with --label (label=), or pass y. "
            f"Columns: {quoted(_choices(source), 20)}. Only the measures duplicates and nearest run without one "
            "(--measures duplicates nearest)."
        )
    selection = _select(source, y, reading)
    if reading.time is not None and reading.time is not False:
        selection.time = resolve(reading.time, _choices(source), "time")
        if selection.time == selection.label and selection.labels is None:
            raise InputError(
                f'time is the label, "{selection.time}". Give the column that says when each row was made.'
            )
    return selection


def select_like(data: Any, y: Any, reading: Reading, reference: Store) -> Selection:
    """New rows for `score`, with the stored table's features in its order: by name, or else by position.

    The stored label, id, keys and group serve where the new rows have those columns and `reading` names none.
    """
    table, target = load_table(reference), load_target(reference)
    label = None if target.kind == "none" else target.name
    if label is None and (y is not None or reading.label is not None):
        raise InputError("Labels were given for the new rows, but the stored run has none. Leave them out.")
    source, reading = _open_features(data, y, reading, reference)
    wanted = [column["name"] for column in table.features]
    if label is None or (label in source.names and label not in wanted):
        source.label = label
    label_columns = [name for name in target.written.get("columns", ()) if name not in wanted]
    if y is None and reading.label is None and set(label_columns) & set(source.names):
        reading = replace(reading, label=label_columns)
    stored_id = next((column["name"] for column in table.carried if column["role"] == "id"), None)
    if reading.id is None and stored_id in source.names:
        reading = replace(reading, id=stored_id)
    if reading.group is None and table.group in source.names:
        reading = replace(reading, group=table.group)
    if not reading.carry:
        carried = [column["name"] for column in table.carried if column["role"] == "carry"]
        reading = replace(reading, carry=[name for name in carried if name in source.names])
    selection = _select(source, y, reading)
    if selection.label is None and label is not None:
        source.notes.append(f'There is no column "{label}", so the rows have no labels.')
    selection.reference = reference
    _carry_stored_keys(selection, [column for column in table.carried if column["role"] == "key"], len(wanted))
    offered = selection.features
    if missing := sorted(set(wanted) - set(offered)):
        if source.named or len(offered) != len(wanted):
            raise InputError(
                f"The new rows lack the stored columns {quoted(missing)}. Their columns are {quoted(offered)}."
            )
    else:
        selection.left_out += sorted(set(offered) - set(wanted))
        selection.features = wanted
    selection.nominal = {
        name for name, column in zip(selection.features, table.features) if column["kind"] == "nominal"
    }
    selection.text = {name for name, column in zip(selection.features, table.features) if "text" in column}
    selection.may_be_text, selection.encoder = set(), encoder_for_scoring(selection.encoder, reference)
    return selection


def _carry_stored_keys(selection: Selection, keys: list[dict[str, Any]], stored_features: int) -> None:
    offered = selection.features
    by_position = not selection.source.named and len(offered) == stored_features + len(keys)
    columns = {offered[key["position"]] if by_position else key["name"]: key for key in keys}
    carried = [name for name in offered if name in columns]
    selection.carried += [{"column": name, "name": columns[name]["name"], "role": "key"} for name in carried]
    selection.features = [name for name in offered if name not in columns]


def _open_features(data: Any, y: Any, reading: Reading, reference: Store | None) -> tuple[Source, Reading]:
    alone = dask.is_dask_collection(data) and hasattr(data, "optimize") and not dask.is_dask_collection(y)
    return open_features(data.optimize() if alone else data, reading, reference)


def _select(source: Source, y: Any, reading: Reading) -> Selection:
    names = _choices(source)
    labels = None if y is None else _open_labels(y, source, reading)
    identifier, group = (
        None if column is None else resolve(column, names, option)
        for option, column in (("id", reading.id), ("group", reading.group))
    )
    named = _label_columns(source.label if reading.label is None and labels is None else reading.label, names)
    dropped, wanted = _resolve_all(reading.drop, names, "drop"), _resolve_all(reading.features, names, "features")
    if set(named) & {identifier, group, *wanted} or wanted & {identifier, group}:
        raise InputError(
            "The label, the id or group, and the features must be different columns. Name each column once."
        )
    carry = _resolve_all(reading.carry, names, "carry") - {*named, identifier}
    if both := sorted(carry & wanted):
        raise InputError(f"Both carry and features name {quoted(both)}. A carried column is no feature, so choose one.")
    reserved = {*named, identifier, group, *carry, *(set(source.index) - wanted)}
    features = [
        name for name in names if name not in reserved and name not in dropped and (name in wanted or not wanted)
    ]
    if not features:
        raise InputError(f"No feature is left among {quoted(names)}. Check --drop, --features and --separator.")
    if source.rows == 0:
        raise InputError("The data has no rows. Give a table with at least two.")
    carried = [{"column": column, "name": name, "role": "index"} for column, name in source.index.items()]
    if identifier is not None:
        carried.append({"column": identifier, "name": identifier, "role": "id"})
    carried += [{"column": name, "name": name, "role": "carry"} for name in names if name in carry - {*source.index}]
    # A group is stored as hashes, so a cleaned table needs the column itself too.
    if group is not None and group not in {identifier, *carry, *source.index}:
        carried.append({"column": group, "name": group, "role": "group"})
    nominal = set(source.nominal | _resolve_all(reading.nominal, names, "nominal"))
    used = reserved.union(features)
    left_out = [name for name in names if name not in used]
    require_few_columns(len(features))
    named = [name for name in labels.names if name not in labels.index] if labels else named
    if len(named) > limits.LABELS:
        raise too_many_labels(_SEVERAL_LABELS, f"{len(named):,}")
    if named[1:] and reading.task not in ("auto", "multilabel"):
        raise InputError(f'The label has {len(named):,} columns, but task is "{reading.task}", which takes one.')
    label, several = (_SEVERAL_LABELS, named) if named[1:] else (next(iter(named), None), [])
    selection = Selection(source, labels, reading, label, features, nominal, carried, left_out, group)
    return _with_text(replace(selection, label_columns=several), names)


def _with_text(selection: Selection, names: list[str]) -> Selection:
    reading = selection.reading
    text, nominal = _resolve_all(reading.text or (), names, "text"), _resolve_all(reading.nominal, names, "nominal")
    if both := sorted(text & nominal):
        raise InputError(f"Both text and nominal name {quoted(both)}. Choose one.")
    if others := sorted(text.difference(selection.features)):
        raise InputError(
            f"text names {quoted(others)}, which is no feature: it is the label, the id or the group, or is carried or "
            "left out. Name each column once."
        )
    may_be_text = set() if reading.text is False else set(selection.features) - nominal
    named = replace(reading, encoder=encoder_name(reading.encoder))
    return replace(selection, reading=named, text=text, may_be_text=may_be_text, encoder=reading.encoder)


def _label_columns(label: Column | list[Column] | None, names: list[str]) -> list[str]:
    """Text that is no column's name may list several with commas, or be a slice of positions such as -6:."""
    if isinstance(label, str) and label not in names:
        if ends := re.fullmatch(r"(-?[0-9]+)?:(-?[0-9]+)?", label):
            start, stop = (int(end) if end else None for end in ends.groups())
            if not (sliced := names[start:stop]):
                raise InputError(f"label is {label}, which spans none of the {len(names):,} columns. Count from 0.")
            return sliced
        label = [name.strip() for name in label.split(",")]
    columns = [] if label is None else label if isinstance(label, list) else [label]
    return list(dict.fromkeys(resolve(column, names, "label") for column in columns))


def too_many_labels(name: str, count: str) -> InputError:
    return InputError(
        f'The sets in "{name}" hold {count} labels, and the limit is {limits.LABELS:,}. Keep the commonest labels, or '
        "join related ones."
    )


def _choices(source: Source) -> list[str]:
    """The columns that an option can name."""
    return [name for name in source.names if source.index.get(name, name) == name]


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
    labels = open_source(as_column_of_lists(y), Reading(encoding=reading.encoding))
    if len(labels.names) == len(labels.index):
        raise InputError("y has 0 columns. Give one label for each row.")
    if source.rows is not None and labels.rows is not None:
        require_same_length(source.rows, labels.rows)
    return labels
