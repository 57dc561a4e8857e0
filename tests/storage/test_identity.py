"""One run is known from another, and a finished store of format 1 is still recognised."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from helpers import analyze, analyze_by_default, arrays, wavy, wavy_frame
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer
from storage.test_format import TABLE
from threadpoolctl import threadpool_info, threadpool_limits

import daskcomplexity as dc
from daskcomplexity.errors import RunError
from daskcomplexity.ingest import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FRAME = wavy_frame(400, 2).assign(k=np.arange(400) % 7)


def variation(*data, **options):
    return analyze(*data, measures="variation", **options).summary["variation"]


def merged():
    other = dd.from_pandas(pd.DataFrame({"k": range(7), "z": range(7)}), 3)
    return dd.from_pandas(FRAME, 6).merge(other, on="k", broadcast=False)


@pytest.mark.parametrize("where", ["threads", "workers"])
def test_dask_columns_still_match_after_a_merge(where, request, tmp_path):
    options = {"client": request.getfixturevalue("client"), "output": tmp_path} if where == "workers" else {}
    table = merged()
    assert variation(table[["c0", "c1", "k"]], table["y"], **options) == pytest.approx(variation(FRAME, label="y"))
    assert not list(tmp_path.glob("work/input-*"))


def test_a_dask_input_is_computed_once(tmp_path):
    calls = []

    def rows(number):
        calls.append(number)
        return FRAME[["c0", "c1", "y"]].sample(frac=1).to_numpy()  # Another order each time.

    both = da.concatenate([da.from_delayed(dask.delayed(rows)(k), (400, 3), float) for k in range(2)])
    found = variation(both[:, :2], both[:, 2].rechunk(300), output=tmp_path)
    assert sorted(calls) == [0, 1]
    assert found == pytest.approx(variation(pd.concat([FRAME] * 2, ignore_index=True), label="y", drop="k"))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.astype({"k": "category"}),
        lambda frame: frame.assign(k=frame.k.to_numpy().astype("M8[s]")),
        lambda frame: frame.astype({"y": bool}),
    ],
)
def test_another_type_is_another_input(change, tmp_path):
    variation(FRAME, label="y", output=tmp_path)
    with pytest.raises(dc.InputError, match="the input has changed"):
        variation(change(FRAME), label="y", output=tmp_path)


def test_no_cache_outlives_an_overwrite(tmp_path, client, monkeypatch):
    monkeypatch.setattr(fingerprint, "_of_files", lambda *_: "as for a huge file that kept its size and time")
    options = {"label": "y", "output": tmp_path / "run.zarr", "client": client, "measures": "variation"}
    results = []
    for frame in (FRAME, FRAME[:250].assign(c0=FRAME.c0**3)):
        frame.to_parquet(tmp_path / "t.parquet")
        results.append(analyze(tmp_path / "t.parquet", overwrite=True, **options))
        assert results[-1].summary["variation"] == variation(frame, label="y")
    with pytest.raises(RunError, match="taken over"):
        results[0].hardest(1)


COLUMN = 0


def pick(rows):
    return rows[:, [COLUMN]]


def pick_and_bend(rows):
    return np.tanh(pick(rows))


@pytest.mark.parametrize("function", [pick, pick_and_bend])
def test_a_function_is_known_by_what_it_does(function, tmp_path, monkeypatch):
    X = wavy(200, 2)[0]
    y = X[:, 1] > 0
    options = {"projection": FunctionTransformer(function), "output": tmp_path, "measures": "mrca"}
    first = analyze(X, y, **options).summary
    assert analyze(X, y, **options).summary == first
    monkeypatch.setitem(globals(), "COLUMN", 1)
    with pytest.raises(dc.InputError, match="projection maps the rows elsewhere"):
        analyze(X, y, **options)
    assert analyze(X, y, overwrite=True, **options).summary["mri"] < first["mri"] / 5


@pytest.mark.parametrize("kind", ["fewer rows than columns", "columns that move together"])
def test_score_uses_the_true_projection(kind):
    X, y = wavy(90, 100 if kind.startswith("fewer") else 4)
    pca, stored = PCA(2).fit(X), X[:50].copy()
    stored[:, 1] = stored[:, 0]
    given = analyze(stored, y[:50], projection=pca, measures="mrca").score(X[50:], y[50:])
    plain = analyze(pca.transform(stored), y[:50], n_components=2, measures="mrca").score(pca.transform(X[50:]), y[50:])
    np.testing.assert_allclose(given.mri, plain.mri)


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "run.zarr")
    return {"label": "y", "id": "key", "output": tmp_path / "run.zarr"}


def test_analyze_leaves_a_store_of_another_format_untouched(old):
    before = {path: path.read_bytes() for path in old["output"].rglob("*") if path.is_file()}
    with pytest.raises(dc.InputError, match="format 1.*open_result.*overwrite"):
        analyze_by_default(TABLE, **old)
    assert {path: path.read_bytes() for path in old["output"].rglob("*") if path.is_file()} == before


def test_overwrite_computes_format_1_again_and_gets_its_numbers(old):
    stored = arrays(dc.open_result(old["output"]))
    again = analyze(TABLE, overwrite=True, **old)
    assert again._stored.header["format"] == 3
    for name, values in arrays(again).items():
        np.testing.assert_allclose(values, stored[name], rtol=1e-13, err_msg=name)  # Another CPU made the store.


def test_a_pickled_analyzer_works_in_another_process(tmp_path):
    fitted = dc.ComplexityAnalyzer(measures="variation", random_state=None).fit(*wavy(100))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(fitted))
    expected, seed = fitted.variation_.sum(), fitted.result_.settings.random_state
    shutil.rmtree(fitted.result_._stored.url)
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).variation_.sum())"
    assert float(subprocess.check_output([sys.executable, "-c", script, tmp_path / "a.pkl"])) == expected and seed == 0


def test_the_callers_thread_pools_are_given_back():
    result = analyze(FRAME, label="y", measures="variation")
    with threadpool_limits(2):
        result.hardest(3)
        variation(FRAME, label="y")
        assert {pool["num_threads"] for pool in threadpool_info()} == {2}
