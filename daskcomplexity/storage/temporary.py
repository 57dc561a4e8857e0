"""The folder of a store that was given no output."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

from .files import Files, locate


class TemporaryFolder:
    """A folder that lasts as long as something in this process refers to it."""

    alive: "weakref.WeakValueDictionary[str, TemporaryFolder]" = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.path = locate(tempfile.mkdtemp(prefix="daskcomplexity-"))
        self.alive[self.path] = self
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    @property
    def store_url(self) -> str:
        return f"{self.path}/run.zarr"

    def pack(self) -> dict[str, bytes]:
        """The lasting part of the store, for another process to `unpack`."""
        files = {path.relative_to(self.store_url): path for path in Path(self.store_url).rglob("*") if path.is_file()}
        return {key.as_posix(): path.read_bytes() for key, path in files.items() if key.parts[0] != "work"}

    @classmethod
    def unpack(cls, objects: dict[str, bytes]) -> "TemporaryFolder":
        folder = cls()
        Files(folder.store_url).write_all(objects)
        return folder

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy in another process must not remove the folder when it is dropped.
        return _folder_if_ours, (self.path,)


def _folder_if_ours(path: str) -> TemporaryFolder | None:
    return TemporaryFolder.alive.get(path)
