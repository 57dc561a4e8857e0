"""What must not change a row's probabilities: its own label, the rows around it, the cluster, a kill, the process."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import PAPERS, analyze, arrays, small_blocks, wait_for

import daskcomplexity as dc
from daskcomplexity.learning import fitting
from daskcomplexity.learning.blend import Blend
from daskcomplexity.learning.learner import load_learner
from daskcomplexity.storage.table import read_rows

FIELDS = ("suggested", "confidence", "suspicion", "chance_wrong", "ambiguity", "suspect")
FITTED = "killed.zarr/work/*/learning.fit/*.done"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def frame():
    """Row 1 is a copy of row 0."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 3)).round(3), columns=list("abc"))
    frame["shop"], frame["day"] = [f"s{k}" for k in rng.integers(0, 100, 600)], rng.choice(list("mtw"), 600)
    frame.loc[5::9, "c"], frame.loc[1] = np.nan, frame.loc[0]
    return frame.assign(y=np.digitize(np.sin(2 * frame.a) + frame.b + rng.normal(size=600) / 3, [0, 1.5]))


@pytest.fixture(scope="module")
def source(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("independence") / "table.parquet"
    frame.to_parquet(path, row_group_size=170)
    return path


@pytest.fixture(scope="module")
def plain(frame, source):
    return analyze(frame, label="y", measures="model", output=source.with_name("plain.zarr"))


def assert_same(first, second):
    expected, found = arrays(first, FIELDS), arrays(second, FIELDS)
    for field in FIELDS:
        np.testing.assert_array_equal(found[field], expected[field], err_msg=field)
    pd.testing.assert_frame_equal(first.confusion, second.confusion)


def with_every_learner(frame, **options):
    """The learner and the rows of a run whose blend is fixed, so that no kind of learner is dropped."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            fitting,
            "fit_blend",
            lambda folds: Blend(np.full(len(folds[0].candidates.log_ratios), 0.2), np.full(2, 0.01)),
        )
        # Less than the table, so that the classes are sampled at their own rates.
        patch.setattr("daskcomplexity.learning.sample.MOST_ROWS", 350)
        result = analyze(frame, label="y", measures="model", **options)
    store = result._stored.store
    return load_learner(store), read_rows(store, 0)


@pytest.fixture(scope="module")
def fixed(frame):
    return with_every_learner(frame)


def test_a_label_reaches_neither_its_own_row_nor_a_copy(frame, fixed):
    learner, rows = fixed
    assert all(len(fold.models) == 4 for fold in learner.folds)
    folds = learner.plan.fold_of(learner.plan.keys(rows, None))
    together = folds == folds[0]
    assert together[1]
    changed, _ = with_every_learner(frame.assign(y=np.where(frame.index == 0, (frame.y + 1) % 3, frame.y)))
    before, after = learner.predict(rows).p, changed.predict(rows).p
    np.testing.assert_array_equal(before[together], after[together])
    assert (before != after).any(axis=1)[~together].mean() > 0.9


def test_a_row_alone_gets_the_same_bits(fixed):
    learner, rows = fixed
    together = learner.predict(rows)
    for some in (*([row] for row in range(20)), np.arange(599, 0, -7)):
        for alone, whole in zip(learner.predict(rows.take(some)), together):
            np.testing.assert_array_equal(alone, whole[some])


def test_unseen_levels_and_wild_values_get_probabilities(frame, plain):
    new = frame[:4].assign(shop="new", day=["new", None, "m", "m"], a=[0, 0, np.nan, 1e308], b=[-3.0, 3.0, -3.0, 9.0])
    found = arrays(plain.score(new.drop(columns="y")), FIELDS)
    assert found["suggested"].tolist() == [0, 2, 0, 2] and np.isfinite(found["ambiguity"]).all()


@pytest.fixture(scope="module")
def killed(source, plain):
    """A folder in which a new process scored the table, and was then killed while it fitted the learners anew."""
    folder = source.parent
    script = f"""
import daskcomplexity as dc
dc.open_result({plain._stored.url!r}).score({str(source)!r}, label="y", output="scored.zarr")
dc.analyze({str(source)!r}, label="y", output="killed.zarr", **{dict(PAPERS, measures="model")!r})
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=folder, env={**os.environ, "DASK_NUM_WORKERS": "1"}
    ) as process:
        wait_for(lambda: list(folder.glob(FITTED)) or process.poll() is not None, seconds=300)
        process.kill()
    return folder


@pytest.mark.slow
def test_score_in_a_new_process_gives_the_same_numbers(plain, killed):
    assert_same(plain, dc.open_result(killed / "scored.zarr"))


@pytest.mark.slow
def test_a_kill_changes_nothing(source, plain, killed, monkeypatch):
    finished, fitted, fit = len(list(killed.glob(FITTED))), [], fitting.fit_kind
    assert 0 < finished < 20
    monkeypatch.setattr(fitting, "fit_kind", lambda task, *others: fitted.append(task.name) or fit(task, *others))
    assert_same(plain, analyze(source, label="y", measures="model", output=killed / "killed.zarr"))
    assert sum(name.startswith("learning.fit/") for name in fitted) == 20 - finished


def test_chunks_and_workers_change_nothing(source, plain, client):
    with small_blocks(256):
        other = analyze(source, label="y", measures="model", client=client)
    assert_same(plain, other)
    assert other.summary["model"] == plain.summary["model"]
