"""What the command writes to standard output."""

import json
from typing import Any

from ..answers.plain_text import printable


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))
