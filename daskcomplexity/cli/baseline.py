"""A job's baseline: the kind of space that it fixes, and what has changed since."""

from dataclasses import replace
from typing import Any

from ..answers.comparison import compare
from ..engine.executor import Executor
from ..engine.progress import log
from ..errors import Notice
from ..measures.drift import find_drift
from ..measures.drift.census import Census, take_census
from ..settings import Settings, split_options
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

    def fixing_space(self, job: JobOptions) -> JobOptions:
        """Figures from two kinds of space cannot be compared, so `auto` gives way to the baseline's kind."""
        settings, kind = split_options(job.analysis)[0], self.stored.space
        keeps_its_own = (settings.n_components, settings.standardize) != (Settings.n_components, Settings.standardize)
        if settings.space != "auto" or kind not in ("pca", "learned") or keeps_its_own:
            return job
        done = None if job.overwrite else _finished_in(job.output)
        if done and done.settings.space == "auto" and done.space in (kind, None):
            return job  # It was run without a baseline, and came to the same kind by itself.
        return replace(job, analysis={**job.analysis, "space": kind})

    def compared(self, executor: Executor, stored: StoredRun, summary: Summary) -> Summary:
        """The summary with `comparison` and `drift`. Scored rows keep their own `drift`, beside `baseline_drift`."""
        summary = {**summary, "comparison": compare([self.stored, stored])}
        key, prefix = ("baseline_drift", "Against the baseline: ") if "drift" in summary else ("drift", "")
        seed = stored.settings.random_state
        drift = find_drift(self.census(executor, seed), take_census(executor, stored.store, seed), seed)
        found = drift.as_summary()
        if "drift" in summary and all(found[part] == summary["drift"][part] for part in ("columns", "classes")):
            return summary  # The baseline has nothing to add, as when it is the stored run.
        fresh = [own._replace(text=prefix + own.text) for own in drift.notices() if own.text not in summary["warnings"]]
        return with_notices({**summary, key: found}, stored, fresh)


def with_notices(summary: Summary, stored: StoredRun, notices: list[Notice]) -> Summary:
    codes = summary.get("warning_codes", [own.code for own in stored.notices])  # Format 1 has none.
    return summary | {
        "warnings": [*summary["warnings"], *(own.text for own in notices)],
        "warning_codes": [*codes, *(own.code for own in notices)],
    }


def _finished_in(output: str | None) -> StoredRun | None:
    return StoredRun.open(output) if output and "summary" in (read_header(locate(output)) or {}) else None
