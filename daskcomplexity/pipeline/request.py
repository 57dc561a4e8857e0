"""What a run was asked for, and whether the run that is in its output was asked for the same."""

import json
from dataclasses import asdict, dataclass, replace
from pickle import PicklingError
from typing import Any

import joblib
from dask.base import tokenize

from ..engine.run import Run
from ..errors import InputError, RunError
from ..ingest.fingerprint import Fingerprint
from ..ingest.selection import Selection
from ..measures.mrca.probe import SEARCH
from ..settings import SETTING_NAMES, Settings
from ..spaces.loading import load_space
from ..spaces.projection import is_same_projection
from ..spaces.space import LinearSpace
from ..storage.keys import digest
from ..storage.layout import Layout
from ..storage.store import FORMAT, Store
from ..storage.view import StoredRun


@dataclass(frozen=True)
class Request:
    """Everything that decides a run's numbers."""

    settings: Settings
    reading: dict[str, Any]
    fingerprint: Fingerprint
    reference: StoredRun | None = None
    """The run that the rows are scored against."""
    projection_name: str | None = None

    @classmethod
    def for_table(
        cls,
        settings: Settings,
        selection: Selection,
        fingerprint: Fingerprint,
        reference: StoredRun | None,
    ) -> "Request":
        name = reference.stored_settings["projection"] if reference else _name_of(settings.projection)
        return cls(settings, asdict(replace(selection.reading, format=None)), fingerprint, reference, name)

    def header(self) -> dict[str, Any]:
        settings = {name: getattr(self.settings, name) for name in SETTING_NAMES} | {"projection": self.projection_name}
        header = {"input": self._input(self.fingerprint.content), "reading": self.reading, "settings": settings}
        return json.loads(json.dumps(header | ({"scored": True} if self.reference else {})))

    def _input(self, content: str | None) -> str | None:
        return digest([content, self.reference.store.run]) if self.reference else content

    def require_same(self, store: Store, found: dict[str, Any]) -> None:
        if found["format"] != FORMAT:
            raise InputError(
                f"{store.url} holds a run of an earlier release, in store format {found['format']}, and is left as it "
                "is. Open it with open_result, or compute it again with --overwrite (overwrite=True)."
            )
        asked, stored = self.header(), found["settings"]
        differences = [] if found["input"] == asked["input"] else ["the input has changed"]
        for part, before in (("reading", found["reading"]), ("settings", stored)):
            for name, value in asked[part].items():
                if before.get(name) != value:
                    differences.append(f"{name} was {before.get(name)!r} and is now {value!r}")
        if differences := differences or self._hidden_differences(store):
            raise InputError(
                f"{store.url} holds a run that differs: {'; '.join(differences)}. "
                "Choose another output, or replace it with --overwrite (overwrite=True)."
            )

    def _hidden_differences(self, store: Store) -> list[str]:
        """What the header cannot show: what a function does."""
        if self.reference or self.settings.projection is None:
            return []
        try:
            space = load_space(store, SEARCH.name)
        except RunError:  # It has not been fitted yet, or MRCA is not among the measures.
            return []
        assert isinstance(space, LinearSpace)
        same = is_same_projection(Run(store, store, self.settings, Layout()), space)
        return [] if same else ["the projection maps the rows elsewhere"]


def _name_of(projection: Any) -> str | None:
    if projection is None:
        return None
    # joblib's hash is stable between processes, but cannot pickle a lambda. Dask's can.
    try:
        hashed = joblib.hash(projection)
    except PicklingError:
        hashed = tokenize(projection)
    return f"{type(projection).__name__} {str(hashed)[:12]}"
