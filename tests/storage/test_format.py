"""format-1.zip and format-2.zip hold stores that those releases wrote. Every later release must open them.

Format 1 holds TABLE. Format 2 holds every measure of `mixed(300, 0)`, and what its release scored for `mixed(60, 1)`.
"""

import json
import shutil
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from helpers import arrays

import daskcomplexity as dc

ROW = np.arange(80)
TABLE = pd.DataFrame(
    {
        "key": [f"r{row}" for row in ROW],
        "wave": np.sin(ROW),
        "grid": np.where(ROW % 13, ROW % 7, np.nan),
        "colour": np.array(["red", "green", "blue", None])[ROW * ROW % 7 % 4],
        "y": np.where(np.sin(ROW) + np.cos(ROW * 5) / 2 > 0, "up", "down"),
    }
)
FEATURES = TABLE[["wave", "grid", "colour"]]


def mixed(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((rows, 3)).round(3), columns=list("abc"))
    shop, day = rng.integers(0, 14, rows), rng.integers(0, 900, rows)
    signal = frame.a + frame.b * frame.c + np.cos(shop) + 0.3 * rng.standard_normal(rows)
    return frame.assign(
        c=frame.c.mask(rng.random(rows) < 0.05),
        shop=[f"s{k}" for k in shop],
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
        key=[f"r{seed}-{row}" for row in range(rows)],
        y=np.array(["low", "mid", "high"])[np.digitize(signal, [-0.6, 0.7])],
    )


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def store(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "run.zarr")
    return tmp_path / "run.zarr"


def test_format_1_opens_whole(store, tmp_path):
    result, new = dc.open_result(store), TABLE.assign(wave=TABLE["wave"] + 0.05)
    found, step = arrays(result), result.radii[0]
    assert naive.within_bracket(found["neighbors"], found["rivals"], naive.probe_distances(FEATURES), TABLE["y"], step)
    np.testing.assert_allclose(found["mri"], naive.mri(result.profile.compute()), atol=1e-12)
    expected = naive.variation(*naive.counts(naive.shell_distances(FEATURES), TABLE["y"], 0.1))
    np.testing.assert_allclose(found["variation"], expected)
    rows = result.hardest(80).sort_index()
    assert list(rows["key"]) == list(TABLE["key"]) and list(rows["label"]) == list(TABLE["y"])
    assert list(rows["colour"].fillna("")) == list(TABLE["colour"].fillna(""))

    scored = arrays(result.score(new), ("neighbors", "rivals")).values()
    distances = naive.probe_distances(FEATURES, new[FEATURES.columns])
    assert naive.within_bracket(*scored, distances, TABLE["y"], step, TABLE["y"])
    assert len(result.recluster(2).regions) == 2 and set(result.shells["space"]) == {"probe", "shell"}
    result.report(tmp_path / "report.html")


def test_format_2_opens_whole_and_scores_as_it_did(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path)
    result, expected = dc.open_result(tmp_path / "run.zarr"), pd.read_parquet(tmp_path / "rows.parquet")
    found = result.to_dataframe().compute()
    # Frames now name isolated rows so.
    kept = expected.columns.drop("region_name")
    pd.testing.assert_frame_equal(found[kept], expected[kept], check_dtype=False)
    assert len(result.suspects(3)) == 3 and len(result.lookalikes(0, 2)) == 2 and len(result.ho_basu) == 22
    assert len(result.recluster(2).regions) == 2
    result.report(tmp_path / "report.html")

    scored, expected = result.score(mixed(60, 1)), pd.read_parquet(tmp_path / "scored.parquet")
    # Another CPU made the store.
    pd.testing.assert_frame_equal(scored.to_dataframe().compute()[kept], expected[kept], check_dtype=False, atol=1e-6)
    scored.report(tmp_path / "scored.html")


def test_a_newer_format_is_refused(store):
    group = json.loads((store / "zarr.json").read_text())
    group["attributes"]["daskcomplexity"]["format"] = 4
    (store / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(dc.InputError, match="Upgrade"):
        dc.open_result(store)
