"""A split into training and test rows that does not leak. See docs/reference/split.md.

    plan.py     the columns that it goes by
    sets.py     the sets of rows that stay together
    sides.py    the side of each set, by time or by `choice.py`
    account.py  what it did

A finished store is only read, so the work is done in a temporary one, which keeps the answer.
"""

from collections.abc import Iterator
from typing import NamedTuple

import dask.array as da
import pandas as pd

from ...clusters.access import sharing
from ...engine.executor import Executor
from ...engine.requirements import to_read_store
from ...errors import InputError
from ...measures.base import RowArray
from ...storage.faults import faults_explained
from ...storage.temporary import TemporaryFolder
from ...storage.view import StoredRun
from ..lazy import row_array
from ..rows import chunk_frame, id_columns, with_columns
from ..scratch import scratch_store
from .account import SplitSummary, account_of, largest_set_in_words
from .plan import Plan
from .sets import find_sets
from .sides import TEST, decide_sides


class Split(NamedTuple):
    """`scratch` holds the array TEST for as long as `folder` lives."""

    scratch: StoredRun
    folder: TemporaryFolder
    summary: SplitSummary

    def as_array(self) -> da.Array:
        is_test = row_array(self.scratch, self.folder, RowArray(TEST, "?"))
        is_test.summary = self.summary  # type: ignore[attr-defined]
        return is_test

    def frames(self, stored: StoredRun) -> Iterator[pd.DataFrame]:
        """Each chunk's positions, ids, labels and sides."""
        width = 2 + len(id_columns(stored.table))
        for chunk in stored.table.chunks:
            is_test = self.scratch.read(TEST, stored.table.span(chunk))
            yield with_columns(chunk_frame(stored, chunk).iloc[:, :width], width, "split", test=is_test)


def split_rows(executor: Executor, stored: StoredRun, plan: Plan) -> Split:
    folder, rows = TemporaryFolder(), stored.table.rows
    url = folder.store_url
    with faults_explained(url):
        scratch = scratch_store(folder, stored)
        with sharing(executor, f"{url}/work", None, [to_read_store(stored.store)], or_threads=True):
            sets, parcels, largest_set = find_sets(executor, stored, scratch, plan)
            if largest_set == rows:
                raise InputError(f"No split can keep related rows together. {largest_set_in_words(plan, rows, rows)}")
            outcome = decide_sides(executor, sets, parcels, plan)
        scratch.files.remove("work")
    stored.check_unchanged()
    return Split(StoredRun(scratch), folder, account_of(stored, plan, outcome, largest_set))
