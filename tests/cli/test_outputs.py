"""One output that fails leaves the others whole."""

import json

import pandas as pd
import pytest
from helpers import wavy_frame

from daskcomplexity.cli import commands, main

OUTPUTS = {"report": "r.html", "export": "e.csv", "summary": "s.json"}


@pytest.mark.parametrize("broken", OUTPUTS)
def test_the_other_outputs_are_written(tmp_path, monkeypatch, capsys, broken):
    wavy_frame(60, 2).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "full").mkdir()
    paths = {name: tmp_path / ("full" if name == broken else "") / file for name, file in OUTPUTS.items()}

    # The folder gives way to a file once the run has begun, after the checks of the paths.
    def analyze_on(*arguments, run=commands.analyze_on):
        (tmp_path / "full").rmdir()
        (tmp_path / "full").touch()
        return run(*arguments)

    monkeypatch.setattr(commands, "analyze_on", analyze_on)
    flags = [f"--{name}={path}" for name, path in paths.items()]
    assert main(["analyze", str(tmp_path / "t.csv"), "--label=y", "--measures=duplicates", *flags]) in (1, 2)
    printed = capsys.readouterr()
    assert f"the {broken} could not be written" in printed.err and "60 rows" in printed.out
    assert broken == "summary" or json.loads(paths["summary"].read_text())["rows"] == 60
    assert broken == "export" or len(pd.read_csv(paths["export"])) == 60
    assert broken == "report" or "</html>" in paths["report"].read_text()
