"""Start, resume and finish a store, with no lock.

The header names the run that owns the store. Runs with the same input and settings write the same bytes, so they may
overlap. Any other run checks the header around each write, and stops when the store is no longer its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..version import __version__
from .files import Files
from .keys import digest
from .layout import Layout
from .store import FORMAT, REPLACEMENTS, DamagedStore, Store, read_header, replacement_url, write_group, write_header
from .work import LAYOUT

Header = dict[str, Any]
_NOBODY = "none"


def occupant(url: str) -> Header | None:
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
        _disown(url, [])
    try:
        yield
    except InputError:
        if empty and occupant(url) is None:
            _vacate(url)
        raise


def new_header(request: Header, members: Sequence[str]) -> Header:
    """`request` holds everything that decides the numbers. Twins get the same name for their run."""
    layout = {"version": LAYOUT, **Layout.configured()._asdict()}
    header = {"version": __version__, "layout": layout, **request, "members": list(members)}
    return header | {"run": digest([request, layout])}


@dataclass(frozen=True)
class Claim:
    """A run's hold on the store that it writes. One that replaces another run has a store of its own in `output`."""

    output: str
    store: Store
    header: Header
    resumed: bool

    @classmethod
    def resume(cls, output: str, url: str, header: Header) -> "Claim":
        return cls(output, Store.visiting(url, header), header, resumed=True)

    @classmethod
    def start(cls, output: str, header: Header) -> "Claim":
        url = replacement_url(output, header["run"]) if "replaces" in header else output
        # A run that was killed while it was being dropped may have left arrays behind.
        if (found := read_header(url)) is not None and found["run"] != header["run"]:
            _clear(url, found)
        write_header(url, header)
        write_group(url, "work", {})
        return cls(output, Store.visiting(url, header), header, resumed=False)

    @property
    def is_replacement(self) -> bool:
        return self.store.url != self.output

    @property
    def layout(self) -> Layout:
        return Layout(**{name: self.header["layout"][name] for name in Layout._fields})

    @property
    def finished(self) -> bool:
        """Whether this run or a twin has finished, and perhaps moved into the output."""
        headers = map(read_header, dict.fromkeys([self.store.url, self.output]))
        return any(found and found["run"] == self.store.run and "summary" in found for found in headers)

    def finish(self, summary: dict[str, Any]) -> None:
        if "summary" not in self.store.header():
            write_header(self.store.url, {**self.header, "summary": summary})

    @contextmanager
    def dropped_if_hopeless(self) -> Iterator[None]:
        """A run that cannot succeed must not stand in the way of the corrected command."""
        try:
            yield
        except InputError:
            if not self.resumed:
                self.drop()
            raise
        except DamagedStore as error:
            # The cure that it names is an overwrite, which would otherwise resume this very store.
            if self.is_replacement and error.url == self.store.url:
                self.drop()
            raise

    def drop(self) -> None:
        url, found = self.store.url, read_header(self.store.url)
        if found is not None and found["run"] == self.store.run and "summary" not in found:
            _clear(url, found)
            _vacate(url)
            if self.is_replacement:
                Files(url).remove("")
                Files(self.output).remove_if_empty(REPLACEMENTS)


def _disown(url: str, members: Sequence[str]) -> None:
    write_header(url, {"format": FORMAT, "run": _NOBODY, "members": members})


def _vacate(url: str) -> None:
    Files(url).remove("work")
    Files(url).remove("zarr.json")


def _clear(url: str, found: Header) -> None:
    files = Files(url)
    if found["run"] != _NOBODY:
        _disown(url, found["members"])
        files.remove(f"work/{found['run']}")
    for member in found["members"]:
        files.remove(member)
