"""summary["reading"]: how the table was read."""

from typing import Any

from ..errors import counted
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import load_target
from .chunks import Gaps


def how_it_was_read(store: Store, gaps: Gaps, constant: list[str]) -> dict[str, Any]:
    table, target = load_table(store), load_target(store)
    nominal = [column["name"] for column in table.nominal]
    in_nominal = sum(gaps.missing.get(name, 0) for name in nominal)
    in_texts = sum(gaps.missing.get(column["name"], 0) for column in table.texts)
    notes = [*target.notes, *table.notes]
    if gaps.empty_rows:
        lacking = "vector" if len(table.vectors) > len(table.texts) else "value"
        notes.append(
            f"There is no {lacking} in {counted(gaps.empty_rows, 'row')}. "
            "Such rows are never taken for copies or for wrong labels."
        )
    reading = {
        "label": target.name or None,
        "task": None if target.kind == "none" else target.kind,
        "numeric": [column["name"] for column in table.numeric],
        "nominal": nominal,
        "left_out": table.left_out,
        "constant": constant,
        "missing": gaps.missing,
        "missing_numbers": sum(gaps.missing.values()) - in_nominal - in_texts,
        "missing_levels": in_nominal,
        "notes": notes,
    }
    where_present = {
        "label_columns": target.written.get("columns"),
        "labels": target.labels,
        "bands": target.classes if target.is_quantity else None,
        "band_edges": target.edges,
        "vectors": {column["name"]: column["width"] for column in table.vectors if "text" not in column},
        "text": {column["name"]: _text_column(column) for column in table.texts},
        "sparse": {column["name"]: _sparse_column(column) for column in table.sparse if "text" not in column},
        "group": table.group,
        "time": table.time,
        "keys": [column["name"] for column in table.carried if column["role"] == "key"],
        "empty_rows": gaps.empty_rows,
    }
    return reading | {name: value for name, value in where_present.items() if value}


def _text_column(column: dict[str, Any]) -> dict[str, Any]:
    return {"encoder": column["text"]["encoder"], "distance": "cosine", "coordinates": column["width"]}


def _sparse_column(column: dict[str, Any]) -> dict[str, Any]:
    sizes = {name: column["sparse"][name] for name in ("columns", "nonzeros")}
    return sizes | {"distance": "cosine", "reduced_to": column["width"]}
