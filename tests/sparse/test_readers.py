"""Every container of one sparse table gives the same rows in the store."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from daskcomplexity import InputError
from daskcomplexity.ingest import sparse_vectors
from daskcomplexity.ingest.readers import blocks, libsvm, spread
from daskcomplexity.storage.sparse import column_names, read_sparse

from ..ingest.stored import _ingested, stored

ROWS, WIDTH = 60, 300
DENSE = np.random.default_rng(0).integers(1, 9, (ROWS, WIDTH)) * (np.random.default_rng(1).random((ROWS, WIDTH)) < 0.04)
DENSE[:, 0], DENSE[-1, -1], DENSE[7] = np.arange(ROWS) % 2, 3, 0
DENSE = DENSE.astype(float)
X, Y = sparse.csr_array(DENSE), np.arange(ROWS) % 3
NAMES = [f"word {k}" for k in range(WIDTH)]


@pytest.fixture(autouse=True)
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(sparse_vectors, "_SMALL_CELLS", 0)
    monkeypatch.setattr(blocks, "BATCH_BYTES", 4000)


def ingested(data, y=None, like=None, **options):
    frame, run = _ingested(data, y, options, like)
    store, (column,) = run.stored.store, run.stored.table.sparse
    frame.attrs |= {"run": run, "column": column, "names": column_names(store, column, np.arange(3))}
    return frame, read_sparse(store, column, slice(0, len(frame)), as_given=True)


def frame_of(matrix, fill=0.0):
    values = matrix.toarray()
    return pd.DataFrame(np.where(values == 0, fill, values), columns=NAMES).astype(pd.SparseDtype(float, fill))


def libsvm_file(path, matrix=X, labels=Y, zero_based=False):
    dump_svmlight_file(sparse.csr_matrix(matrix), labels, str(path), zero_based=zero_based)
    return path


def spark_file(path):
    cells = [{"type": 0, "size": WIDTH, "indices": row.nonzero()[0], "values": row[row != 0]} for row in DENSE]
    cells[3] = {"type": 1, "size": None, "indices": None, "values": DENSE[3]}
    pq.write_table(pa.table({"features": cells}), path, row_group_size=25)
    return path


def with_repeats():
    """Unsorted, with each entry in two halves, and a stored zero."""
    rows, columns = (np.r_[np.tile(axis[::-1], 2), 7] for axis in X.tocoo().coords)
    return sparse.coo_array((np.r_[np.tile(X.data[::-1] / 2, 2), 0], (rows, columns)), X.shape)


CONTAINERS = {
    **{name: lambda _, name=name: X.asformat(name) for name in ("csc", "lil", "dok", "bsr")},
    "matrix of integers": lambda _: sparse.csr_matrix(X, dtype=np.uint8),
    "repeats": lambda _: with_repeats(),
    "dask": lambda _: da.from_array(sparse.csr_matrix(X), (17, 130), asarray=False),
    "pandas": lambda _: frame_of(X),
    "pandas with NaN for zeros": lambda _: frame_of(X, np.nan),
    "dask frame": lambda _: dd.from_pandas(frame_of(X), npartitions=2),
    "spark": lambda folder: spark_file(folder / "t.parquet"),
}


@pytest.fixture(scope="module")
def coordinates():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_vectors, "_SMALL_CELLS", 0)
        return ingested(X, Y)[0].attrs["vectors"]


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_agree(name, tmp_path, coordinates):
    frame, matrix = ingested(CONTAINERS[name](tmp_path), Y)
    np.testing.assert_array_equal(matrix.toarray(), DENSE)
    assert (matrix.nnz, frame.attrs["vectors"], frame.attrs["codes"]) == (X.nnz, coordinates, [])


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("streamed", [True, False])
def test_libsvm_whole_or_in_parts(zero_based, streamed, tmp_path, monkeypatch, coordinates):
    if streamed:
        monkeypatch.setattr(libsvm, "_STREAMED_BYTES", 100)
        monkeypatch.setattr(spread, "PART_BYTES", 900)
    frame, matrix = ingested(libsvm_file(tmp_path / "t.svm", zero_based=zero_based))
    np.testing.assert_array_equal(matrix.toarray()[:, -WIDTH:], DENSE)
    assert (frame["label"].tolist(), frame.attrs["vectors"]) == (Y.tolist(), coordinates)
    assert frame.attrs["names"][0] == ("x0" if zero_based or streamed else "x1")


def test_options_take_columns_out_of_a_matrix():
    frame, matrix = ingested(X, label=0, drop=["x5", -1], nominal="x9")
    rest = DENSE.copy()
    rest[:, [0, 5, 9, -1]] = 0
    np.testing.assert_array_equal(matrix.toarray(), rest)
    assert frame["x0"].tolist() == DENSE[:, 0].tolist() and frame["x9"].astype(float).tolist() == DENSE[:, 9].tolist()
    assert frame.attrs["table"].left_out == ["x5", "x299"]
    new, matrix = ingested(X[:4], like=frame.attrs["run"])
    np.testing.assert_array_equal(matrix.toarray(), rest[:4])
    assert (new["x0"].tolist(), new.attrs["vectors"]) == ([0, 1, 0, 1], frame.attrs["vectors"][:4])
    assert stored(X, Y, features="x3,x4").attrs["features"] == ["x3", "x4"]
    assert ingested(X, Y, features=range(20, WIDTH))[0].attrs["names"] == ["x20", "x21", "x22"]


def test_a_frame_keeps_its_other_columns_and_is_scored_by_name():
    table = (
        frame_of(X).assign(features=np.arange(ROWS) % 7 / 2, town=list("abc") * 20, y=Y).set_axis(np.arange(ROWS) * 3)
    )
    frame, matrix = ingested(table, label="y", carry="word 1")
    np.testing.assert_array_equal(matrix.toarray(), np.delete(DENSE, 1, axis=1))
    assert frame.attrs["features"] == ["features_", "features", "town"]
    assert frame.attrs["names"] == ["word 0", "word 2", "word 3"] and frame["town"].tolist() == list("abc") * 20
    turned = table.iloc[:5, ::-1].astype(dict.fromkeys(NAMES[:9], float))
    assert ingested(turned, like=frame.attrs["run"])[0].attrs["vectors"] == frame.attrs["vectors"][:5]
    with pytest.raises(InputError, match='lack the stored columns "word 4"'):
        ingested(table.drop(columns="word 4"), like=frame.attrs["run"])


def test_new_rows_take_the_stored_form(tmp_path):
    old = ingested(libsvm_file(tmp_path / "old"))[0]
    run, expected = old.attrs["run"], old.attrs["vectors"][1:3]
    unseen = sparse.hstack([X[1:3], np.ones((2, 1))])
    narrow, wide = libsvm_file(tmp_path / "narrow", X[1:3], Y[1:3]), libsvm_file(tmp_path / "wide", unseen, Y[1:3])
    for new in (X[1:3], DENSE[1:3], narrow, wide):
        assert ingested(new, like=run)[0].attrs["vectors"] == expected
    with pytest.raises(InputError, match="301 sparse columns, but the stored ones have 300"):
        ingested(unseen, like=run)
    assert list(_ingested(X[:2], None, {}, _ingested(DENSE, Y, {}, None)[1])[0])[:2] == ["x0", "x1"]


def test_delayed_blocks_of_the_greatest_width_that_do_not_state_their_type():
    wide = sparse.csr_array((X.data, X.indices * 333_333, X.indptr), (ROWS, 10**8))
    parts = [da.from_delayed(dask.delayed(wide[k : k + 30]), (30, 10**8), float) for k in (0, 30)]
    matrix = ingested(da.concatenate(parts), Y)[1]
    assert matrix.shape == wide.shape and np.array_equal(matrix.indices, wide.indices)


def test_gaps_count_as_zeros_and_the_note_says_so():
    gaps = X.copy()
    gaps.data[[0, -1]] = np.nan, -999
    frame = ingested(gaps, Y, na_values=["-999"])[0]
    assert "count as zeros, in 2 rows" in frame.attrs["notes"][0] and np.isfinite(frame.attrs["vectors"]).all()


def test_narrow_or_well_filled_tables_are_read_column_by_column():
    for matrix in (X[:, :200], sparse.csr_array(DENSE + np.arange(WIDTH) % 4)):
        np.testing.assert_array_equal(stored(matrix, Y).to_numpy()[:, :-1], matrix.toarray())
