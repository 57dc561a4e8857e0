"""Bytes under one path or URL. Nothing here locks, and only a local write uses a rename."""

import errno
import json
import os
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ..errors import InputError

PARTIAL = ".partial"


def locate(path: str | os.PathLike[str]) -> str:
    """An absolute path or a URL, which means the same on every worker."""
    text = os.fspath(path).removeprefix("file://")
    if "://" not in text:
        return os.path.abspath(os.path.expanduser(text))
    if re.search(r"://[^/]*:.*@|://[^/]*@|\?\w[\w-]*=", text):
        raise InputError(
            "A URL holds a user, password or query string, which would reach logs and the store. "
            "Give the bare URL, and credentials in the environment (AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)."
        )
    return text.rstrip("/")


def filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if "://" not in url:
        return LocalFileSystem(), url
    try:
        # Other processes write to the same places, so a remembered listing would be wrong.
        return fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"Cannot open {url}: {error}. For s3://, install daskcomplexity[s3].") from None


class Files:
    def __init__(self, url: str) -> None:
        self.fs, self.root = filesystem(url)
        self.local = isinstance(self.fs, LocalFileSystem)

    def path(self, key: str) -> str:
        return f"{self.root}/{key}" if key else self.root

    def read(self, key: str) -> bytes:
        return self.fs.cat_file(self.path(key))

    def read_ranges(self, ranges: Sequence[tuple[str, int, int]]) -> list[bytes]:
        """Read (key, start, stop) ranges; an object store serves them side by side."""
        if self.local:
            return [self._read_local(*wanted) for wanted in ranges]
        if not ranges:
            return []
        keys, starts, stops = zip(*ranges)
        parts = self.fs.cat_ranges([self.path(key) for key in keys], list(starts), list(stops), on_error="return")
        for part in parts:
            if isinstance(part, Exception):
                raise part
        return parts

    def _read_local(self, key: str, start: int, stop: int) -> bytes:
        with open(self.path(key), "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def read_json(self, key: str) -> Any:
        """None where there is no such object."""
        try:
            return json.loads(self.read(key))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, key: str, *parts: bytes) -> None:
        """Readers see the whole object or none of it."""
        path = self.path(key)
        if not self.local:
            self.fs.pipe_file(path, b"".join(parts))
            return
        os.makedirs(os.path.dirname(path), exist_ok=True)
        partial = f"{path}.{uuid.uuid4().hex}{PARTIAL}"
        try:
            with open(partial, "wb") as file:
                file.writelines(parts)
            os.replace(partial, path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(partial)

    def write_json(self, key: str, value: Any) -> None:
        self.write(key, json.dumps(value, allow_nan=False).encode())

    def names(self, key: str = "") -> list[str]:
        try:
            paths = self.fs.ls(self.path(key), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/") for path in paths)
        return sorted(os.path.basename(path) for path in names if path != self.path(key) and not path.endswith(PARTIAL))

    def remove(self, key: str) -> None:
        try:
            self.fs.rm(self.path(key), recursive=True)
        except FileNotFoundError:
            pass
        except OSError as error:
            # Another run is writing below this folder. Whichever ends last clears it.
            if error.errno != errno.ENOTEMPTY:
                raise
