"""A job's options: the job file, with the flags laid over it."""

import argparse
import tomllib
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from ..clusters.spec import ClusterSpec
from ..errors import InputError
from ..options import as_tuple, require_known
from ..settings import READING_NAMES, SETTING_NAMES

_CLUSTER_KEYS = tuple(key.name for key in fields(ClusterSpec))
_PLACES = ("kind", "scheduler", "scheduler_file")
_PATHS = ("input", "output", "report", "export", "summary", "baseline")
_LIMITS = ("max_hardness", "max_hardness_increase")
_SWITCHES = ("overwrite", "fail_on_drift")
_ANALYSIS_KEYS = tuple(name for name in SETTING_NAMES + READING_NAMES if name != "projection")


@dataclass(frozen=True)
class JobOptions:
    analysis: dict[str, Any]
    cluster: ClusterSpec
    json: bool = False
    overwrite: bool = False
    input: str | None = None
    output: str | None = None
    report: str | None = None
    export: str | None = None
    summary: str | None = None
    baseline: str | None = None
    max_hardness: float | None = None
    max_hardness_increase: float | None = None
    fail_on_drift: bool = False

    @property
    def limits_hardness(self) -> bool:
        return self.max_hardness is not None or self.max_hardness_increase is not None


def job_options(arguments: argparse.Namespace) -> JobOptions:
    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    written = _read(flags["config"]) if "config" in flags else {}
    cluster = written.pop("cluster", {})
    if any(place in flags for place in _PLACES):
        cluster = {key: value for key, value in cluster.items() if key not in _PLACES}
    cluster |= {key: flags[key] for key in _CLUSTER_KEYS if key in flags}
    merged = written | flags
    # A failure from here on is printed as the job file asks.
    arguments.json = merged.get("json", False)

    analysis = {name: merged[name] for name in _ANALYSIS_KEYS if name in merged}
    for name in ("n_components", "class_weight"):
        if analysis.get(name) == "none":  # TOML has no null.
            analysis[name] = None
    if "measures" in flags:
        analysis["measures"] = ",".join(flags["measures"]).split(",")
    for names, kinds, cure in (
        ((*_PATHS, "probabilities"), (str,), "a path in quotes"),
        (_LIMITS, (int, float), "a number"),
        (_SWITCHES, (bool,), "true or false"),
    ):
        for name in names:
            if name in merged and (type(merged[name]) not in kinds or merged[name] != merged[name]):
                raise InputError(f"{name} is {merged[name]!r}. Give {cure}.")
    if "max_hardness_increase" in merged and "baseline" not in merged:
        raise InputError("max_hardness_increase needs a result to compare with. Give it as --baseline.")
    if merged.get("fail_on_drift") and "baseline" not in merged and arguments.command != "score":
        raise InputError("fail_on_drift needs a result to compare with. Give it as --baseline, or use `score`.")
    date = str(merged.get("date", datetime.now(UTC).date()))
    if "probabilities" in analysis:
        analysis["probabilities"] = analysis["probabilities"].replace("{date}", date)
    if "reviews" in analysis:
        if not all(isinstance(path, str) for path in as_tuple(analysis["reviews"])):
            raise InputError(f"reviews is {analysis['reviews']!r}. Give a path in quotes, or a list of them.")
        analysis["reviews"] = [path.replace("{date}", date) for path in as_tuple(analysis["reviews"])]
    paths = {name: merged[name].replace("{date}", date) for name in _PATHS if name in merged}
    rest = {name: merged[name] for name in ("json", *_SWITCHES, *_LIMITS) if name in merged}
    return JobOptions(analysis, ClusterSpec(**cluster), **paths, **rest)


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            written = tomllib.loads(file.read())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the job file {path}: {error}. It must be TOML, such as n_radii = 12.") from None
    if misplaced := [key for key in written if key in _CLUSTER_KEYS]:
        raise InputError(f'"{misplaced[0]}" in {path} belongs in the [cluster] table. Move it there.')
    require_known(written, (*_ANALYSIS_KEYS, *_PATHS, *_LIMITS, *_SWITCHES, "date", "cluster"), f"key in {path} named")
    if not isinstance(written.get("cluster", {}), dict):
        raise InputError(f'cluster in {path} must be a table: [cluster], then kind = "slurm" on the next line.')
    require_known(written.get("cluster", {}), _CLUSTER_KEYS, f"[cluster] key in {path} named")
    return written
