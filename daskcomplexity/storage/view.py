"""A finished store, read-only."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError, NotComputedError, Notice
from ..settings import ONE_CLASS_MEASURES, SETTING_NAMES, Settings, needs_one_class
from .files import Files, locate
from .store import Store, read_header
from .table import Rows, Table, load_table, read_rows
from .target import Target, load_target, read_labels, read_values


@dataclass(frozen=True)
class StoredRun:
    """What answers are drawn from. It is small to send to a task."""

    store: Store
    SOURCE: ClassVar[str] = "source"

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "StoredRun":
        url = locate(path)
        header, files = read_header(url), Files(url)
        if header is None:
            found = "is not a daskcomplexity store" if files.exists() else "does not exist"
            raise InputError(f"{url} {found}. Give the `output` of a run.")
        if "summary" not in header:
            raise InputError(
                f"The run in {url} is not finished. See what is left with `daskcomplexity status`, "
                "and run the same command again to resume it."
            )
        return cls(Store.visiting(url, header))

    def __getstate__(self) -> dict[str, Store]:
        return {"store": self.store}

    @property
    def url(self) -> str:
        return self.store.url

    @cached_property
    def header(self) -> dict[str, Any]:
        return self.store.header()

    @cached_property
    def summary(self) -> dict[str, Any]:
        return self.header["summary"]

    @cached_property
    def stored_settings(self) -> dict[str, Any]:
        """The settings as JSON, with a projection's name in its place, and those that an older store lacks."""
        return {name: getattr(Settings, name) for name in SETTING_NAMES} | self.header["settings"]

    @cached_property
    def settings(self) -> Settings:
        """A store holds no transformer, so `projection` is None."""
        asked = Settings(**{name: self.stored_settings[name] for name in SETTING_NAMES if name != "projection"})
        return asked.for_target(self.summary["reading"].get("task", ""))

    @property
    def space(self) -> str | None:
        """The kind of MRCA's space: pca, learned, projection or columns. None without MRCA."""
        if "space" in self.summary or "mrca" not in self.settings.measures:
            return self.summary.get("space")
        return (
            "projection" if self.stored_settings["projection"] else "pca" if self.settings.n_components else "columns"
        )

    @property
    def class_weight(self) -> str | None:
        """The weighting that MRCA used: "balanced", or None for the paper's."""
        return "balanced" if self.summary.get("class_weight", self.settings.class_weight) == "balanced" else None

    @property
    def scored(self) -> bool:
        """Whether `score` made it, so that its rows were measured against another run's."""
        return bool(self.header.get("scored"))

    @property
    def notices(self) -> list[Notice]:
        return list(map(Notice, self.summary["warning_codes"], self.summary["warnings"]))

    @property
    def source_files(self) -> list[str]:
        """The files that the run read, if the store knows them."""
        found = self.store.files.read_json(f"{self.SOURCE}/zarr.json")
        return found["attributes"].get("files", []) if found else []

    @property
    def table(self) -> Table:
        return load_table(self.store)

    @property
    def target(self) -> Target:
        return load_target(self.store)

    def labels(self, rows: slice = slice(None)) -> np.ndarray:
        return read_labels(self.store, rows)

    def values(self, rows: slice = slice(None)) -> np.ndarray:
        """Those of a quantity, NaN where missing. Its `labels` are bands."""
        return read_values(self.store, rows)

    def read(self, path: str, rows: slice = slice(None)) -> np.ndarray:
        return self.store.read(path, rows)

    def rows(self, chunk: int) -> Rows:
        return read_rows(self.store, chunk)

    def check_unchanged(self) -> None:
        """Raise RunError if another run has replaced this one."""
        self.store.header()

    def require_own_rows(self, action: str) -> None:
        if self.scored:
            raise InputError(f"This result holds rows that were scored against another run. Use that run to {action}.")

    def require(self, measure: str, what: str) -> None:
        if measure not in self.settings.measures:
            if self.target.kind == "none" and measure not in ("duplicates", "nearest"):
                raise NotComputedError(
                    f"This run has no {what}, because its table has no label. Analyse it again with --label (label=)."
                )
            if self.target.is_sets and measure in ONE_CLASS_MEASURES:
                raise NotComputedError(f"This run has no {what}. {needs_one_class([measure])}")
            wanted = (*self.settings.measures, measure)
            raise NotComputedError(
                f'This run has no {what}, because "{measure}" was not among its measures. Run it again with '
                f"measures={wanted!r} (--measures {' '.join(wanted)}), which adds it to the same output."
            )
