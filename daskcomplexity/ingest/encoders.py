"""The option `encoder`: a callable from texts to vectors, or the name of a sentence model.

A store cannot hold a function. It keeps the encoder's name, and knows it again by its vectors for a few texts.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from distributed.protocol.pickle import dumps
from scipy import sparse

from .. import limits
from ..engine.executor import Executor
from ..engine.step import Task
from ..errors import InputError, counted
from ..storage.sparse import save_fitted
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.texts import ENCODER
from .sentence_models import load_sentence_model

Encoder = str | Callable[[list[str]], Any]
_CALLABLE = "callable "
# Hardware, batches and half precision move a vector by far less than this share of its length. Another model does not.
_SAME = 0.02
# Many tokenizers and clients break when two threads share them.
_ONE_AT_A_TIME = threading.Lock()


def encoder_name(encoder: Encoder | None) -> str | None:
    if encoder is None or isinstance(encoder, str):
        return encoder
    function = encoder.func if isinstance(encoder, partial) else encoder
    return _CALLABLE + getattr(function, "__qualname__", type(function).__qualname__).rpartition("<locals>.")[2]


def encoder_for_scoring(given: Encoder | None, reference: Store) -> Encoder | None:
    """A named model is loaded again by its name. A callable must be given again."""
    stored = next((column["text"]["encoder"] for column in load_table(reference).texts), None)
    if stored is None and given is not None:
        raise InputError(
            "An encoder was given, but the stored run used none, and new rows are read alike. Leave it out."
        )
    if given is None and stored is not None and stored.startswith(_CALLABLE):
        raise InputError(
            f"The stored run encoded its texts with the {stored}, which a store does not keep. Pass it again, in "
            "Python, as encoder=."
        )
    return stored if given is None else given


def encode(encoder: Encoder, texts: list[str], width: int | None = None) -> np.ndarray:
    """(texts, width) float32, all finite."""
    if isinstance(encoder, str):
        returned: Any = load_sentence_model(encoder).encode(texts)
    else:
        with _ONE_AT_A_TIME:
            returned = encoder(list(texts))
    name, cure = f"The encoder ({encoder_name(encoder)})", "It must return one vector of numbers for each text."
    if sparse.issparse(returned) and returned.shape[-1] > limits.COLUMNS:
        raise InputError(f"{name} returned a wide sparse matrix. Give that matrix as the data, or leave encoder out.")
    try:
        with np.errstate(over="ignore"):
            vectors = np.asarray(returned.toarray() if sparse.issparse(returned) else returned, np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} returned {type(returned).__name__}, which is no array ({error}). {cure}") from None
    if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
        raise InputError(f"{name} returned the shape {vectors.shape} for {counted(len(texts), 'text')}. {cure}")
    if width not in (None, vectors.shape[1]):
        raise InputError(
            f"{name} returned vectors of {vectors.shape[1]:,} numbers, and of {width:,} before. Fit it beforehand, so "
            "that a text's vector does not depend on the other texts."
        )
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise InputError(f"{name} returned NaN or infinity for {texts[finite.argmin()][:60]!r}. {cure}")
    return vectors


def probe_encoder(
    executor: Executor, store: Store, encoder: Encoder, reference: Store | None, texts: Callable[[], np.ndarray]
) -> int:
    """Try it on a worker, and keep what it gives. Returns the length of its vectors."""
    if executor.placement is not None:
        try:
            dumps(encoder)
        except TypeError:
            raise InputError(
                f"The encoder ({encoder_name(encoder)}) cannot be pickled, so it cannot reach the workers. Give a "
                "function that loads the model when it is first called, or run with client=False."
            ) from None
    return executor.step(store, "ingest.texts.probe", _probe, [(encoder, reference, texts)])[0]


def _probe(task: Task, encoder: Encoder, reference: Store | None, read_texts: Callable[[], np.ndarray]) -> int:
    if reference is None:
        texts = read_texts()
        vectors = encode(encoder, texts.tolist())
        if not _are_close(encode(encoder, texts[:1].tolist()), vectors[:1]):
            raise InputError(
                f"The encoder ({encoder_name(encoder)}) gave one text two different vectors. It is called on a batch "
                "at a time, so fit it beforehand, and switch off anything random in it, such as dropout."
            )
    elif is_same_encoder(encoder, reference):
        texts, vectors = reference.read(f"{ENCODER}/texts"), reference.read(f"{ENCODER}/vectors")
    else:
        stored = load_table(reference).texts[0]["text"]["encoder"]
        raise InputError(
            f"The encoder ({encoder_name(encoder)}) gives the stored texts other vectors than the stored run's did "
            f"({stored}). Pass that one as encoder=."
        )
    save_fitted(task.store, ENCODER, {"texts": texts, "vectors": vectors})
    return vectors.shape[1]


def is_same_encoder(encoder: Encoder, store: Store) -> bool:
    """Whether it gives the vectors that the store's encoder did. It does, if the store has tried none yet."""
    if not store.files.exists(f"{ENCODER}/vectors/zarr.json"):
        return True
    return _are_close(encode(encoder, store.read(f"{ENCODER}/texts").tolist()), store.read(f"{ENCODER}/vectors"))


def require_unchanged_model(encoder: Encoder, store: Store) -> None:
    """Each worker loads a named model for itself, perhaps from a folder of its own, or days later."""
    if isinstance(encoder, str) and not is_same_encoder(encoder, store):
        raise InputError(
            f'The model "{encoder}" differs between workers, or has changed since the run began. Give every worker '
            "the same one, and run again with --overwrite."
        )


def _are_close(vectors: np.ndarray, expected: np.ndarray) -> bool:
    if vectors.shape != expected.shape:
        return False
    return bool((np.linalg.norm(vectors - expected, axis=1) <= _SAME * np.linalg.norm(expected, axis=1)).all())
