"""summary["reading"]: how the table was read."""

from typing import Any

from ..errors import counted
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from .chunks import Gaps


def how_it_was_read(store: Store, gaps: Gaps, constant: list[str]) -> dict[str, Any]:
    table = load_table(store)
    nominal = [column["name"] for column in table.nominal]
    in_nominal = sum(gaps.missing.get(name, 0) for name in nominal)
    notes = list(table.notes)
    if gaps.empty_rows:
        notes.append(
            f"There is no {'vector' if table.vectors else 'value'} in {counted(gaps.empty_rows, 'row')}. "
            "Such rows are never taken for copies or for wrong labels."
        )
    reading = {
        "label": load_target(store).name or None,
        "numeric": [column["name"] for column in table.numeric],
        "nominal": nominal,
        "left_out": table.left_out,
        "constant": constant,
        "missing": gaps.missing,
        "missing_numbers": sum(gaps.missing.values()) - in_nominal,
        "missing_levels": in_nominal,
        "notes": notes,
    }
    where_present = {
        "vectors": {column["name"]: column["width"] for column in table.vectors},
        "sparse": {column["name"]: _sparse_column(column) for column in table.sparse},
        "task": "multilabel" if load_target(store).is_sets else None,
        "labels": load_target(store).labels,
        "group": table.group,
        "time": table.time,
        "keys": [column["name"] for column in table.carried if column["role"] == "key"],
        "empty_rows": gaps.empty_rows,
    }
    return reading | {name: value for name, value in where_present.items() if value}


def _sparse_column(column: dict[str, Any]) -> dict[str, Any]:
    sizes = {name: column["sparse"][name] for name in ("columns", "nonzeros")}
    return sizes | {"distance": "cosine", "reduced_to": column["width"]}
