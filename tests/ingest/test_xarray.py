"""Stores that xarray wrote, and its datasets."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from ingest.stored import cells, raw, stored

from daskcomplexity import InputError
from daskcomplexity.ingest.readers import open_source, source
from daskcomplexity.settings import Reading

pytestmark = pytest.mark.filterwarnings("ignore")

DATASET = xr.Dataset(
    {
        "X": (("band", "sample"), [[1.5, 2.5, 1.0], [4.0, 5.5, 3.0]]),
        "scale": ("band", [1, 10]),
        "wait": ("sample", pd.to_timedelta([60, None, 1], unit="s")),
        "y": ("sample", list("pqp")),
    },
    {"sample": [7, 8, 9], "band": ["red", "blue"], "site": ("sample", list("uuv")), "version": 3},
)
ROWS = [[1.5, 4, 60, "p"], [2.5, 5.5, None, "q"], [1, 3, 1, "p"]]


@pytest.mark.parametrize("version", [2, 3, None])
def test_coordinates_are_no_features_unless_named(tmp_path, version):
    data = tmp_path / "t.zarr" if version else DATASET
    if version:
        DATASET.to_zarr(data, zarr_format=version)
    table = stored(data, label="y")
    assert (list(table), cells(table)) == (["X0", "X1", "wait", "y"], ROWS)
    assert 'Left out, since they do not run along "sample": "scale".' in table.attrs["notes"]
    assert open_source(data, Reading()).index == {"sample": "sample", "site": "site"}
    assert cells(stored(data, label="site", features=["sample"])) == [[7, "u"], [8, "u"], [9, "v"]]


def test_unsigned_bytes_and_other_calendars(tmp_path):
    columns = {
        "day": ("row", [0, 59], {"units": "days since 2000-01-01", "calendar": "360_day"}),
        "level": ("row", np.array([-1, 3], np.int8), {"_Unsigned": "true"}),
        "month": ("row", [1, 2], {"units": "months since 2000-01-01"}),
    }
    xr.Dataset(columns).to_zarr(tmp_path / "t.zarr", group="inner")
    group = zarr.open_group(tmp_path / "t.zarr")["inner"]
    assert raw(tmp_path / "t.zarr" / "inner") == raw(group) == [[0, 255, 1], [59, 3, 2]]
    assert raw(tmp_path / "t.zarr" / "inner" / "level") == raw(group["level"]) == [[255], [3]]


def test_parts_reach_a_worker_without_their_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 5000)
    values = np.random.default_rng(0).random(50_000)
    xr.Dataset({"a": ("row", values)}, {"row": values}).to_zarr(tmp_path / "t.zarr")
    sent = [pickle.dumps(part) for part in open_source(tmp_path / "t.zarr", Reading()).parts]
    assert len(sent) > 1 and max(map(len, sent)) < 20_000
    read = [batch["a"] for part in map(pickle.loads, sent) for batch in part(["a"])]
    np.testing.assert_array_equal(np.concatenate(read), values)


def test_the_extra_is_named(tmp_path, monkeypatch):
    DATASET.to_zarr(tmp_path / "t.zarr")
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r"install daskcomplexity\[xarray\]"):
        raw(tmp_path / "t.zarr")
