"""What a run was asked for, and whether the run that is in its output was asked for the same."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pickle import PicklingError
from typing import Any

import joblib
from dask.base import tokenize

from ..engine.run import Run
from ..errors import RunError
from ..ingest.encoders import Encoder, is_same_encoder
from ..ingest.fingerprint import Fingerprint
from ..ingest.selection import Selection
from ..measures.mrca.probe import SEARCH
from ..settings import SETTING_NAMES, Settings
from ..spaces.loading import load_space
from ..spaces.projection import is_same_projection
from ..spaces.space import LinearSpace
from ..storage.keys import digest
from ..storage.layout import Layout
from ..storage.lifecycle import Header, new_header
from ..storage.store import FORMAT, Store
from ..storage.view import StoredRun
from .reuse import members_of, product_keys, products_made, settings_behind


@dataclass(frozen=True)
class Request:
    """Everything that decides a run's numbers."""

    settings: Settings
    reading: dict[str, Any]
    fingerprint: Fingerprint
    reference: StoredRun | None = None
    """The run that the rows are scored against."""
    projection_name: str | None = None
    inherited: Header = field(default_factory=dict)
    """The parts of the header that a copy of a run takes from the original."""
    encoder: Encoder | None = None

    @classmethod
    def for_table(
        cls,
        settings: Settings,
        selection: Selection,
        fingerprint: Fingerprint,
        reference: StoredRun | None,
    ) -> "Request":
        name = reference.stored_settings["projection"] if reference else projection_name(settings.projection)
        reading = asdict(replace(selection.reading, format=None))
        return cls(settings, reading, fingerprint, reference, name, encoder=selection.encoder)

    def header(self) -> Header:
        """The root attribute of a store for it."""
        values = {name: getattr(self.settings, name) for name in SETTING_NAMES} | {"projection": self.projection_name}
        content = self.fingerprint.content
        source: Header = {"input": digest([content, self.reference.store.run]) if self.reference else content}
        source |= {"reading": self.reading}
        request = {
            "format": FORMAT,
            **source,
            "settings": values,
            "products": product_keys(self.settings, values, source),
        }
        request |= {"scored": True} if self.reference else {}
        members = members_of(products_made(self.settings, scored=self.reference is not None))
        return new_header(json.loads(json.dumps(request)), members) | self.inherited

    def differences(self, store: Store, found: Header, settings: Collection[str] = SETTING_NAMES) -> list[str]:
        """How the run in a store differs from this one, in its input, its reading and these settings."""
        asked = self.header()
        differences = [] if found["input"] == asked["input"] else ["the input has changed"]
        if "summary" in found and "measures" in settings:
            # The default measures and those that are left of them for this target make the same run.
            stored, kind = StoredRun(store).settings, found["summary"]["reading"].get("task", "")
            if not differences and self.settings.for_target(kind).measures == stored.measures:
                settings = [name for name in settings if name != "measures"]
        for part, names in (("reading", asked["reading"]), ("settings", settings)):
            for name in names:
                if (before := found[part].get(name)) != (now := asked[part][name]):
                    differences.append(f"{name} was {before!r} and is now {now!r}")
        return differences or self._hidden_differences(store)

    def only_adds_to(self, store: Store, found: Header) -> bool:
        """Whether it asks for more measures or brings new reviews, and changes nothing else of a finished run."""
        before = StoredRun(store).settings
        if self.reference or not set(before.measures) <= set(self.settings.measures):
            return False
        kept = settings_behind(replace(self.settings, measures=before.measures))
        if has_new_reviews := self.settings.reviews not in (None, before.reviews):
            kept.remove("reviews")
        adds = has_new_reviews or before.measures != self.settings.measures
        return adds and not self.differences(store, found, sorted(kept))

    def _hidden_differences(self, store: Store) -> list[str]:
        """What the header cannot show: what a function does."""
        if callable(self.encoder) and not is_same_encoder(self.encoder, store):
            return ["the encoder gives other vectors"]
        if self.reference or self.settings.projection is None:
            return []
        try:
            space = load_space(store, SEARCH.name)
        except RunError:  # It has not been fitted yet, or MRCA is not among the measures.
            return []
        assert isinstance(space, LinearSpace)
        same = is_same_projection(Run(store, store, self.settings, Layout()), space)
        return [] if same else ["the projection maps the rows elsewhere"]


def projection_name(projection: Any) -> str | None:
    if projection is None:
        return None
    # joblib's hash is stable between processes, but cannot pickle a lambda. Dask's can.
    try:
        hashed = joblib.hash(projection)
    except PicklingError:
        hashed = tokenize(projection)
    return f"{type(projection).__name__} {str(hashed)[:12]}"
