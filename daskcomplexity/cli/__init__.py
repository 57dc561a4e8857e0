"""The command line. Results go to standard output; progress, warnings and errors to standard error."""

import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

from ..answers.plain_text import printable
from ..errors import InputError, RunError
from .parser import build_parser

SUCCESS, FAILURE, BAD_INPUT, LIMIT_PASSED = range(4)


class _Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


class _Line(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {level}{printable(record.getMessage())}"


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    log, handler = logging.getLogger("daskcomplexity"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Line())
    if sys.stderr.isatty() and not getattr(arguments, "verbose", False):
        # A terminal has the progress bars, and these lines would push the verdict out of sight.
        handler.addFilter(lambda record: record.name != f"{log.name}.stages")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    last_resort, logging.lastResort = logging.lastResort, handler  # Libraries' warnings get a timestamp too.
    previous = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        from . import commands

        return LIMIT_PASSED if getattr(commands, arguments.command)(arguments) else SUCCESS
    except (InputError, RunError) as error:
        log.error("%s", error)
        return BAD_INPUT if isinstance(error, InputError) else FAILURE
    except KeyboardInterrupt as stop:
        log.error("Stopped. A run with --output keeps its finished work: run the same command again to resume.")
        return 128 + getattr(stop, "number", signal.SIGINT)
    except BrokenPipeError:  # As in `… | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILURE
    finally:
        log.removeHandler(handler)
        logging.lastResort = last_resort
        for number, action in previous.items():
            signal.signal(number, action)


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)
