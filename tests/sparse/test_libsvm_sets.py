"""LIBSVM files whose rows have sets of labels, against scikit-learn's writer and reader."""

import numpy as np
import pytest
from helpers import analyze_by_default
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file


@pytest.mark.parametrize("columns", [6, pytest.param(30_000, marks=pytest.mark.slow)])
def test_sets_are_read_and_written_back(columns, tmp_path):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix((rng.integers(1, 9, 900), (np.arange(900) // 3, rng.integers(columns, size=900))))
    Y = (rng.random((300, 4)) < 0.3).astype(int)
    dump_svmlight_file(X, Y, str(tmp_path / "given.svm"), multilabel=True)
    result = analyze_by_default(tmp_path / "given.svm", measures="duplicates", client=False)
    sets = result.to_dataframe().compute(scheduler="sync")["label"]
    assert list(map(list, sets)) == [np.flatnonzero(row).tolist() for row in Y]

    result.export(tmp_path / "clean.svm", cleaned=True)
    features, labels = load_svmlight_file(tmp_path / "clean.svm", multilabel=True, zero_based=True)
    assert list(map(list, labels)) == list(map(list, sets)) and not (features != X).nnz

    # New rows that each happen to have one label show no comma.
    single = np.flatnonzero(Y.sum(axis=1) == 1)
    dump_svmlight_file(X[single], Y[single], str(tmp_path / "new.svm"), multilabel=True)
    with pytest.warns(UserWarning):
        scored = result.score(tmp_path / "new.svm").to_dataframe().compute(scheduler="sync")["label"]
    assert list(map(list, scored)) == list(map(list, sets[single]))
