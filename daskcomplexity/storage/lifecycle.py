"""Start, resume, replace and finish a store, with no lock.

The header names the run that owns the store. Runs with the same input and settings write the same bytes, so they may
overlap. Any other run checks the header around each write, and stops when the store is no longer its own.
"""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..version import __version__
from .files import Files
from .keys import digest
from .layout import Layout
from .store import ATTRIBUTE, FORMAT, Store, read_header, write_group
from .work import LAYOUT

_NOBODY = "none"


def occupant(url: str) -> dict[str, Any] | None:
    """The header of the run that is at an output, or None if there is none. Anything else there is refused."""
    found, files = read_header(url), Files(url)
    # A twin of this run may write its header between the two looks.
    if found is None and (files.is_file() or files.names()) and (found := read_header(url)) is None:
        raise InputError(f"{url} exists and is not a daskcomplexity store, so it is left alone. Choose another output.")
    return None if found is None or found["run"] == _NOBODY else found


@contextmanager
def reserved(url: str) -> Iterator[None]:
    """Mark an empty output as ours while a run prepares in it, and leave nothing there if its input is refused."""
    if empty := read_header(url) is None:
        write_group(url, "", {ATTRIBUTE: {"format": FORMAT, "run": _NOBODY, "members": []}})
    try:
        yield
    except InputError:
        if empty and occupant(url) is None:
            _vacate(url)
        raise


@dataclass
class Claim:
    """A run's wish to write a store. Until `take`, a result that is already there stays whole."""

    store: Store
    header: dict[str, Any]
    resumed: bool
    replaces: bool = False
    taken: bool = field(init=False)

    def __post_init__(self) -> None:
        self.taken = self.resumed

    @classmethod
    def new(cls, url: str, request: dict[str, Any], members: Sequence[str], replaces: bool) -> "Claim":
        """`request` holds everything that decides the numbers. `replaces` says that another run is in the store."""
        layout = {"version": LAYOUT, **Layout.configured()._asdict()}
        header = {"format": FORMAT, "version": __version__, **request, "layout": layout, "members": list(members)}
        # Twins must agree on the name. A run that replaces another must differ from it, whatever its request.
        header["run"] = digest([request, layout, uuid.uuid4().hex if replaces else ""])
        claim = cls(Store.visiting(url, header["run"]), header, resumed=False, replaces=replaces)
        if not replaces:
            claim.take()
        return claim

    @property
    def layout(self) -> Layout:
        return Layout(**{name: self.header["layout"][name] for name in Layout._fields})

    @property
    def finished(self) -> bool:
        found = read_header(self.store.url)
        return found is not None and found["run"] == self.store.run and "summary" in found

    def take(self) -> None:
        if self.taken:
            return
        found = read_header(self.store.url)
        if found is not None and found["run"] != self.store.run:
            _clear(self.store.url, found)
        write_group(self.store.url, "", {ATTRIBUTE: self.header})
        write_group(self.store.url, "work", {})
        self.taken = True

    def finish(self, summary: dict[str, Any]) -> None:
        self.store.write_attributes("", {ATTRIBUTE: {**self.header, "summary": summary}})

    @contextmanager
    def dropped_on_bad_input(self) -> Iterator[None]:
        """A run that cannot succeed must not stand in the way of the corrected command."""
        try:
            yield
        except InputError:
            found = read_header(self.store.url)
            if not self.resumed and found is not None:
                self.store.work.files.remove("")
                if found["run"] == self.store.run and "summary" not in found:
                    _clear(self.store.url, found)
                    if not self.replaces:
                        _vacate(self.store.url)
            raise


def _vacate(url: str) -> None:
    Files(url).remove("work")
    Files(url).remove("zarr.json")


def _clear(url: str, found: dict[str, Any]) -> None:
    files, members = Files(url), found["members"]
    if found["run"] != _NOBODY:
        write_group(url, "", {ATTRIBUTE: {"format": FORMAT, "run": _NOBODY, "members": members}})
        files.remove(f"work/{found['run']}")
    for member in members:
        files.remove(member)
    # Where deletes are denied, an empty group takes the place of what could not be removed.
    for member in set(members).intersection(files.names() if members else ()):
        write_group(url, member, {})
