"""The table as the store holds it, without the cost of scoring it."""

import numpy as np
import pandas as pd

from daskcomplexity.engine.executor import executor_for
from daskcomplexity.ingest.copying import ingest
from daskcomplexity.ingest.selection import select
from daskcomplexity.pipeline.running import carry_out
from daskcomplexity.settings import split_options
from daskcomplexity.storage.table import feature_frame, load_table


def stored(data, y=None, **options):
    """The features and then the label, with the warnings and notes in `attrs`."""
    frames = []

    def only_ingest(job, selection):
        store = job.run.store
        ingest(job.executor, job.run, selection, job.chunking, job.take_store)
        table = load_table(store)
        frame = feature_frame(store, store.read("table/numeric"), store.read("table/nominal"))
        frame[table.label] = pd.Series(
            np.array([*table.classes, None], object)[store.read("table/label")], dtype=object
        )
        frame.attrs = {"warnings": table.warnings, "notes": table.notes}
        frames.append(frame)
        return {}

    settings, reading = split_options(options)
    carry_out(only_ingest, executor_for(None), settings, select(data, y, reading), None, False)
    return frames[0]


def cells(frame):
    """Rows as lists, with None where a value is missing."""
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
