"""The files that a path, a folder or a glob stands for, with the partition that each is in."""

import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from fsspec.utils import glob_translate

from ...errors import InputError, suggestion
from ...storage.files import filesystem
from .access import File, server_faults, web_file

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
# A run writes its working files before its metadata.
_IN_A_STORE = re.compile(r"(.*/)(?:zarr\.json$|\.zarray$|\.zgroup$|work/[0-9a-f]{24}/)")
_IN_A_LAKE = re.compile(r"(.*/|)(_delta_log/|\.hoodie/|metadata/[^/]*\.metadata\.json)")
_LAKES = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata": "Iceberg"}


class FileListing(NamedTuple):
    files: list[File]
    format: str | None = None
    """Set to zarr or delta if the folder holds that format. `files` is then the folder itself."""


def find(url: str, format: str | None) -> FileListing:
    if format == "zarr" or (url.startswith("http") and url.endswith(".zarr")):
        return FileListing([File(url, 0)], "zarr")
    fs, path = filesystem(url)
    with server_faults(url):
        with suppress(FileNotFoundError):
            if url.startswith(("http://", "https://")):
                return FileListing([web_file(url)])
            if (found := fs.info(path))["type"] != "directory":
                return FileListing([File(url, found["size"])])
        listing = FileListing([]) if url.startswith("http") else _in_folder(fs, path, url, format)
        if not listing.files:
            folder, name = posixpath.split(path)
            known = not url.startswith("http") and fs.isdir(folder)
            beside = [posixpath.basename(entry) for entry in fs.ls(folder, detail=False)] if known else []
            hint = suggestion(name, beside) if beside and name not in beside else "Check the path."
            raise InputError(f"There is no file at {url}. {hint}")
    return listing


def natural_order(name: str) -> list[str]:
    """The order in which part.2 comes before part.10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _in_folder(fs: Any, path: str, url: str, format: str | None) -> FileListing:
    # The folders that exist are taken as written, brackets and all. What is left is the pattern.
    root, pattern = path, list[str]()
    while root.strip("/") and not fs.isdir(root):
        root, last = posixpath.split(root)
        pattern.insert(0, last)
    if pattern and not re.search(r"[*?\[]", pattern[0]):
        return FileListing([])
    prefix = url.removesuffix("/".join(pattern)) if pattern else f"{url}/"
    if not pattern and any(fs.exists(f"{root}/{name}") for name in _ZARR_METADATA):
        return FileListing([File(url, 0)], "zarr")
    if not pattern and (format == "delta" or fs.isdir(f"{root}/_delta_log")):
        return FileListing([File(url, 0)], "delta")

    sizes = _sizes(fs, root, len(pattern) if pattern and "**" not in pattern else None)
    matcher = re.compile(glob_translate("/".join(pattern or ["**"])))
    matched = sorted((name for name in sizes if sizes[name] and matcher.match(name)), key=natural_order)
    stores = tuple({store[1] for name in sizes if (store := _IN_A_STORE.match(name))})
    names = [name for name in matched if not _hidden(name, pattern) and not name.startswith(stores)]
    _refuse_lakes(fs, root, sizes, names)
    return FileListing([File(prefix + name, sizes[name], _keys(name)) for name in names])


def _sizes(fs: Any, root: str, depth: int | None) -> dict[str, int]:
    """The size of each file, by its path below `root`."""
    if "file" not in fs.protocol:
        found = fs.find(root, maxdepth=depth, detail=True).items()
        return {path[len(root) + 1 :]: entry["size"] for path, entry in found if entry["type"] == "file"}
    return dict(_walk(root, "", depth or -1, {os.path.realpath(root)}))


def _walk(root: str, below: str, depth: int, seen: set[str]) -> Iterator[tuple[str, int]]:
    """Links are followed, but no folder is visited twice: `latest` may be another name for `day=9`."""
    here = os.path.realpath(f"{root}/{below}")
    for entry in sorted(os.scandir(here), key=lambda entry: (entry.is_symlink(), entry.name)):
        name = below + entry.name
        try:
            if not entry.is_dir():
                yield name, entry.stat().st_size
            elif depth != 1 and (real := os.path.realpath(entry)) not in seen and not Path(here).is_relative_to(real):
                if not _hidden(name, []):
                    seen.add(real)
                yield from _walk(root, f"{name}/", depth - 1, seen)
        except (FileNotFoundError, PermissionError):
            # A file that is not data may be unreadable, or may vanish during the listing.
            if not (_hidden(name, []) or _IN_A_STORE.match(f"{name}/") or entry.name == "lost+found"):
                raise


def _hidden(name: str, pattern: list[str]) -> bool:
    """Spark and others leave _SUCCESS, _temporary and .crc files beside the data. A glob can still ask for them."""
    *folders, file = name.split("/")
    asked = [part for part in pattern if part.startswith(("_", "."))]
    by_suffix = file.startswith("_") and pattern and not pattern[-1].endswith("*")
    return any(
        re.match(r"\.|_[^=]*$", part) and not any(fnmatchcase(part, glob) for glob in asked)
        for part in (folders if by_suffix else [*folders, file])
    )


def _keys(name: str) -> tuple[tuple[str, str | None], ...]:
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder[1:]]
    return tuple((unquote(key), None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)) for key, text in pairs)


def _refuse_lakes(fs: Any, root: str, listed: Collection[str], chosen: list[str]) -> None:
    """A table with a log keeps its removed rows in its folder, so its files alone give the wrong rows."""
    found = {(lake[1], lake[2].partition("/")[0]) for name in listed if (lake := _IN_A_LAKE.match(name))}
    lakes = [(f"{root}/{below}", mark) for below, mark in found if any(name.startswith(below) for name in chosen)]
    top = re.sub(r"(/[^/]+=[^/]*)+$", "", root)
    marks = [(folder, mark) for folder in {top, top.removesuffix("/data")} for mark in ("_delta_log", ".hoodie")]
    lakes += [(folder, mark) for folder, mark in marks if fs.isdir(f"{folder}/{mark}")]
    top = top.removesuffix("/data")
    with suppress(FileNotFoundError, NotADirectoryError):
        if any(name.endswith(".metadata.json") for name in fs.ls(f"{top}/metadata", detail=False)):
            lakes.append((top, "metadata"))
    for folder, mark in lakes:
        cure = "Give that folder itself." if mark == "_delta_log" else "Export its current rows as plain Parquet."
        raise InputError(
            f"{folder.rstrip('/')} is a table in {_LAKES[mark]} format, whose files hold removed rows too. {cure}"
        )
