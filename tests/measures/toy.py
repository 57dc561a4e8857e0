"""A whole measure in one file: how far each row's first column lies from its mean."""

from daskcomplexity.errors import Notice
from daskcomplexity.measures.base import Findings, Measure, RowArray, Total
from daskcomplexity.spaces.survey import survey
from daskcomplexity.storage.table import load_table, read_rows


def _compute(executor, run, found):
    mean = float(found.moments.mean[0])
    executor.step(run.store, "toy", _write, [(chunk, mean) for chunk in load_table(run.store).chunks])
    return Findings({"toy": {"centre": mean}}, [Notice("toy", "It is only a toy.")])


def _write(task, chunk, mean):
    rows = read_rows(task.store, chunk)
    task.store.write_chunk(rows.row[0], {"offset": abs(rows.numeric[:, 0] - mean)})


MEASURE = Measure(needs=(survey,), compute=_compute, arrays=(RowArray("offset", "f8", Total.MEAN),), ranks_by="offset")
