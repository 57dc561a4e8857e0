"""The command line. Results go to standard output; progress, warnings and errors to standard error."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from ..answers.plain_text import printable
from ..errors import InputError, RunError
from .failure import BAD_INPUT, FAILURE, LIMIT_PASSED, SUCCESS, OutputsMissing, print_error
from .parser import UsageError, build_parser


class _Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


class _Line(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {level}{printable(record.getMessage())}"


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = build_parser().parse_args(argv)
    except UsageError as error:
        if "--json" in (sys.argv if argv is None else argv):
            print_error("input", error.message, BAD_INPUT)
        raise
    log, handler = logging.getLogger("daskcomplexity"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Line())
    if sys.stderr.isatty() and not getattr(arguments, "verbose", False):
        # A terminal has the progress bars, and these lines would push the verdict out of sight.
        handler.addFilter(lambda record: record.name != f"{log.name}.stages")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    last_resort, logging.lastResort = logging.lastResort, handler  # Libraries' warnings get a timestamp too.
    previous = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}

    def failed(kind: str, message: str, exit_code: int, summary: dict[str, Any] | None = None) -> int:
        log.error("%s", message)
        if getattr(arguments, "json", False):
            print_error(kind, message, exit_code, summary)
        return exit_code

    try:
        from . import commands

        return LIMIT_PASSED if getattr(commands, arguments.command)(arguments) else SUCCESS
    except InputError as error:
        return failed("input", str(error), BAD_INPUT)
    except RunError as error:
        return failed("run", str(error), FAILURE)
    except OutputsMissing as error:
        kind, exit_code = ("input", BAD_INPUT) if error.bad_input else ("run", FAILURE)
        return failed(kind, str(error), exit_code, error.summary)
    except KeyboardInterrupt as stop:
        message = "Stopped. A run with --output keeps its finished work: run the same command again to resume."
        return failed("stopped", message, 128 + getattr(stop, "number", signal.SIGINT))
    except BrokenPipeError:  # As in `… | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    except Exception as error:
        failed("internal", f"{type(error).__name__}: {error}", FAILURE)
        raise
    finally:
        log.removeHandler(handler)
        logging.lastResort = last_resort
        for number, action in previous.items():
            signal.signal(number, action)


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)
