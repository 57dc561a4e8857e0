"""The same input, settings and seed give the same bits, however the work is arranged."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import analyze, arrays, assert_identical, findings, small_blocks, wavy

X, Y = wavy(9000, 3)
X[:, 2] += 1e6


@pytest.fixture(scope="module", params=["exact", "sampled"])
def baseline(request):
    with small_blocks(2048, 128):
        yield request.param, analyze(X, Y, method=request.param)


def test_chunking(baseline, tmp_path):
    method, expected = baseline
    assert expected.summary["method"] == method
    stored = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(777, 2))
    ragged = da.from_array(X, ((1, 4000, 0, 4999), (2, 1)))
    for data, labels in ((ragged, da.from_array(Y, 1234)), (stored, Y), (dd.from_pandas(pd.DataFrame(X), 5), list(Y))):
        assert_identical(expected, analyze(data, labels, method=method))


def test_worker_processes_with_a_memory_limit(baseline, client):
    method, expected = baseline
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    result = analyze(X, Y, method=method, client=client)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before + 20
    assert_identical(expected, result)
    assert findings(result) == findings(expected)


def test_nearest_rows_and_duplicates(client):
    options, fields = {"measures": ("duplicates", "nearest"), "method": "sampled"}, ("nearest", "nearest_distance")
    copied = X[np.arange(5000) % 4500]
    with small_blocks(2048, 128):
        expected = analyze(copied, Y[:5000], **options)
        found = analyze(da.from_array(copied, (777, 2)), Y[:5000], client=client, **options)
    np.testing.assert_equal(arrays(found, fields), arrays(expected, fields))
    assert [found.summary[name] for name in options["measures"]] == [
        expected.summary[name] for name in options["measures"]
    ]


def test_counts_do_not_depend_on_the_blocks(baseline):
    method, expected = baseline
    fields = ("neighbors", "rivals", "cohesiveness")
    with small_blocks(512, 4):
        found = arrays(analyze(X, Y, method=method), fields)
    for field, values in arrays(expected, fields).items():
        np.testing.assert_allclose(found[field], values, rtol=1e-12)
