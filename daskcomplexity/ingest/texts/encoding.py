"""Run an encoder over the stored texts, in batches that do not depend on the chunks or on the cluster.

An encoder's last bits may depend on the other texts in its batch. Copies are kept in one fold by their vectors' bits,
so the vectors are then shuffled by their texts' digests, and every copy takes the vector of the first.
"""

from hashlib import blake2b
from typing import Any

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.texts import canonical, read_texts
from ..encoders import Encoder, encode, require_unchanged_model

_BATCH_ROWS = 1024
_ENCODE, _AGREE, _GATHER = (f"ingest.texts.{name}" for name in ("encode", "agree", "gather"))


def encode_texts(executor: Executor, run: Run, encoder: Encoder) -> None:
    store, table = run.store, load_table(run.store)
    batches = range(-(-table.rows // _BATCH_ROWS))
    for column in table.texts:
        fields = [("to", "i8"), ("digest", "u8", 2), ("batch", "i8"), ("text", "i8"), ("vector", "f4", column["width"])]
        route = Route(np.dtype(fields), len(batches), run.layout.fan_out, 4 * _BATCH_ROWS)
        encoding, agreeing, gathering = (_step(step, column) for step in (_ENCODE, _AGREE, _GATHER))
        sent = executor.step(store, encoding, _encode, [(route, column, encoder, batch) for batch in batches])
        by_digest = deliver(executor, store, route, encoding, sent)
        sent = executor.step(store, agreeing, _agree, [(route, parcel) for parcel in by_digest])
        by_batch = deliver(executor, store, route, agreeing, sent)
        executor.step(store, gathering, _gather, [(route, column, *pair) for pair in enumerate(by_batch)])
        executor.discard(store, by_digest[0].step, by_batch[0].step)


def read_encoded(store: Store, column: dict[str, Any], span: slice) -> np.ndarray:
    """(rows, width) float32, NaN where the text is missing."""
    batches = range(span.start // _BATCH_ROWS, -(-span.stop // _BATCH_ROWS))
    parts = [store.work.read_arrays(f"{_step(_GATHER, column)}/{batch}")["vectors"] for batch in batches]
    return np.concatenate(parts)[span.start % _BATCH_ROWS :][: span.stop - span.start]


def _step(name: str, column: dict[str, Any]) -> str:
    return f"{name}.{column['text']['array'].rpartition('_')[2]}"


def _distinct(store: Store, column: dict[str, Any], batch: int) -> tuple[list[str], np.ndarray]:
    """A batch's distinct texts, and each row's place among them, which is −1 for a missing text."""
    span = slice(batch * _BATCH_ROWS, (batch + 1) * _BATCH_ROWS)
    places = {"": -1}
    codes = [places.setdefault(canonical(text), len(places) - 1) for text in read_texts(store, column, span)]
    return list(places)[1:], np.array(codes)


def _encode(task: Task, route: Route, column: dict[str, Any], encoder: Encoder, batch: int) -> Sent:
    require_unchanged_model(encoder, task.store)
    texts = _distinct(task.store, column, batch)[0]
    records = np.zeros(len(texts), route.dtype)
    if texts:
        records["vector"] = encode(encoder, texts, column["width"])
    digests = b"".join(blake2b(text.encode(), digest_size=16).digest() for text in texts)
    records["digest"] = np.frombuffer(digests, np.uint64).reshape(-1, 2)
    records["to"] = records["digest"][:, 0] % np.uint64(route.destinations)
    records["batch"], records["text"] = batch, np.arange(len(texts))
    return send(task, route, records)


def _agree(task: Task, route: Route, parcel: Parcel) -> Sent:
    records = receive(task.store, route, parcel)
    records = records[np.argsort(records["batch"], kind="stable")]
    _, first, inverse = np.unique(records["digest"], axis=0, return_index=True, return_inverse=True)
    records["vector"], records["to"] = records["vector"][first[inverse.ravel()]], records["batch"]
    return send(task, route, records)


def _gather(task: Task, route: Route, column: dict[str, Any], batch: int, parcel: Parcel) -> None:
    records = receive(task.store, route, parcel)
    vectors = np.full((len(records) + 1, column["width"]), np.nan, np.float32)
    vectors[records["text"]] = records["vector"]
    task.store.work.write_arrays(task.name, {"vectors": vectors[_distinct(task.store, column, batch)[1]]})
