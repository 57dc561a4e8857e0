"""format-1.zip holds a store of TABLE in format 1. It is never written again: every release must open it."""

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


def test_a_newer_format_is_refused(store):
    group = json.loads((store / "zarr.json").read_text())
    group["attributes"]["daskcomplexity"]["format"] = 3
    (store / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(dc.InputError, match="Upgrade"):
        dc.open_result(store)
