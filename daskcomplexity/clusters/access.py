"""Hold a cluster to what a run needs of it, before any work is sent."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..engine.executor import Executor
from ..engine.requirements import Access, Requirements, cure_for, to_share
from ..storage.files import Files
from ..storage.work import CHECK_FILE

_TEMPORARY = "the temporary store. Give an `output` that all workers share, or client=False."


@contextmanager
def sharing(
    executor: Executor,
    folder: str,
    shown_as: str | None,
    inputs: Sequence[Access],
    task_bytes: int = 0,
    or_threads: bool = False,
) -> Iterator[None]:
    """Give tasks only to workers that can read the inputs and write in a folder of `shown_as`, None if temporary.

    Where no worker can, the run is refused, or with `or_threads` it is done on local threads.
    """
    if executor.client is None:
        yield
        return
    # Only a file of a new name shows that a worker's folder is the client's.
    key, name = f"{CHECK_FILE}{uuid.uuid4().hex}", cure_for(shown_as) if shown_as else _TEMPORARY
    Files(folder).write(key, b"")
    try:
        with executor.requiring(Requirements((*inputs, *to_share(folder, key, name)), task_bytes), or_threads):
            yield
    finally:
        Files(folder).remove(key)
