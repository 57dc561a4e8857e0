"""Which columns hold text, and their description for the store."""

from functools import partial
from typing import Any

from ...engine.executor import Executor
from ...errors import InputError, quoted
from ...storage.store import Store
from .. import profiles, reduction
from ..encoders import probe_encoder
from ..features import Feature
from ..pieces import Pieces
from ..selection import Selection
from ..sketches import WORDS_OF_FREE_TEXT, Sketch, sketch_columns
from . import ngrams
from .cells import first_texts

_WORDS_OF_SENTENCES = 6
_FEWEST_DISTINCT, _FEWEST_REPEATED, _MOST_CATEGORIES = 20, 50, 10_000
# Dates in words, part numbers and printed lists have spaces too, but few letters.
_LEAST_LETTERS, _LEAST_LETTERS_OF_NAMES = 0.4, 0.7


def describe_texts(
    executor: Executor, store: Store, step: str, selection: Selection, pieces: Pieces, features: dict[str, Feature]
) -> dict[str, Feature]:
    """Those of the features that hold text, described anew. They have been taken for nominal so far."""
    named = [key for key, name in zip(features, selection.features) if name in selection.text]
    alone = _only_informative(features)
    candidates = [
        key
        for (key, feature), name in zip(features.items(), selection.features)
        if name in selection.may_be_text
        and feature.column["kind"] == "nominal"
        and (profiles.PHRASES in feature.profile.traits or key == alone)
    ]
    keys = [key for key in features if key in named or key in candidates]
    sketches = sketch_columns(executor, store, step, pieces, keys, keys, selection.reading) if keys else {}
    keys = [key for key in keys if key in named or is_text(sketches[key], _present(features[key]), key == alone)]
    width = None
    if selection.encoder is not None:
        if not keys:
            raise InputError(
                f"An encoder was given, but none of {quoted(selection.features)} is read as text. Name the column "
                "to encode with --text (text=)."
            )
        texts = partial(first_texts, store, pieces.names, keys[0], selection.reading)
        width = probe_encoder(executor, store, selection.encoder, selection.reference, texts)
    return {
        key: features[key]._replace(
            column=_described(selection, key, features[key], sketches[key], width), warning=None
        )
        for key in keys
    }


def is_text(sketch: Sketch, rows: int, is_alone: bool) -> bool:
    """Text has several words, and too many distinct values for categories. `rows` counts the cells that are filled.

    Distinct values of a word or two are keys beside other features. Alone, they are all that there is to go by.
    """
    present = sketch.words > 0
    if not present.any():
        return False
    distinct = sketch.distinct * present.mean()
    words, letters = sketch.words[present].mean(), sketch.letter_share[present].mean()
    are_sentences = words >= _WORDS_OF_SENTENCES
    is_mostly_distinct = distinct > rows / 2 and distinct >= (3 if are_sentences else _FEWEST_DISTINCT)
    if words < WORDS_OF_FREE_TEXT:
        return bool(is_alone and is_mostly_distinct and letters >= _LEAST_LETTERS_OF_NAMES)
    # Texts repeat where several people labelled each, or where most messages are stock phrases.
    are_too_many = distinct >= _FEWEST_REPEATED and (are_sentences or distinct > min(rows / 10, _MOST_CATEGORIES))
    return bool(letters >= _LEAST_LETTERS and (is_mostly_distinct or are_too_many))


def how_text_is_read(column: dict[str, Any]) -> str:
    if encoder := column["text"]["encoder"]:
        return f'Column "{column["name"]}" is read as text, by the encoder {encoder}, into {column["width"]:,} numbers.'
    return (
        f'Column "{column["name"]}" is read as text, by its words, word pairs and runs of letters. Distances use the '
        f"cosine on a reduction to {column['width']} coordinates."
    )


def _only_informative(features: dict[str, Feature]) -> str | None:
    """The one feature that neither is constant nor counts the rows, if there is just one."""
    varying = [
        key
        for key, (_, profile, *_) in features.items()
        if profile.constant is None and not (profile.integers and profile.integers.counts_rows)
    ]
    return varying[0] if len(varying) == 1 else None


def _present(feature: Feature) -> int:
    return feature.profile.rows - feature.profile.gaps


def _described(selection: Selection, key: str, feature: Feature, sketch: Sketch, width: int | None) -> dict[str, Any]:
    """`width` is the encoder's. The sizes are estimates, which decide how many rows go into a chunk and a sample."""
    share = _present(feature) / max((sketch.words > 0).sum(), 1)
    encoder = feature.stored["text"]["encoder"] if feature.stored else selection.reading.encoder
    text = {"array": f"table/text_{key[1:]}", "encoder": encoder, "characters": int(share * sketch.characters.sum())}
    column = {"name": feature.column["name"], "kind": "vector", "text": text}
    if width is not None:
        return column | {"width": width}
    nonzeros = int(share * ngrams.expected_nonzeros(sketch.words, sketch.characters).sum())
    sparse = {"array": f"table/sparse_{key[1:]}", "columns": ngrams.COLUMNS, "nonzeros": nonzeros}
    return column | {"width": feature.stored.get("width", reduction.WIDTH), "sparse": sparse}
