import zipfile
from pathlib import Path

import naive
import numpy as np
import pytest
from helpers import analyze, small_blocks
from nearest.tables import awkward

import daskcomplexity as dc


@pytest.mark.parametrize(
    ("kind", "metric", "meant"),
    [
        ("plain", "auto", "euclidean"),
        ("nominal", "auto", "euclidean"),
        ("vector", "auto", "cosine"),
        ("mixed", "euclidean", "euclidean"),
    ],
)
def test_lookalikes_are_those_of_the_oracle(kind, metric, meant):
    X, y = awkward(300, kind)
    with small_blocks():
        result = analyze(
            X.assign(name=[f"n{row}" for row in X.index]), y, id="name", measures="duplicates", metric=metric
        )
    given = np.arange(300)[::-1]
    found, (rows, distances) = result.lookalikes(given, k=7), naive.nearest(X, y, 7, meant)
    assert list(found)[:6] == ["query", "rank", "row", "name", "label", "distance"]
    np.testing.assert_array_equal(found["query"], given.repeat(7))
    np.testing.assert_array_equal(found.row, rows[given].ravel())
    np.testing.assert_allclose(found.distance, distances[given].ravel(), rtol=1e-8, atol=1e-12)
    assert found.name.tolist() == [f"n{row}" for row in found.row]
    assert found.label.tolist() == [y[row] for row in found.row]


def test_a_store_of_format_1_has_lookalikes(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "storage" / "format-1.zip").extractall(tmp_path)
    result = dc.open_result(min(tmp_path.rglob("zarr.json"), key=lambda path: len(path.parts)).parent)
    everyone = result.lookalikes([0, 1], k=10**6).drop_duplicates("row").sort_values("row")
    reading = result.summary["reading"]
    X = everyone[reading["numeric"] + reading["nominal"]].reset_index(drop=True)
    rows, distances = naive.nearest(X, everyone.label.tolist(), 5, "euclidean")
    found = result.lookalikes(everyone.row.iloc[3])
    assert found.row.tolist() == everyone.row.iloc[rows[3]].tolist()
    np.testing.assert_allclose(found.distance, distances[3])


def test_what_is_not_a_row_is_refused():
    result = analyze(*awkward(40, "plain"), measures="duplicates")
    for rows in (40, -1, [0.5], "3", [True], np.zeros((2, 4)), None):
        with pytest.raises(dc.InputError, match="is not a row"):
            result.lookalikes(rows)
    with pytest.raises(dc.InputError, match="k is 0"):
        result.lookalikes(0, k=0)
    assert result.lookalikes([]).empty
    assert len(result.lookalikes(result.lookalikes(3, k=2), k=4)) == 8
