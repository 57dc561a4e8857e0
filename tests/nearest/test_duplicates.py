import shutil

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, dataset, small_blocks, wavy
from nearest.tables import awkward

from daskcomplexity.measures.duplicates import grouping
from daskcomplexity.measures.duplicates.digests import runs_of
from daskcomplexity.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::daskcomplexity.ComplexityWarning")


def assert_as_naive(result, X, y):
    counts, expected = naive.duplicates(X, y)
    assert {name: result.summary["duplicates"][name] for name in counts} == counts
    found = result.duplicates().compute().query("group_rows > 1")
    np.testing.assert_array_equal(found[expected.columns], expected)


@pytest.mark.parametrize("kind", ["plain", "nominal", "vector", "mixed"])
def test_groups_are_those_of_the_oracle(kind):
    X, y = awkward(500, kind)
    with small_blocks(64, 3):
        result = analyze(X, y, measures="duplicates")
    assert_as_naive(result, X, y)
    assert {"duplicate_rows", "conflicting_labels"} <= set(result.summary["warning_codes"])


def test_new_rows_that_copy_stored_ones(tmp_path):
    X, y = awkward(700, "mixed")
    stored = analyze(X[:400], y[:400], measures="duplicates", output=tmp_path / "run.zarr")
    shutil.rmtree(tmp_path / "run.zarr" / "work", ignore_errors=True)
    new, first = X[400:].reset_index(drop=True), naive.first_copies(X[:400], X[400:])
    with small_blocks(64, 3):
        scored = stored.score(new, y[400:])
    assert_as_naive(scored, new, y[400:])
    leaked = scored.duplicates().compute().dropna(subset="reference_row")
    assert leaked.row.tolist() == np.flatnonzero(first >= 0).tolist()
    assert leaked.reference_row.tolist() == first[first >= 0].tolist()
    groups = naive.first_copies(X[:400], X[:400])
    theirs = [{y[copy] for copy in np.flatnonzero(groups == row)} - {None} for row in leaked.reference_row]
    conflicts = [bool(own) and y[400 + row] not in {None, *own} for row, own in zip(leaked.row, theirs)]
    assert leaked.reference_conflict.tolist() == conflicts
    assert scored.summary["duplicates"]["reference_conflicts"] == sum(conflicts) > 0
    assert "leaked_rows" in scored.summary["warning_codes"]
    assert stored.score(new).summary["duplicates"]["rows_in_reference"] == len(leaked)


def test_rows_that_differ_in_the_last_bit_are_no_copies():
    X, y = wavy(200)
    X[1] = np.r_[X[0, :4], np.nextafter(X[0, 4], 9)]
    result = analyze(X, y, measures="duplicates")
    assert result.summary["duplicates"]["rows"] == 0 and not result.summary["warnings"]
    assert result.duplicates().compute().empty


def test_digests_that_share_their_first_half_stay_apart():
    digest = np.array([[5, 1], [5, 2], [3, 9], [5, 1], [5, 2], [5, 1]], np.uint64)
    order, new_digest, new_kind = runs_of(digest, np.array([1, 0, 0, 0, 0, 1]))
    assert order.tolist() == [2, 3, 0, 5, 1, 4]
    assert np.flatnonzero(new_digest).tolist() == [0, 1, 4] and np.flatnonzero(new_kind).tolist() == [0, 1, 2, 4]


def test_copies_travel_as_one_entry_for_each_chunk_and_label(monkeypatch):
    received, receive = [], grouping.receive
    monkeypatch.setattr(grouping, "receive", lambda *own: received.append(own[2].rows) or receive(*own))
    with small_blocks(1024):
        result = analyze(np.r_[np.zeros((8191, 2)), [[1, 1]]], np.arange(8192) % 2, measures="duplicates")
    assert result.summary["duplicates"]["unavoidable_errors"] == 4095 and max(received) <= 8 * 2 + 1


def test_it_is_on_by_default_and_outlasts_recluster():
    X, y = wavy(150)
    X[100:] = X[:50]
    result = analyze(pd.DataFrame(X).assign(group=np.arange(150)), y, id="group", measures=("mrca", "duplicates"))
    assert "duplicates" in Settings().measures
    again = result.recluster(2)
    assert again.summary["duplicates"] == result.summary["duplicates"]
    assert again.duplicates().compute()["group (duplicates)"].tolist() == [*range(50)] * 2


def test_the_repeated_row_of_mammography():
    path = dataset("mammography.csv")
    frame, result = pd.read_csv(path, header=None), analyze(path, label=-1, measures="duplicates")
    assert_as_naive(result, frame.iloc[:, :-1], frame.iloc[:, -1].tolist())
    largest = result.summary["duplicates"]["largest"][0]
    assert round(largest["rows"] / len(frame), 2) == 0.30 and len(largest["labels"]) == 2
