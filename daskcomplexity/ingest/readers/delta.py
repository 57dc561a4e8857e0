"""Delta tables. `deltalake` says which Parquet files are live, and the Parquet reader reads them."""

from urllib.parse import unquote

import pyarrow as pa

from ...errors import InputError
from ...settings import Reading
from . import parquet
from .access import File, server_faults
from .listing import natural_order
from .source import Source


def read(files: list[File], reading: Reading) -> Source:
    url = files[0].url
    try:
        from deltalake import DeltaTable, exceptions
    except ImportError:
        raise InputError(f"{url} is a Delta table. To read it, install daskcomplexity[delta].") from None
    with server_faults(url):
        try:
            table = DeltaTable(url)
            # This refuses what changes the meaning of the files: deletion vectors, and renamed columns.
            names = table.to_pyarrow_dataset().schema.names
            live = pa.table(table.get_add_actions(flatten=True)).to_pylist()
        except exceptions.DeltaError as error:
            if "://" in url and not isinstance(error, exceptions.DeltaProtocolError | exceptions.TableNotFoundError):
                raise
            raise InputError(
                f"The Delta table {url} cannot be read ({str(error).split('. ')[0]}). Export its rows as plain Parquet."
            ) from None
    if not live:
        raise InputError(f"{url} has no rows. Give a table with a label and at least one feature.")
    keys = table.metadata().partition_columns
    files = [
        File(
            action["path"] if "://" in action["path"] else f"{url}/{unquote(action['path'])}",
            action["size_bytes"],
            tuple((key, action[f"partition.{key}"]) for key in keys),
        )
        for action in live
    ]
    files.sort(key=lambda file: natural_order(file.url))
    source = parquet.read(files, reading, [name for name in names if name not in keys])
    counts = [action.get("num_records") for action in live]
    source.names, source.rows = names, None if None in counts else sum(counts)
    return source
