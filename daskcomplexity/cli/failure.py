"""Exit codes, and the error object that `--json` prints in place of a result."""

from typing import Any

from ..errors import InputError
from .terminal import print_json

SUCCESS, FAILURE, BAD_INPUT, LIMIT_PASSED = range(4)


class OutputsMissing(Exception):
    """The run finished, but some of its outputs failed. With `--json`, its summary is printed with the error."""

    def __init__(self, faults: dict[str, Exception], summary: dict[str, Any]) -> None:
        super().__init__(
            f"The run finished, but {' and '.join(faults)} could not be written. The other outputs are whole."
        )
        self.summary, self.bad_input = summary, all(isinstance(fault, InputError) for fault in faults.values())


def print_error(kind: str, message: str, exit_code: int, beside: dict[str, Any] | None = None) -> None:
    print_json({**(beside or {}), "error": {"kind": kind, "message": message, "exit_code": exit_code}})
