"""A finished store is only read, so an answer that moves rows between tasks does that in a temporary one."""

import uuid
from dataclasses import asdict

from ..storage.store import FORMAT, Store, write_header
from ..storage.temporary import TemporaryFolder
from ..storage.view import StoredRun


def scratch_store(folder: TemporaryFolder, stored: StoredRun) -> Store:
    """An empty store that knows the chunks of the run's table. It lasts as long as `folder`."""
    header = {"format": FORMAT, "run": uuid.uuid4().hex}
    write_header(folder.store_url, header)
    scratch = Store.visiting(folder.store_url, header)
    scratch.write_attributes("table", asdict(stored.table))
    return scratch
