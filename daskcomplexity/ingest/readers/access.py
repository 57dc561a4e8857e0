"""The bytes of an input file, on disk or behind a URL. A server's fault is never blamed on the file."""

import io
import tempfile
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any, NamedTuple

from ...errors import InputError, RunError
from ...storage.faults import patiently
from ...storage.files import filesystem
from ...storage.temporary import TemporaryFolder

_REQUEST_BYTES, _BRIDGED_BYTES, _HELD_BYTES = 16 * 2**20, 2**20, 32 * 2**20


class File(NamedTuple):
    url: str
    size: int
    keys: tuple[tuple[str, Any], ...] = ()
    """The (column, value) pairs of the partition that the file is in."""
    download: float | None = None
    """Set if the web server sends only whole files. It is the time of the look-up, and keys the temporary copy."""

    @property
    def remote(self) -> bool:
        return "://" in self.url


def open_binary(file: File, read_ahead: int = 2**16) -> Any:
    if file.download is not None:
        return _open_download(file.url, file.download)
    return io.BufferedReader(RemoteFile(file), read_ahead) if file.remote else open(file.url, "rb")


def web_file(url: str) -> File:
    fs, path = filesystem(url)
    with server_faults(url):
        size = fs.info(path)["size"]
        with fs.open(path, block_size=0, size=size, headers={"Range": "bytes=0-0"}) as reply:
            if size and len(reply.read(2)) == 1:
                return File(url, size)
    now = time.time()
    with _open_download(url, now) as copy:
        return File(url, copy.seek(0, io.SEEK_END), download=now)


def is_system_fault(error: Exception) -> bool:
    """Whether the system raised the error. Libraries raise an OSError for damaged content too, but with no errno."""
    return getattr(error, "errno", None) is not None or isinstance(error, PermissionError | FileNotFoundError)


@contextmanager
def server_faults(url: str) -> Iterator[None]:
    """Turn a file system's errors into a RunError, if another try might succeed."""
    try:
        yield
    except (InputError, RunError):
        raise
    except Exception as error:
        # The HTTP file system reports every failed look-up as a missing file, with the truth as its cause.
        is_look_up = url.startswith("http") and isinstance(error, FileNotFoundError)
        cause = error.__cause__ if is_look_up and error.__cause__ else error
        status = getattr(cause, "status", None)
        if status in (401, 403):
            raise PermissionError(f"{url} answered {status}") from None
        if "://" not in url or status in (404, 410) or isinstance(cause, FileNotFoundError | PermissionError):
            raise
        raise RunError(f"{url} could not be fetched ({type(cause).__name__}: {cause}). Try again.") from None


def _open_download(url: str, found_at: float) -> IO[bytes]:
    folder = _download(url, found_at)
    return open(f"{folder.path}/download", "rb")


@lru_cache(maxsize=2)
def _download(url: str, found_at: float) -> TemporaryFolder:
    """The copy lies in a folder, because Windows cannot open a NamedTemporaryFile a second time."""
    fs, path = filesystem(url)
    folder = TemporaryFolder()
    with server_faults(url):
        fs.get_file(path, f"{folder.path}/download")
    return folder


class RemoteFile(io.RawIOBase):
    """Fetches just the bytes that are asked for. Those named to `prefetch` come in few requests."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0
        self._spool = tempfile.SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        self._held: list[tuple[int, int, int]] = []  # Start and stop in the file, and start in the spool.

    def prefetch(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Fetch these (start, stop) ranges, and drop the earlier ones. Large ranges wait on disk."""
        joined: list[list[int]] = []
        for start, stop in sorted(ranges):
            if joined and start - joined[-1][1] <= _BRIDGED_BYTES:
                joined[-1][1] = max(stop, joined[-1][1])
            else:
                joined.append([start, stop])
        self._held = []
        self._spool.seek(0)
        for start, stop in joined:
            self._held.append((start, stop, self._spool.tell()))
            for first in range(start, stop, _REQUEST_BYTES):
                self._spool.write(self._fetch(first, min(first + _REQUEST_BYTES, stop)))

    def readinto(self, buffer: Any) -> int:
        start, stop = self._position, min(self._position + len(buffer), self._file.size)
        if start >= stop:
            return 0
        place = bisect_right(self._held, start, key=lambda held: held[0])
        first, last, offset = self._held[place - 1] if place else (0, 0, 0)
        if stop <= last:
            self._spool.seek(offset + start - first)
            buffer[: stop - start] = self._spool.read(stop - start)
        else:
            buffer[: stop - start] = self._fetch(start, stop)
        self._position = stop
        return stop - start

    def _fetch(self, start: int, stop: int) -> bytes:
        url = self._file.url
        fs, path = filesystem(url)

        def request() -> bytes:
            try:
                return fs.cat_file(path, start=start, end=stop)
            except Exception as error:
                # An HTTP 5xx error is no OSError, but deserves a retry just as much.
                raise ConnectionError(error) if getattr(error, "status", 0) >= 500 else error from None

        with server_faults(url):
            fetched = patiently(request)
        if len(fetched) != stop - start:
            raise RunError(f"{url} sent {len(fetched):,} bytes for {stop - start:,}, so it may be changing. Try again.")
        return fetched

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._file.size)[whence])
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._spool.close()
        super().close()
