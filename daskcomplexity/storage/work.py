"""The working area: each task's object and done marker. Any release may change it, and then raises LAYOUT."""

import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from ..errors import RunError
from .files import Files

LAYOUT = 1
CHECKSUM_BYTES = 4

Span = tuple[str, int, int]


class LostWork(RunError):
    """A working file is unusable. Its task's marker has been removed, so the task runs again."""


@dataclass(frozen=True)
class WorkArea:
    """One run's working area. A task is named `step/number`, and so are its marker and its object (or `…-k`)."""

    url: str
    run: str

    @property
    def files(self) -> Files:
        return Files(f"{self.url}/work/{self.run}")

    def write(self, task: str, segments: Iterable[bytes]) -> list[int]:
        """Write a task's object as segments that can be read and checked alone. Returns their stored sizes."""
        parts = [part for segment in segments for part in (segment, _checksum(segment))]
        self.files.write(task, *parts)
        return [len(segment) + CHECKSUM_BYTES for segment in parts[::2]]

    def read(self, task: str) -> bytes:
        """An object of one segment."""
        try:
            return self.verified(task, self.files.read(task))
        except FileNotFoundError:
            raise self._lost(task, "is missing") from None

    def read_raw(self, spans: Sequence[Span]) -> list[bytes]:
        """Byte ranges whose segments the caller passes to `verified`."""
        try:
            return self.files.read_ranges(spans)
        except FileNotFoundError:
            files = self.files
            missing = next((task for task, _, _ in spans if not files.fs.exists(files.path(task))), spans[0][0])
            raise self._lost(missing, "is missing") from None

    def read_segments(self, spans: Sequence[Span]) -> list[bytes]:
        return [self.verified(span[0], stored) for span, stored in zip(spans, self.read_raw(spans))]

    def verified(self, task: str, stored: bytes) -> bytes:
        segment = stored[:-CHECKSUM_BYTES]
        if _checksum(segment) != stored[-CHECKSUM_BYTES:]:
            raise self._lost(task, "is damaged: its checksum does not match")
        return segment

    def write_arrays(self, task: str, arrays: Mapping[str, Any]) -> None:
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)
        self.write(task, [buffer.getvalue()])

    def read_arrays(self, task: str) -> dict[str, np.ndarray]:
        return dict(np.load(io.BytesIO(self.read(task)), allow_pickle=False))

    def read_step(self, step: str, tasks: int) -> Iterator[dict[str, np.ndarray]]:
        """Each task's arrays, one task at a time."""
        return (self.read_arrays(f"{step}/{number}") for number in range(tasks))

    def write_json(self, task: str, value: Any) -> None:
        self.write(task, [json.dumps(value, allow_nan=False).encode()])

    def read_json(self, task: str) -> Any:
        return json.loads(self.read(task))

    def begin(self, step: str, tasks: int) -> None:
        self.files.write(f"{step}/of-{tasks}", b"")

    def mark_done(self, task: str, outcome: Any) -> None:
        self.write_json(f"{task}.done", outcome)

    def outcomes(self, step: str) -> dict[int, Any]:
        """What each finished task of a step returned. A damaged marker counts as none."""
        markers = [name for name in self.files.names(step) if name.endswith(".done")]
        found = {}
        # A twin run may clear a step between the listing and the reading, which is then lost work like any other.
        for name, stored in zip(markers, self.read_raw([(f"{step}/{name}", 0, 2**26) for name in markers])):
            if _checksum(stored[:-CHECKSUM_BYTES]) == stored[-CHECKSUM_BYTES:]:
                found[int(name.removesuffix(".done"))] = json.loads(stored[:-CHECKSUM_BYTES])
        return found

    def progress(self) -> dict[str, tuple[int, int]]:
        """Finished and total tasks of each step that has begun."""
        files, steps = self.files, {}
        for step in files.names():
            names = files.names(step)
            for total in (name for name in names if name.startswith("of-")):
                steps[step] = sum(name.endswith(".done") for name in names), int(total.removeprefix("of-"))
        return steps

    def _lost(self, task: str, fault: str) -> RunError:
        step, _, number = task.partition("/")
        self.files.remove(f"{step}/{number.partition('-')[0]}.done")
        return LostWork(f"The working file {task} in {self.url} {fault}. Run the same command again to rebuild it.")


def _checksum(segment: bytes) -> bytes:
    # Inverted, so that a file of zeros left by a power cut does not pass as an empty segment.
    return (google_crc32c.value(segment) ^ 0xFFFFFFFF).to_bytes(CHECKSUM_BYTES, "little")
