"""The files that answers are written to. None may replace the run's input or a part of its store."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from ..errors import InputError
from ..storage import old_formats
from ..storage.faults import faults_explained
from ..storage.files import Files, filesystem, locate, naming, replacing
from ..storage.view import StoredRun

Path = str | os.PathLike[str]


def check_target(path: Path, inputs: Iterable[Path | None] = (), stored: StoredRun | None = None) -> None:
    url = locate(path)
    target = Files(url)
    if target.exists() and not target.is_file():
        raise InputError(f"{os.fspath(path)} is a folder. Give the name of a file.")
    if not target.exists():
        return
    known = [*filter(None, inputs), *(stored.source_files if stored else ())]
    if _resolved(url) in map(_resolved, known) or (stored and old_formats.was_only_input(stored.header, url)):
        raise InputError(f"{os.fspath(path)} is the input, and would be replaced. Give another name.")
    if stored is not None and os.path.basename(url) == "zarr.json":
        raise InputError(f"{os.fspath(path)} belongs to a store, and would be replaced. Give another name.")


def _resolved(path: Path) -> str:
    url = locate(path)
    return url if "://" in url else os.path.realpath(url)


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears whole or not at all."""
    url = locate(path)
    with faults_explained(url), naming(url):
        if "://" not in url:
            with replacing(url) as file:
                yield file
            return
        fs, target = filesystem(url)
        with fs.transaction, fs.open(target, "wb") as file:
            yield file
