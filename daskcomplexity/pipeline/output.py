"""The output of a run, and what to do about the run that is already there: return, resume, extend or replace it."""

import os
from collections.abc import Sequence

from ..errors import InputError
from ..settings import Settings
from ..storage.faults import faults_explained
from ..storage.files import locate
from ..storage.keys import digest
from ..storage.lifecycle import Claim, Header, occupant
from ..storage.store import Store, read_header, replacement_url
from ..storage.temporary import TemporaryFolder
from ..storage.work import LAYOUT
from .request import Request

Path = str | os.PathLike[str]


class Output:
    """Where a run is to be stored. `found` is the header of the run that is there now."""

    def __init__(self, path: Path | None, overwrite: bool) -> None:
        self.folder = TemporaryFolder() if path is None else None
        self.url, self.overwrite = self.folder.store_url if self.folder else locate(path), overwrite  # type: ignore[arg-type]
        with faults_explained(self.url):
            self.found = occupant(self.url)

    def may_return(self, settings: Settings) -> bool:
        """Whether it holds a finished run that would be returned as it is, if the request proves the same."""
        found = self.found or {}
        if self.overwrite or "summary" not in found:
            return False
        before = found["settings"]
        return set(settings.measures) <= set(before["measures"]) and settings.reviews == before.get("reviews")

    def require_apart_from(self, inputs: Sequence[str]) -> None:
        if any(f"{path}/".startswith(f"{self.url}/") for path in inputs):
            raise InputError(f"The output {self.url} holds the input. Choose another output.")

    def claim(self, request: Request) -> Claim:
        self.found = found = occupant(self.url)
        header = request.header()
        if found is None:
            return Claim.start(self.url, header)
        replacing = _replacing(found, header)
        if self.overwrite:
            return self._replacement(request, replacing)
        if found["format"] == header["format"]:
            store = Store.visiting(self.url, found)
            if not (differences := request.differences(store, found)):
                if "summary" in found or found["layout"]["version"] == LAYOUT:
                    return Claim.resume(self.url, self.url, found)
                return self._replacement(request, replacing)
            if "summary" in found and request.only_adds_to(store, found):
                adding = {**header, "adds": True}
                # Results that are open on the earlier run stay valid, unless their labels change.
                if header["settings"]["reviews"] == found["settings"].get("reviews"):
                    adding["extends"] = [*found.get("extends", ()), found["run"]]
                return self._replacement(request, _replacing(found, adding))
            refusal = (
                f"{self.url} holds a run that differs: {'; '.join(differences)}. "
                "Choose another output, or replace it with --overwrite (overwrite=True)."
            )
        else:
            way_out = "Open it with open_result, or" if "summary" in found else "Finish it with that release, or"
            refusal = (
                f"{self.url} holds a run in store format {found['format']}, from another release, and is left as it "
                f"is. {way_out} compute it again with --overwrite (overwrite=True)."
            )
        # An overwrite that was stopped goes on, with or without the flag.
        if read_header(replacement_url(self.url, replacing["run"])):
            return self._replacement(request, replacing)
        raise InputError(refusal)

    def _replacement(self, request: Request, header: Header) -> Claim:
        url = replacement_url(self.url, header["run"])
        if (begun := read_header(url)) and begun["run"] == header["run"]:
            claim = Claim.resume(self.url, url, begun)
            if not request.differences(claim.store, begun):
                return claim
            # Only what a projection or an encoder does can differ, which the name of a run does not show.
            claim.store.files.remove("")
        return Claim.start(self.url, header)


def _replacing(found: Header, header: Header) -> Header:
    """Its name differs from that of the run it replaces, whatever the request, and is the same for its twins."""
    return {**header, "replaces": found["run"], "run": digest([header["run"], found["run"], "adds" in header])}
