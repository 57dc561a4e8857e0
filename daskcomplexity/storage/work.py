"""The working area: each task's object and done marker. Any release may change it, and then raises LAYOUT."""

import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

import google_crc32c
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from ..errors import RunError
from .files import Files

LAYOUT = 3
CHECKSUM_BYTES = 4
CHECK_FILE = ".check-"
"""How the names begin of the empty files by which a run sees that its workers share a folder."""
_DISCARDED = "discarded"
_DAMAGED = "is damaged: its checksum does not match"

Span = tuple[str, int, int]
_Bytes = TypeVar("_Bytes", bytes, np.ndarray)


class LostWork(RunError):
    """A working file is unusable. Its task's marker has been removed, so the task runs again."""

    def __init__(self, fault: str) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.fault} Run the same command again to rebuild it."


@dataclass(frozen=True)
class WorkArea:
    """One run's working area. A task is named `step/number`, and so are its marker and its object (or `…-k`)."""

    url: str
    run: str

    @property
    def files(self) -> Files:
        return Files(f"{self.url}/work/{self.run}")

    def write(self, task: str, segments: Iterable[bytes | np.ndarray]) -> list[int]:
        """Write a task's object as segments that can be read and checked alone. Returns their stored sizes.

        An array must be contiguous.
        """
        flat = (part if isinstance(part, bytes) else part.reshape(-1).view(np.uint8) for part in segments)
        parts = [part for segment in flat for part in (memoryview(segment), _checksum(segment))]  # type: ignore[arg-type]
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
        with self._finding_the_missing(spans):
            return self.files.read_ranges(spans)

    def read_stretches(self, spans: Sequence[Span], checksums: Sequence[tuple[int, int]], target: np.ndarray) -> None:
        """Fill an array of bytes with stretches of segments, given `running_checksums` at both ends of each."""
        with self._finding_the_missing(spans):
            self.files.read_into(spans, target.data)
        for (task, start, stop), (before, after) in zip(spans, checksums):
            stretch, target = target[: stop - start], target[stop - start :]
            if google_crc32c.extend(before, stretch) != after:
                raise self._lost(task, _DAMAGED)

    @contextmanager
    def _finding_the_missing(self, spans: Sequence[Span]) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            missing = next((task for task, _, _ in spans if not self.files.exists(task)), spans[0][0])
            raise self._lost(missing, "is missing") from None

    def read_segments(self, spans: Sequence[Span]) -> list[np.ndarray]:
        """Each as an array of bytes, since cutting the checksum off one of those copies nothing."""
        stored = (np.frombuffer(content, np.uint8) for content in self.read_raw(spans))
        return [self.verified(span[0], content) for span, content in zip(spans, stored)]

    def verified(self, task: str, stored: _Bytes) -> _Bytes:
        segment = stored[:-CHECKSUM_BYTES]
        if _checksum(segment) != bytes(stored[-CHECKSUM_BYTES:]):
            raise self._lost(task, _DAMAGED)
        return segment

    def write_arrays(self, task: str, arrays: Mapping[str, Any]) -> None:
        self.write(task, [pack_arrays(arrays)])

    def read_arrays(self, task: str) -> dict[str, np.ndarray]:
        return unpack_arrays(self.read(task))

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

    def marker(self, task: str) -> list[Any]:
        """What a finished task returned, in a list. It is empty where the marker is missing or damaged."""
        try:
            stored = self.files.read(f"{task}.done")
        except (FileNotFoundError, NotADirectoryError):
            return []
        whole = _checksum(stored[:-CHECKSUM_BYTES]) == stored[-CHECKSUM_BYTES:]
        return [json.loads(stored[:-CHECKSUM_BYTES])] if whole else []

    def tasks_done(self, step: str) -> int:
        return sum(name.endswith(".done") for name in self.files.names(step))

    def discard(self, step: str) -> None:
        """Free the objects of a step that later steps have used up. Its markers stay, so it does not run again."""
        files = self.files
        files.write(f"{step}/{_DISCARDED}", b"")
        files.remove_all(
            [f"{step}/{name}" for name in files.names(step) if name[0].isdigit() and not name.endswith(".done")]
        )

    def progress(self) -> dict[str, tuple[int, int]]:
        """Finished and total tasks of each step that has begun."""
        files, steps = self.files, {}
        for step in files.names():
            names = files.names(step)
            done = sum(name.endswith(".done") for name in names)
            sizes = [int(name.removeprefix("of-")) for name in names if name.startswith("of-")]
            # Only some tasks note their step's size. Until one has, at least one task is left.
            if done or sizes:
                steps[step] = done, max(sizes, default=done + 1)
        return steps

    def _lost(self, task: str, fault: str) -> RunError:
        step, _, number = task.partition("/")
        discarded = self.files.exists(f"{step}/{_DISCARDED}")
        self.files.remove(step if discarded else f"{step}/{number.partition('-')[0]}.done")
        return LostWork(f"The working file {task} in {self.url} {fault}.")


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    """A line of JSON, then the arrays' bytes. A small run would spend a third of its time on np.savez's headers."""
    values = [np.asarray(array) for array in arrays.values()]
    header = [
        (name, dtype_to_descr(array.dtype), array.shape, "F" if array.flags.fnc else "C")
        for name, array in zip(arrays, values)
    ]
    return b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes("A") for array in values)])


def unpack_arrays(segment: bytes) -> dict[str, np.ndarray]:
    header = io.BytesIO(segment).readline()
    arrays, start = {}, len(header)
    for name, description, shape, order in json.loads(header):
        flat = np.frombuffer(segment, descr_to_dtype(description), math.prod(shape), start)
        arrays[name], start = flat.copy().reshape(shape, order=order), start + flat.nbytes
    return arrays


def running_checksums(parts: np.ndarray) -> np.ndarray:
    """Before, between and after the (parts, bytes) of a segment. Any stretch of them can then be checked in one go."""
    return np.fromiter(accumulate(parts, google_crc32c.extend, initial=0), np.uint32)


def _checksum(segment: bytes | np.ndarray) -> bytes:
    # Inverted, so that a file of zeros left by a power cut does not pass as an empty segment.
    return (google_crc32c.value(segment) ^ 0xFFFFFFFF).to_bytes(CHECKSUM_BYTES, "little")
