"""summary["run"]: what ran, on what, when and for how long. No other part of a summary varies between runs."""

from datetime import UTC, datetime
from typing import Any, TypedDict

from ..engine.executor import Executor
from ..storage.lifecycle import Claim
from ..storage.view import StoredRun
from ..version import __version__

_MOST_FILES = 10


class InputRecord(TypedDict):
    files: list[str]
    """The first few. It is empty for a table in memory or on Dask."""
    file_count: int
    fingerprint: str


class RunRecord(TypedDict):
    version: str
    started: str
    finished: str
    seconds: float
    resumed: bool
    """Whether an earlier attempt had begun the run. The times cover only the last attempt."""
    input: InputRecord
    output: str
    reading: dict[str, Any]
    settings: dict[str, Any]
    workers: int
    """Those that could take its tasks at the end, and 0 for local threads."""
    stages: dict[str, float]
    """Each stage's seconds on the clock. Stages of different measures overlap."""


def run_record(executor: Executor, claim: Claim) -> RunRecord:
    now, files, placement = datetime.now(UTC), StoredRun(claim.store).source_files, executor.placement
    return RunRecord(
        version=__version__,
        started=executor.began.isoformat(timespec="seconds"),
        finished=now.isoformat(timespec="seconds"),
        seconds=round((now - executor.began).total_seconds(), 3),
        resumed=claim.resumed,
        input=InputRecord(files=files[:_MOST_FILES], file_count=len(files), fingerprint=claim.header["input"]),
        output=claim.output,
        reading=claim.header["reading"],
        settings=claim.header["settings"],
        workers=len(placement.usable) if placement else 0,
        stages={name: round(seconds, 3) for name, seconds in executor.stage_seconds.items()},
    )
