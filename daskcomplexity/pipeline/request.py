"""What a run was asked for, and whether the run that is in its output was asked for the same."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from pickle import PicklingError
from typing import Any

import joblib
from dask.base import tokenize

from ..engine.run import Run
from ..errors import InputError, Notice, RunError
from ..ingest.fingerprint import Fingerprint
from ..ingest.selection import Selection
from ..ingest.spooling import is_lazy
from ..measures.mrca.probe import SEARCH
from ..settings import SETTING_NAMES, Settings
from ..spaces.loading import load_space
from ..spaces.projection import is_same_projection
from ..spaces.space import LinearSpace
from ..storage import format_1
from ..storage.layout import Layout
from ..storage.lifecycle import digest
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.view import StoredRun, with_defaults


@dataclass(frozen=True)
class Request:
    """Everything that decides a run's numbers. `chosen` names the settings that the caller gave."""

    settings: Settings
    reading: dict[str, Any]
    fingerprint: Fingerprint
    chosen: Collection[str] = SETTING_NAMES
    reference: StoredRun | None = None
    """The run that the rows are scored against."""
    projection_name: str | None = None

    @classmethod
    def for_table(
        cls,
        settings: Settings,
        chosen: Collection[str],
        selection: Selection,
        fingerprint: Fingerprint,
        reference: StoredRun | None,
    ) -> "Request":
        name = reference.stored_settings["projection"] if reference else _name_of(settings.projection)
        return cls(settings, asdict(replace(selection.reading, format=None)), fingerprint, chosen, reference, name)

    def header(self) -> dict[str, Any]:
        settings = {name: getattr(self.settings, name) for name in SETTING_NAMES} | {"projection": self.projection_name}
        header = {"input": self._input(self.fingerprint.content), "reading": self.reading, "settings": settings}
        return json.loads(json.dumps(header | ({"scored": True} if self.reference else {})))

    def _input(self, content: str | None) -> str | None:
        return digest([content, self.reference.store.run]) if self.reference else content

    def require_same(self, store: Store, found: dict[str, Any]) -> None:
        asked, stored = self.header(), with_defaults(found["settings"])
        if found["format"] == 1:
            # The same command must still find its result, though the defaults have grown.
            asked["input"] = self._input(self.fingerprint.format_1 or self.fingerprint.content)
            if asked["settings"]["space"] == "auto":
                asked["settings"]["space"] = format_1.SETTINGS["space"]
            if "measures" not in self.chosen:
                asked["settings"]["measures"] = format_1.DEFAULT_MEASURES
        differences = [] if found["input"] == asked["input"] else ["the input has changed"]
        for part, before in (("reading", found["reading"]), ("settings", stored)):
            for name, value in asked[part].items():
                if before.get(name) != value:
                    differences.append(f"{name} was {before.get(name)!r} and is now {value!r}")
        if differences := differences or self._hidden_differences(store, found):
            raise InputError(
                f"{store.url} holds a run that differs: {'; '.join(differences)}. "
                "Choose another output, or replace it with --overwrite (overwrite=True)."
            )

    def _hidden_differences(self, store: Store, found: dict[str, Any]) -> list[str]:
        """What the header cannot show: what a function does, and in format 1 the columns' types."""
        if self.reference:
            return []
        if found["format"] == 1 and "summary" in found and (nominal := self.fingerprint.nominal) is not None:
            declared = self.reading["nominal"]
            for column in load_table(store).features:
                was, now = column["kind"] == "nominal", column["name"] in nominal
                if was != now and not (was and declared):
                    return [f'the column "{column["name"]}" has changed its type']
        if self.settings.projection is None:
            return []
        try:
            space = load_space(store, SEARCH.name)
        except RunError:  # It has not been fitted yet, or MRCA is not among the measures.
            return []
        assert isinstance(space, LinearSpace)
        same = is_same_projection(Run(store, store, self.settings, Layout()), space)
        return [] if same else ["the projection maps the rows elsewhere"]


def misreading_notices(selection: Selection) -> list[Notice]:
    """For a finished store of format 1, whose release misread some kinds of input."""
    kind = selection.source.misread_before or (selection.labels and selection.labels.misread_before)
    if is_lazy(selection.source) and is_lazy(selection.labels):
        kind = "Dask X and y, which it computed apart"
    text = (
        f"This result was computed by release 0.1.0, which could misread this kind of input ({kind}). "
        "Run again with --overwrite (overwrite=True)."
    )
    return [Notice("misread_before", text)] if kind else []


def _name_of(projection: Any) -> str | None:
    if projection is None:
        return None
    # joblib's hash is stable between processes, but cannot pickle a lambda. Dask's can.
    try:
        hashed = joblib.hash(projection)
    except PicklingError:
        hashed = tokenize(projection)
    return f"{type(projection).__name__} {str(hashed)[:12]}"
