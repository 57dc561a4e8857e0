"""Describe each feature for the store, and say what was done to read it."""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

from ..errors import Notice, counted, quoted
from ..storage.missing import MOST_WORDS
from . import dates, kinds, profiles, sparse_vectors, vectors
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
    # Text is read as levels are, until `describe_texts` has seen a sample of it.
    declared = "nominal" if name in selection.text else stored.get("kind", declared)
    kind, warning = kinds.feature_kind(name, profile, source.untyped, declared, selection.reading)
    column: dict[str, Any] = {"name": stored.get("name", name), "kind": kind}
    if kind == "date" and order:
        column["order"] = order
    if kind == "vector" and _stays_sparse(selection, name, profile, stored):
        column |= _describe_sparse(selection, name, profile, stored)
    elif kind == "vector":
        column["width"] = vectors.width_of(name, seen, stored.get("width"))
    elif kind != "nominal" and profiles.DROPS_DIGITS in profile.traits:
        column["precision"] = "exact"
    elif kind == "number" and profiles.FLOAT32 in profile.traits:
        column["precision"] = "float32"
    return Feature(column, profile, stored, warning)


def _stays_sparse(selection: Selection, name: str, profile: Profile, stored: dict[str, Any]) -> bool:
    if stored:
        return "sparse" in stored
    if (block := selection.source.block) and name == block.name:
        return True
    if profiles.SPARSE not in profile.traits:
        return False
    return sparse_vectors.stays_sparse(profile.rows, vectors.longest(profile.seen), profile.nonzeros)


def _describe_sparse(selection: Selection, name: str, profile: Profile, stored: dict[str, Any]) -> dict[str, Any]:
    block, seen = selection.source.block, {sort: found for sort, found in profile.seen.items() if sort != "huge"}
    described = {"array": f"table/sparse_{selection.features.index(name)}", **stored.get("sparse", {})}
    is_block = block is not None and name == block.name
    # The reader has already fitted a block to the stored one. Where a format states no width, the batches differ.
    described["columns"] = vectors.longest(seen) if is_block else vectors.width_of(name, seen, described.get("columns"))
    described["nonzeros"] = profile.nonzeros
    described.pop("named", None)
    if block is not None and is_block:
        described |= {"named": True} if block.names else {"first": block.first, "without": list(block.without)}
    precision = {} if profiles.FLOAT64 in profile.traits else {"precision": "float32"}
    return {"width": stored.get("width", sparse_vectors.WIDTH), "sparse": described, **precision}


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
    if "sparse" in feature.column:
        return [_how_it_stays_sparse(feature.column, profile.count("not finite"))]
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


def _how_it_stays_sparse(column: dict[str, Any], rows_with_gaps: int) -> str:
    described = column["sparse"]
    gaps = (
        f" Missing and infinite values count as zeros, in {counted(rows_with_gaps, 'row')}." if rows_with_gaps else ""
    )
    return (
        f'"{column["name"]}" stays sparse: {counted(described["columns"], "column")}, with '
        f"{counted(described['nonzeros'], 'non-zero')}. Distances use the cosine on a reduction to {column['width']} "
        f"coordinates. Copies are found, and a linear model is fitted, on the non-zeros themselves.{gaps}"
    )
