"""The table as the store holds it, without the cost of scoring it."""

import numpy as np
import pandas as pd

from daskcomplexity.engine.choice import executor_for
from daskcomplexity.ingest.copying import ingest
from daskcomplexity.ingest.readers import open_source
from daskcomplexity.ingest.selection import select, select_like
from daskcomplexity.pipeline.output import Output
from daskcomplexity.pipeline.running import run_table
from daskcomplexity.settings import Reading, split_options
from daskcomplexity.storage.table import feature_frame, join_rows, load_table, read_rows


def stored(data, y=None, **options):
    """The features, with any keys in their places, and the label.

    `attrs` has the warnings, their codes, the notes, the vectors and the groups.
    """
    return _ingested(data, y, options, None)[0]


def stored_like(old, new, old_options, **options):
    """The same for new rows under `score`."""
    return _ingested(new, None, options, _ingested(old, None, old_options, None)[1])[0]


def _ingested(data, y, options, reference):
    def only_ingest(executor, run, selection, chunking, extras):
        ingest(executor, run, selection, chunking)
        return {}

    settings, reading = split_options(options)
    old = reference and reference.stored
    selection = select_like(data, y, reading, old.store) if old else select(data, y, reading)
    result = run_table(executor_for(None), settings, selection, Output(None, False), old, only_ingest)
    store = result.stored.store
    table = load_table(store)
    rows = join_rows([read_rows(store, chunk) for chunk in table.chunks])
    frame = feature_frame(store, rows.numeric, rows.nominal)
    for key in table.carried:
        if "position" in key:
            frame.insert(key["position"], key["name"], store.read(key["array"]).tolist())
    target = result.stored.target
    frame[target.name] = pd.Series(np.array([*target.classes, None], object)[rows.label], dtype=object)
    frame.attrs = {"warnings": table.warnings, "codes": table.warning_codes, "notes": table.notes, "table": table}
    frame.attrs |= {"target": target, "features": [column["name"] for column in table.features]}
    frame.attrs["vectors"] = rows.vectors.tolist()
    frame.attrs["groups"] = table.group and store.read("table/group").tolist()
    return frame, result


def raw(data, **options):
    """The rows as the reader gives them, before anything is decided about their columns."""
    source = open_source(data, Reading(**options))
    return [list(row.values()) for part in source.parts for batch in part(source.names) for row in batch.to_pylist()]


def cells(frame):
    """Rows as lists, with None where a value is missing."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
