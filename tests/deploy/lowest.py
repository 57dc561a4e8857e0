"""Print pip constraints that pin each dependency to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = [own for name, extra in project["optional-dependencies"].items() if name != "test" for own in extra]
for requirement in project["dependencies"] + extras:
    print("{}=={}".format(*re.match(r"([\w.-]+).*?>=([\w.]+)", requirement).groups()))
