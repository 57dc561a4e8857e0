"""Bytes under one path or URL. Nothing here locks, and only a local write uses a rename."""

import errno
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from glob import has_magic
from itertools import accumulate, groupby
from operator import itemgetter
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ..errors import InputError
from .faults import NO_ROOM, patiently

PARTIAL = ".partial"
# A request to an object store costs as much as this many bytes, so smaller gaps between ranges are read through.
REQUEST_BYTES = 2**20
_LOCAL = LocalFileSystem()


def locate(path: str | os.PathLike[str]) -> str:
    """An absolute path or a URL, which means the same on every worker."""
    text = os.fspath(path).removeprefix("file://")
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")
    # Azure's container@account names a place, not a user. After a port, an @ is part of the path.
    bare = re.sub(r"^(abfss?|wasbs?)://[a-z0-9$-]+@", r"\1://", text)
    if re.search(r"://[^/]*:(?!\d+/).*@|://[^/]*@|\?\w[\w-]*=", bare):
        raise InputError(
            "A URL holds a user, password or query string, which would reach logs and the store. "
            "Give the bare URL, and credentials in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)."
        )
    return text.rstrip("/")


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if "://" not in url:
        return _LOCAL, url
    # Byte offsets must be those of the file, not of a copy that a web server compresses on the way.
    options = {"headers": {"Accept-Encoding": "identity"}} if url.startswith(("http://", "https://")) else {}
    try:
        # Other processes write to the same places, so a remembered listing would be wrong.
        return fsspec.url_to_fs(url, use_listings_cache=False, **options)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot open {url}: {error}. For s3:// install daskcomplexity[s3], and for http:// daskcomplexity[http]."
        ) from None


class Files:
    """The objects below one root, by key. Each request is made again after a fault that may pass."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.fs, self.root = filesystem(url)
        self.local = isinstance(self.fs, LocalFileSystem)

    def path(self, key: str) -> str:
        return f"{self.root}/{key}" if key else self.root

    def exists(self, key: str = "") -> bool:
        return self._kind(key) is not None

    def is_file(self, key: str = "") -> bool:
        return self._kind(key) == "file"

    def _kind(self, key: str) -> str | None:
        try:
            return patiently(lambda: self.fs.info(self.path(key)))["type"]
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read(self, key: str) -> bytes:
        return self._read(key, 0, None)

    def read_all(self, keys: Sequence[str]) -> list[bytes | None]:
        """None for each object that is missing. An object store serves them side by side."""
        fetched: list[Any] = [None] * len(keys)
        if self.fs.async_impl and keys[1:]:
            paths, whole = [self.path(key) for key in keys], [None] * len(keys)
            fetched = patiently(lambda: self.fs.cat_ranges(paths, whole, whole, on_error="return"))
        return [part if isinstance(part, bytes) else self._read_if_there(key) for key, part in zip(keys, fetched)]

    def _read_if_there(self, key: str) -> bytes | None:
        try:
            return self.read(key)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Read (key, start, stop) ranges; an object store serves them side by side."""
        if self.local or not ranges:
            return [self._read(*wanted) for wanted in ranges]
        keys, starts, stops = zip(*ranges)
        paths = [self.path(key) for key in keys]
        parts = patiently(lambda: self.fs.cat_ranges(paths, list(starts), list(stops), on_error="return"))
        return [self._read(*wanted) if isinstance(part, Exception) else part for part, wanted in zip(parts, ranges)]

    def read_into(self, ranges: Sequence[tuple[str, int, int]], target: memoryview) -> None:
        """Fill the target with these ranges, one after another. Those of one object should be adjacent and in order.

        Where an object ends early, its ranges are filled up with zeros.
        """
        edges = list(accumulate((stop - start for _, start, stop in ranges), initial=0))
        places = [(*wanted, target[start:stop]) for wanted, start, stop in zip(ranges, edges, edges[1:])]
        if self.local:
            for key, parts in groupby(places, itemgetter(0)):
                patiently(partial(_fill_from_file, self.path(key), [(start, room) for _, start, _, room in parts]))
            return
        requests = joined_ranges(ranges)
        fetched = zip(requests, self.read_ranges(requests))
        request, content = ("", 0, 0), b""
        for key, start, stop, room in places:
            if key != request[0] or not request[1] <= start < request[2]:
                request, content = next(fetched)
            room[:] = content[start - request[1] : stop - request[1]].ljust(len(room), b"\0")

    def _read(self, key: str, start: int, stop: int | None) -> bytes:
        def request() -> bytes:
            if not self.local:
                return self.fs.cat_file(self.path(key), start=None if stop is None else start, end=stop)
            with open(self.path(key), "rb") as file:
                file.seek(start)
                return file.read(-1 if stop is None else stop - start)

        return patiently(request)

    def read_json(self, key: str) -> Any:
        """None where there is no such object."""
        return None if (content := self._read_if_there(key)) is None else json.loads(content)

    def write(self, key: str, *parts: bytes | memoryview) -> None:
        """Readers see the whole object or none of it."""

        def request() -> None:
            if not self.local:
                return self.fs.pipe_file(self.path(key), b"".join(parts))
            with replacing(self.path(key)) as file:
                file.writelines(parts)

        with naming(f"{self.url}/{key}"):
            patiently(request)

    def write_all(self, objects: Mapping[str, bytes]) -> None:
        """Write several objects, in no certain order; an object store takes them side by side."""
        if self.fs.async_impl and objects:
            with naming(self.url):
                return patiently(lambda: self.fs.pipe({self.path(key): value for key, value in objects.items()}))
        for key, value in objects.items():
            self.write(key, value)

    def names(self, key: str = "") -> list[str]:
        try:
            paths = patiently(lambda: self.fs.ls(self.path(key), detail=False))
        except (FileNotFoundError, NotADirectoryError):
            return []
        names = (path.rstrip("/") for path in paths)
        return sorted(os.path.basename(path) for path in names if path != self.path(key) and not path.endswith(PARTIAL))

    def sizes(self) -> dict[str, int]:
        """The bytes in each object at the top."""
        entries = patiently(lambda: self.fs.ls(self.root, detail=True))
        return {os.path.basename(entry["name"]): entry["size"] for entry in entries}

    def keys_below(self, key: str) -> list[str]:
        paths = patiently(lambda: self.fs.find(self.path(key)))
        return sorted(path[len(self.root) + 1 :] for path in paths if not path.endswith(PARTIAL))

    def remove(self, key: str) -> None:
        """Remove an object or a folder, if the storage allows it. Nothing that we compute depends on that."""
        if self._is_literal(key):
            self._remove(lambda: self.fs.rm(self.path(key), recursive=True))
        else:
            self.remove_all(self.keys_below(key))

    def remove_all(self, keys: Sequence[str]) -> None:
        """Remove several objects; an object store takes them in one request where it can."""
        if not all(map(self._is_literal, keys)):
            for key in keys:
                self._remove(partial(self.fs.rm_file, self.path(key)))
        elif keys:
            self._remove(lambda: self.fs.rm([self.path(key) for key in keys]))

    def remove_if_empty(self, key: str) -> None:
        """Only a local disk has empty folders."""
        if self.local:
            with suppress(OSError):
                os.rmdir(self.path(key))

    def _is_literal(self, key: str) -> bool:
        """At a URL, fsspec's `rm` takes brackets, stars and question marks for a pattern. Its `rm_file` does not."""
        return self.local or not has_magic(self.path(key))

    def _remove(self, request: Callable[[], None]) -> None:
        try:
            patiently(request)
        except (FileNotFoundError, PermissionError):
            pass
        except OSError as error:
            # Another run is writing below this folder, or has made it again. Whichever ends last clears it.
            if error.errno not in (errno.ENOTEMPTY, errno.EISDIR):
                raise


class MovingFiles(Files):
    """Objects that are being copied from `origin` to `url`. The origin stays whole until all have arrived."""

    def __init__(self, origin: str, url: str) -> None:
        super().__init__(url)
        self._origin = Files(origin)

    def exists(self, key: str = "") -> bool:
        return self._origin.exists(key) or super().exists(key)

    def read(self, key: str) -> bytes:
        try:
            return self._origin.read(key)
        except FileNotFoundError:
            return super().read(key)

    def read_all(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self._read_if_there(key) for key in keys]

    def keys_below(self, key: str) -> list[str]:
        return self._origin.keys_below(key) if self._origin.exists("zarr.json") else super().keys_below(key)


def joined_ranges(ranges: Sequence[tuple[str, int, int]]) -> list[tuple[str, int, int]]:
    """The requests to an object store that cover these ranges."""
    requests: list[tuple[str, int, int]] = []
    for key, start, stop in ranges:
        if requests and requests[-1][0] == key and 0 <= start - requests[-1][2] <= REQUEST_BYTES:
            start = requests.pop()[1]
        requests.append((key, start, stop))
    return requests


def _fill_from_file(path: str, parts: list[tuple[int, memoryview]]) -> None:
    with open(path, "rb") as file:
        for start, room in parts:
            file.seek(start)
            filled = file.readinto(room)
            room[filled:] = bytes(len(room) - filled)


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A local file that appears whole or not at all."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    unfinished = f"{path}.{uuid.uuid4().hex}{PARTIAL}"
    try:
        with open(unfinished, "wb") as file:
            yield file
        os.replace(unfinished, path)
    except BaseException:
        with suppress(OSError):
            os.remove(unfinished)
        raise


@contextmanager
def naming(url: str) -> Iterator[None]:
    """A full disk's error names no file. Give it one, so that the right disk is blamed."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise OSError(error.errno, error.strerror, url) from None
        raise
