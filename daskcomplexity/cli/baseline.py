"""A job's baseline: the choices that it fixes, and what has changed since."""

from dataclasses import replace
from typing import Any

from ..answers.comparison import compare
from ..engine.executor import Executor
from ..engine.progress import log
from ..errors import Notice
from ..ingest.label_numbers import MOST_RATINGS
from ..measures.drift import find_drift
from ..measures.drift.census import Census, take_census
from ..settings import split_options
from ..spaces.choice import is_automatic
from ..storage.files import locate
from ..storage.store import read_header
from ..storage.view import StoredRun
from .jobfile import JobOptions

Summary = dict[str, Any]


class Baseline:
    """The finished run that a job's table is compared with."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self._census: Census | None = None
        stored.header  # noqa: B018  It is read now, since the job may replace this very store.

    @classmethod
    def of(cls, job: JobOptions) -> "Baseline | None":
        """None without one, and for the first run of a schedule, whose output is to be the baseline."""
        if job.baseline is None:
            return None
        if job.output and locate(job.output) == locate(job.baseline) and _finished_in(job.output) is None:
            log.info("this run makes the baseline, so there is nothing to compare it with")
            return None
        return cls(StoredRun.open(job.baseline))

    def census(self, executor: Executor, seed: int) -> Census:
        self._census = self._census or take_census(executor, self.stored.store, seed)
        return self._census

    def choices(self, job: JobOptions) -> dict[str, Any]:
        """What the baseline used, for the settings that would otherwise be chosen anew from the job's table."""
        settings, choices = split_options(job.analysis)[0], dict[str, Any]()
        if self.stored.space in ("pca", "learned") and is_automatic(settings):
            choices["space"] = self.stored.space
        if self.stored.space is not None:
            choices["class_weight"] = self.stored.class_weight
        if self.stored.settings.scaling == "plain" and "scaling" not in job.analysis:
            choices["scaling"] = "plain"
        return choices

    def compared(self, executor: Executor, stored: StoredRun, summary: Summary) -> Summary:
        """The summary with `comparison` and `drift`. Scored rows keep their own `drift`, beside `baseline_drift`."""
        summary = {**summary, "comparison": compare([self.stored, stored])}
        key, prefix = ("baseline_drift", "Against the baseline: ") if "drift" in summary else ("drift", "")
        seed = stored.settings.random_state
        drift = find_drift(self.census(executor, seed), take_census(executor, stored.store, seed), seed)
        found = drift.as_summary()
        if "drift" in summary and all(found[part] == summary["drift"][part] for part in ("columns", "classes")):
            return summary  # The baseline has nothing to add, as when it is the stored run.
        fresh = [
            notice._replace(text=prefix + notice.text)
            for notice in drift.notices()
            if notice.text not in summary["warnings"]
        ]
        return with_notices({**summary, key: found}, stored, fresh)


def with_fixed_choices(job: JobOptions, baseline: Baseline | None) -> JobOptions:
    """Figures can be held to a baseline or a limit only under the same choices, so `auto` gives way to theirs."""
    choices: dict[str, Any] = {}
    if baseline:
        choices = baseline.choices(job)
    elif job.limits_hardness:
        choices["class_weight"] = None
    settings = split_options(job.analysis)[0]
    choices = {name: value for name, value in choices.items() if getattr(settings, name) == "auto"}
    # A finished run that came to the same choice by itself is still this job's.
    if choices and not job.overwrite and (done := _finished_in(job.output)):
        scaling = "auto" if done.summary["reading"].get("robust_scales") else "plain"
        used = {"space": done.space, "class_weight": done.class_weight, "scaling": scaling}
        for name, value in list(choices.items()):
            is_moot = name != "scaling" and done.space is None
            if getattr(done.settings, name) == "auto" and (is_moot or used[name] == value):
                del choices[name]
    return replace(job, analysis=job.analysis | choices | (_fixed_task(job, baseline.stored) if baseline else {}))


def _fixed_task(job: JobOptions, baseline: StoredRun) -> dict[str, str]:
    """One week's rows may be too few to show what many numbers are, so they are read as the baseline's were."""
    target, done = baseline.target, None if job.overwrite else _finished_in(job.output)
    are_codes = len(target.classes) > MOST_RATINGS and all(type(label) is int for label in target.classes)
    is_settled = done is not None and done.target.kind == target.kind and done.header["reading"].get("task") == "auto"
    if job.analysis.get("task", "auto") != "auto" or is_settled or not (target.is_quantity or are_codes):
        return {}
    return {"task": target.kind}


def with_notices(summary: Summary, stored: StoredRun, notices: list[Notice]) -> Summary:
    return summary | {
        "warnings": [*summary["warnings"], *(notice.text for notice in notices)],
        "warning_codes": [*summary["warning_codes"], *(notice.code for notice in notices)],
    }


def _finished_in(output: str | None) -> StoredRun | None:
    return StoredRun.open(output) if output and "summary" in (read_header(locate(output)) or {}) else None
