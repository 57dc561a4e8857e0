"""What a comparison needs of a run, which a store and a summary file both hold."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import InputError
from ..storage.faults import faults_explained
from ..storage.files import Files, locate
from ..storage.view import StoredRun


class ComparedRun(NamedTuple):
    name: str
    summary: dict[str, Any]
    settings: dict[str, Any] | None
    """None for a summary that does not list them."""
    space: str | None
    class_weight: str | None

    @classmethod
    def of(cls, run: Any) -> "ComparedRun":
        """From a stored run, a summary, or the path of either."""
        if isinstance(run, StoredRun):
            return cls(run.url, run.summary, run.stored_settings, run.space, run.class_weight)
        if isinstance(run, Mapping):
            return cls._of_summary(dict(run), "a summary")
        if not isinstance(run, str | os.PathLike):
            raise InputError(f"compare takes results, summaries and their paths, not {type(run).__name__}.")
        with faults_explained(url := locate(run)):
            if not Files(url).is_file():
                return cls.of(StoredRun.open(url))
            try:
                summary = json.loads(Files(url).read(""))
            except ValueError:
                summary = None
        return cls._of_summary(summary, url)

    @classmethod
    def _of_summary(cls, summary: Any, name: str) -> "ComparedRun":
        if not isinstance(summary, dict) or not {"reading", "labelled_rows", "sampling"} <= summary.keys():
            raise InputError(f"{name} is not a run's summary. Give a store, or a file that --summary or --json wrote.")
        record = summary.get("run", {})
        return cls(name, summary, record.get("settings"), summary.get("space"), summary.get("class_weight"))
