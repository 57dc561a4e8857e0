"""Start, resume, replace and finish a store, with no lock.

The header names the run that owns the store. Runs with the same input and settings write the same bytes, so they may
overlap. Any other run checks the header around each write, and stops when the store is no longer its own.
"""

import hashlib
import json
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .. import __version__
from ..errors import InputError
from .files import Files
from .store import ATTRIBUTE, FORMAT, MEMBERS, Store, read_header, write_group
from .work import LAYOUT

_NOBODY = "none"
_KEPT_FOR_SCORING = "index.pages"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:24]


@dataclass
class Claim:
    """A run's wish to write a store. Until `take`, a result that is already there stays whole."""

    store: Store
    header: dict[str, Any]
    resumed: bool
    existed: bool

    def __post_init__(self) -> None:
        self.fresh = not self.resumed

    @property
    def finished(self) -> bool:
        found = read_header(self.store.url)
        return found is not None and found["run"] == self.store.run and "summary" in found

    def take(self) -> None:
        if self.resumed:
            return
        url, files = self.store.url, Files(self.store.url)
        if self.existed:
            _clear(url)
            for run in set(files.names("work")) - {self.store.run, "zarr.json"}:
                files.remove(f"work/{run}")
        write_group(url, "", {ATTRIBUTE: self.header})
        write_group(url, "work", {})
        self.resumed = True

    def finish(self, summary: dict[str, Any]) -> None:
        self.store.write_attributes("", {ATTRIBUTE: {**self.header, "summary": summary}})
        self.tidy()

    def tidy(self) -> None:
        files = self.store.work.files
        for step in files.names():
            if not step.startswith(_KEPT_FOR_SCORING):
                files.remove(step)

    @contextmanager
    def dropped_on_bad_input(self) -> Iterator[None]:
        """A run that cannot succeed must not stand in the way of the corrected command."""
        try:
            yield
        except InputError:
            found = read_header(self.store.url)
            if self.fresh and found is not None:
                self.store.work.files.remove("")
                if found["run"] == self.store.run and "summary" not in found:
                    _clear(self.store.url)
                    if not self.existed:
                        Files(self.store.url).remove("work")
                        Files(self.store.url).remove("zarr.json")
            raise


def claim_store(url: str, request: dict[str, Any], layout: dict[str, int], overwrite: bool) -> Claim:
    """`request` holds everything that decides the numbers: `input`, `reading` and `settings`."""
    request = json.loads(json.dumps(request))
    found, files = read_header(url), Files(url)
    if found is None and (files.fs.isfile(files.root) or files.names()) and (found := read_header(url)) is None:
        raise InputError(f"{url} exists and is not a daskcomplexity store, so it is left alone. Choose another output.")
    if found is not None and found["run"] != _NOBODY and not overwrite:
        if differences := _differences(found, request):
            raise InputError(
                f"{url} holds a run that differs: {'; '.join(differences)}. "
                "Choose another output, or replace it with --overwrite (overwrite=True)."
            )
        if "summary" in found or found["layout"]["version"] == LAYOUT:
            return Claim(Store(url, found["run"]), found, resumed=True, existed=True)
    header = {"format": FORMAT, "version": __version__, **request, "layout": {"version": LAYOUT, **layout}}
    header["run"] = digest([request, header["layout"]])
    claim = Claim(Store(url, header["run"]), header, resumed=False, existed=found is not None)
    if claim.existed:
        claim.store.work.files.remove("")
    else:
        claim.take()
    return claim


def _clear(url: str) -> None:
    write_group(url, "", {ATTRIBUTE: {"format": FORMAT, "run": _NOBODY}})
    for member in MEMBERS:
        Files(url).remove(member)


def _differences(found: dict[str, Any], request: dict[str, Any]) -> list[str]:
    differences = [] if found["input"] == request["input"] else ["the input has changed"]
    for part in ("reading", "settings"):
        for name, value in request[part].items():
            if found[part].get(name) != value:
                differences.append(f"{name} was {found[part].get(name)!r} and is now {value!r}")
    return differences


class TemporaryFolder:
    """A folder that lasts as long as something in this process refers to it."""

    _alive: "weakref.WeakValueDictionary[str, TemporaryFolder]" = weakref.WeakValueDictionary()

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="daskcomplexity-")
        self._alive[self.path] = self
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _folder_if_ours, (self.path,)


def _folder_if_ours(path: str) -> TemporaryFolder | None:
    return TemporaryFolder._alive.get(path)
