"""Replace one run by another, so that the output holds a whole run at every moment.

The new run is written as a store of its own inside the output. Once it has finished, one write of the output's header
commits it. Its objects are then copied to the top, where Zarr's readers look, and until that is done the header's
`moving` sends our own readers to the inner store. Every step can be repeated, and twins may take them together.
"""

from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

from .files import Files
from .store import REPLACEMENTS, Store, read_header, replacement_url, write_group, write_header
from .work import CHECK_FILE


def commit(output: str, replacement: Store) -> None:
    found = read_header(output)
    if found is not None and found["run"] == replacement.run:
        return
    # `moving` lists the members that earlier runs may have left.
    earlier = sorted({*found["members"], *found.get("moving", ())}) if found else []
    write_header(output, {**replacement.header(), "moving": earlier})


def make_room(store: Store) -> list[str]:
    """Remove whatever of the earlier runs no new object will replace. Returns the keys of the objects to copy."""
    top, inner = Files(store.url), Files(replacement_url(store.url, store.run))
    keys = [key for key in inner.keys_below("") if key != "zarr.json"]
    # A twin removes the inner store only after it has ended the move, so with this the listing is known to be whole.
    if "moving" not in (header := store.header()):
        return []
    members = {*header["moving"], *header["members"], "work"}
    present = [key for member in sorted(members) for key in top.keys_below(member) if CHECK_FILE not in key]
    for path in _stale(present, keys):
        top.remove(path)
    # Where deletes are denied, an empty group takes the place of what could not be removed.
    for member in members.intersection(top.names()).difference(key.partition("/")[0] for key in keys):
        write_group(store.url, member, {})
    return keys


def _stale(present: Sequence[str], wanted: Collection[str]) -> list[str]:
    """The outermost folders and objects that hold some of the present keys, and none of the wanted ones."""

    def with_folders(key: str) -> list[str]:
        return list(accumulate(key.split("/"), lambda folder, name: f"{folder}/{name}"))

    needed = {path for key in wanted for path in with_folders(key)}
    return sorted({next((path for path in with_folders(key) if path not in needed), "") for key in present} - {""})


def move_objects(store: Store, keys: Sequence[str]) -> None:
    top, inner = Files(store.url), Files(replacement_url(store.url, store.run))
    for key in keys:
        try:
            content = inner.read(key)
        except FileNotFoundError:
            continue  # A twin has ended the move, or has tidied this working file away.
        if "moving" not in store.header():
            return
        top.write(key, content)


def end_move(store: Store) -> None:
    """Make the top of the output the whole run, and remove the inner stores. Any run that still writes one stops."""
    header, files = store.header(), Files(store.url)
    if header.pop("moving", None) is not None:
        write_header(store.url, header)
    for run in files.names(REPLACEMENTS):
        # Without its header a run cannot commit. It may have just done so, and then its objects must stay.
        files.remove(f"{REPLACEMENTS}/{run}/zarr.json")
        if "moving" in (read_header(store.url) or {}):
            return
        files.remove(f"{REPLACEMENTS}/{run}")
    files.remove_if_empty(REPLACEMENTS)


def replacements_in(url: str) -> list[tuple[str, dict[str, Any]]]:
    """The inner stores that have not been committed, each with its header."""
    urls = [replacement_url(url, run) for run in Files(url).names(REPLACEMENTS)]
    current = (read_header(url) or {}).get("run")
    return [(inner, found) for inner in urls if (found := read_header(inner)) and found.get("replaces") == current]
