"""Describe each feature for the store, and say what was done to read it."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import Notice, counted, quoted
from ..storage.missing import MOST_WORDS
from . import dates, kinds, profiles, vectors
from .profiles import Profile
from .selection import Selection

INFINITIES = ("inf", "-inf")
"""The words under which a learner sees infinite numbers."""


class Feature(NamedTuple):
    column: dict[str, Any]
    """As `Table.features` lists it."""
    profile: Profile
    stored: dict[str, Any]
    """The column of the run that is scored against, or an empty dict."""
    warning: Notice | None

    @property
    def has_words(self) -> bool:
        return self.column["kind"] in ("number", "date") and bool(self.profile.count(*kinds.WORDS))


def describe_feature(selection: Selection, name: str, profile: Profile, stored: dict[str, Any]) -> Feature:
    source = selection.source
    declared = "nominal" if name in selection.nominal else "number" if name in source.numeric else None
    seen, order = dates.settle(profile.seen, stored.get("order"))
    profile = replace(profile, seen=seen)
    kind, warning = kinds.feature_kind(name, profile, source.untyped, stored.get("kind", declared), selection.reading)
    column: dict[str, Any] = {"name": stored.get("name", name), "kind": kind}
    if kind == "date" and order:
        column["order"] = order
    if kind == "vector":
        column["width"] = vectors.width_of(name, seen, stored.get("width"))
    elif kind != "nominal" and profiles.DROPS_DIGITS in profile.traits:
        column["precision"] = "exact"
    elif kind == "number" and profiles.FLOAT32 in profile.traits:
        column["precision"] = "float32"
    return Feature(column, profile, stored, warning)


def add_words(feature: Feature, rows: Counter[str]) -> None:
    """List the words that stand for missing numbers in a column, given each one's rows. Stored ones come first."""
    column, profile, stored = feature.column, feature.profile, feature.stored.get("words", [])
    unknown = sum(count for word, count in rows.items() if word not in stored)
    # A few new rows cannot be held to the share that makes a column numeric.
    cells = profile.count(*profile.seen)
    if unknown > (max(1, cells / 2) if feature.stored else cells / 20):
        misfits = {sort: profile.seen[sort] for sort in kinds.WORDS if sort in profile.seen}
        raise kinds.must_hold_numbers(column["name"], misfits)
    infinities = INFINITIES if column["kind"] == "number" and "infinite" in profile.seen else ()
    commonest = sorted(rows, key=lambda word: (-rows[word], word))
    if words := list(dict.fromkeys([*stored, *infinities, *commonest]))[:MOST_WORDS]:
        column["words"] = words


def feature_notes(feature: Feature, words: Counter[str], untyped: bool) -> list[str]:
    name, kind, profile = feature.column["name"], feature.column["kind"], feature.profile
    notes = []
    if not untyped and profiles.MIXED not in profile.traits and kind in ("number", "date") and profile.count(kind):
        notes.append(f'Column "{name}" holds {kind}s as text, which are read as {kind}s.')
    if feature.has_words or (kind == "vector" and "word" in profile.seen):
        shown = sorted(words, key=lambda word: (-words[word], word)) or [profile.seen["word"].value]
        cells = counted(profile.count(*kinds.WORDS), "cell")
        notes.append(f'In "{name}", words are read as missing {kind}s: {quoted(shown, 4)}, in {cells}.')
    if infinite := profile.count("infinite"):
        where = counted(infinite, "vector" if kind == "vector" else "cell")
        notes.append(f'In "{name}", infinite numbers are read as missing, in {where}.')
    return notes
