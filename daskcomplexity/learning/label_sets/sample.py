"""The sets of sampled rows, and the numbers by which a nominal level is encoded for them."""

from collections.abc import Callable

import numpy as np

from ...engine.executor import Executor
from ...engine.step import Step, Task
from ...storage.label_sets import packed, read_sets, unpacked
from ...storage.store import Store
from ...storage.table import Table, load_table
from ...storage.target import load_target
from ..levels import code_count
from ..planning import chunk_ranges

SampledRows = Callable[[Store, int], np.ndarray]
"""The ascending numbers of the rows that a sample took from one of the `chunk_ranges`."""


def gather_sets(executor: Executor, store: Store, step: str, rows: SampledRows, after: Step[None]) -> Step[None]:
    """Start the pass. Once it is done, `sampled_sets` gives the sets of any rows in the sample."""
    return executor.submit(store, step, _gather, [(rows, k) for k in range(len(chunk_ranges(store)))], after=[after])


def sampled_sets(store: Store, step: str, rows: np.ndarray) -> np.ndarray:
    """(rows, labels) bool."""
    parts = list(store.work.read_step(step, len(chunk_ranges(store))))
    sampled, bits = (np.concatenate([arrays[name] for arrays in parts]) for name in ("row", "sets"))
    return unpacked(bits[np.searchsorted(sampled, rows)], len(load_target(store).labels))


def _gather(task: Task, sampled: SampledRows, number: int) -> None:
    table, rows, parts = load_table(task.store), sampled(task.store, number), []
    for span in map(table.span, chunk_ranges(task.store)[number]):
        within = rows[slice(*np.searchsorted(rows, [span.start, span.stop]))] - span.start
        parts.append(packed(read_sets(task.store, span)[within]))
    task.store.work.write_arrays(task.name, {"row": rows, "sets": np.concatenate(parts)})


def level_codes(table: Table, members: np.ndarray) -> np.ndarray:
    """(rows, codes): the labels themselves while they are few, and else their principal components."""
    count = code_count(len(table.nominal) + len(table.worded))
    if members.shape[1] <= count or not (table.nominal or table.worded):
        return members[:, :count].astype(float)
    axes = np.linalg.eigh(np.cov(members[:: -(-len(members) // 10_000)], rowvar=False, bias=True))[1][:, ::-1][
        :, :count
    ]
    return np.concatenate([part @ axes for part in np.array_split(members, -(-len(members) // 4096))])
