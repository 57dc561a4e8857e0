"""A measure is one file and a name in one list, and an option is declared once."""

import inspect
import json
import pydoc
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import small_blocks, wavy, wavy_frame

import daskcomplexity as dc
from daskcomplexity import measures, settings
from daskcomplexity.answers.report.presentation import PRESENTATIONS
from daskcomplexity.cli import main
from daskcomplexity.cli.parser import build_parser


@pytest.fixture
def toy(monkeypatch):
    monkeypatch.setattr(measures, "__path__", [*measures.__path__, str(Path(__file__).parent)])
    settings.MEASURES.append("toy")
    monkeypatch.setitem(PRESENTATIONS, "toy", import_module("daskcomplexity.measures.toy").PRESENTATION)
    yield
    settings.MEASURES.remove("toy")


def test_a_toy_measure_reaches_every_output(toy, tmp_path):
    X, y = wavy(300, 2)
    expected = np.abs(X[:, 0] - X[:, 0].mean())
    with small_blocks(128), pytest.warns(dc.ComplexityWarning, match="only a toy") as caught:
        result = dc.analyze(X, y, measures="toy", output=tmp_path / "run.zarr")
    result.export(tmp_path / "rows.csv")
    stored, frame = zarr.open(tmp_path / "run.zarr", mode="r"), result.to_dataframe().compute()
    for found in (stored["offset"][:], result.offset, frame["offset"], pd.read_csv(tmp_path / "rows.csv")["offset"]):
        np.testing.assert_allclose(found, expected)
    summary = result.summary
    assert summary["toy"]["centre"] == pytest.approx(X[:, 0].mean())
    assert summary["classes"][1]["offset"] == pytest.approx(expected[y == 1].mean())
    assert result.hardest(1)["row"].item() == expected.argmax() and "verdict" not in summary
    assert [warning.message.code for warning in caught] == summary["warning_codes"] == ["toy"]
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_toy_measure_reaches_score_plan_the_command_and_the_report(toy, tmp_path, capsys):
    table, new = wavy_frame(300, 2), wavy_frame(50, 2, seed=1)
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = [str(tmp_path / "t.csv"), "--label=y", "--measures=toy"]
    assert main(["analyze", *flags, f"--output={tmp_path}/run.zarr", f"--report={tmp_path}/report.html"]) == 0
    sentence = f"The first column is centred on {table.c0.mean():.3f}."
    assert sentence in capsys.readouterr().out and sentence in (tmp_path / "report.html").read_text("utf-8")

    np.testing.assert_allclose(dc.open_result(tmp_path / "run.zarr").score(new).offset, abs(new.c0 - table.c0.mean()))

    assert main(["plan", *flags, "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["memory_per_worker"] > 3e9 and plan["disk_bytes"] > 300 * 1e6


def test_every_option_shows_everywhere_with_its_default(capsys):
    parameters, shown = inspect.signature(dc.analyze).parameters, pydoc.render_doc(dc.analyze)
    with pytest.raises(SystemExit):
        build_parser().parse_args(["analyze", "--help"])
    flags = capsys.readouterr().out
    for name, default in (vars(dc.Settings()) | vars(settings.Reading())).items():
        assert parameters[name].default == default and f"{name}={default!r}: " in shown
        assert f"--{name.replace('_', '-')}" in flags or name == "projection"
    with pytest.raises(dc.InputError, match='Did you mean "n_radii"'):
        dc.analyze([[1]], [1], n_radi=3)


def test_settings_are_frozen_and_hashable():
    assert len({dc.Settings(measures=["variation", "mrca"]), dc.Settings(measures=("mrca", "variation"))}) == 1
    with pytest.raises(AttributeError):
        dc.Settings().n_radii = 3
