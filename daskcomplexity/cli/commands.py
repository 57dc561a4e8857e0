"""One function for each command. A true return value means that a gate failed."""

import json
import traceback
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ..analysis import analyze_on
from ..answers.export import export_format, write_frames
from ..answers.holdouts import only_relatives_tell
from ..answers.report.advice import advice_from_summary
from ..answers.report.facts import Facts
from ..answers.rows import hardness_score, id_columns
from ..answers.sampling import shown_text
from ..answers.split import split_rows
from ..answers.split.plan import plan_split
from ..answers.targets import check_target, writing
from ..clusters.launch import cluster
from ..engine.choice import executor_for
from ..engine.executor import Executor
from ..engine.progress import log
from ..errors import InputError, RunError
from ..ingest.selection import select
from ..measures import needs_label
from ..measures.drift import doubt_about
from ..pipeline import scoring
from ..pipeline.plan import plan_run
from ..pipeline.rerunning import settings_over, stored_input
from ..pipeline.status import store_status
from ..result import Result, open_result, stored_run
from ..result import compare as compare_results
from ..settings import Settings, split_options
from ..storage.files import locate
from ..storage.view import StoredRun
from . import printing
from .baseline import Baseline, with_fixed_choices, with_notices
from .changes import change_lines, comparison_lines
from .failure import OutputsMissing
from .gates import check_gates, require_checkable, unpinned_space
from .jobfile import JobOptions, job_options
from .terminal import print_json, say

_HARDEST_SHOWN = 5


def analyze(arguments: Namespace) -> bool:
    job = job_options(arguments)
    return _analyze(job, _input(job))


def demo(arguments: Namespace) -> bool:
    from sklearn.datasets import load_breast_cancer

    data, job = load_breast_cancer(as_frame=True), job_options(arguments)
    log.info("Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, as scikit-learn ships it")
    frame = data.data.assign(diagnosis=data.target_names[data.target])
    return _analyze(replace(job, analysis={**job.analysis, "label": "diagnosis"}), frame)


def score(arguments: Namespace) -> bool:
    job, stored = job_options(arguments), StoredRun.open(arguments.store)
    options = {"output": job.output, "overwrite": job.overwrite, **job.analysis}

    def work(executor: Executor) -> Result:
        return Result(scoring.score(executor, stored, job.input, None, **options), executor)

    return _run(job, stored.settings, Baseline.of(job), work)


def plan(arguments: Namespace) -> None:
    job = job_options(arguments)
    settings, reading = split_options(job.analysis)
    if stored_input(_input(job)):
        raise InputError(f"{job.input} is a store, and plan needs the table itself. Give its source.")
    selection = select(job.input, None, reading, needs_label(settings.measures))
    _show(arguments, plan_run(selection, settings, job.cluster.threads), printing.plan_lines)


def status(arguments: Namespace) -> None:
    _show(arguments, store_status(arguments.store), printing.status_lines)


def report(arguments: Namespace) -> None:
    open_result(arguments.store).report(arguments.output, predictions=getattr(arguments, "predictions", None))
    log.info("wrote %s", arguments.output)


def export(arguments: Namespace) -> None:
    chosen = {name: value for name, value in vars(arguments).items() if name not in ("command", "store", "output")}
    if changes := open_result(arguments.store).export(arguments.output, **chosen):
        say(changes["sentence"])
    else:
        log.info("wrote %s", arguments.output)


def split(arguments: Namespace) -> None:
    stored = StoredRun.open(arguments.store)
    wanted = plan_split(stored, arguments.test_size, arguments.time, arguments.group, arguments.random_state)
    export_format(arguments.output)
    check_target(arguments.output, stored=stored)
    found = split_rows(executor_for(False), stored, wanted)
    write_frames(stored, arguments.output, found.frames(stored))
    _show(arguments, found.summary, lambda summary: [summary["sentence"]])
    for warning in found.summary["warnings"]:
        log.warning("%s", warning)
    log.info("wrote %s", arguments.output)


def lookalikes(arguments: Namespace) -> None:
    result = open_result(arguments.store)
    found, ids = result.lookalikes(arguments.rows, arguments.k), id_columns(stored_run(result).table)
    if getattr(arguments, "json", False):
        print_json(json.loads(found.to_json(orient="records", date_format="iso", double_precision=15)))
    else:
        say(*printing.lookalike_lines(found, ids, shown_text(stored_run(result))))


def compare(arguments: Namespace) -> None:
    comparison = compare_results(*arguments.stores)
    _show(arguments, comparison, comparison_lines)
    for warning in comparison["warnings"]:
        log.warning("%s", warning)


def _show(arguments: Namespace, value: Any, lines: Callable[[Any], list[str]]) -> None:
    if getattr(arguments, "json", False):
        print_json(value)
    else:
        say(*lines(value))


def _input(job: JobOptions) -> str:
    if job.input is None:
        raise InputError('No input was given. Name it after the command, or as input = "…" in the job file.')
    return job.input


def _analyze(job: JobOptions, data: Any) -> bool:
    baseline = Baseline.of(job)
    job = with_fixed_choices(job, baseline)

    def work(executor: Executor) -> Result:
        return analyze_on(executor, data, None, job.analysis, job.output, job.overwrite)

    stored = stored_input(data)
    settings = settings_over(stored, job.analysis) if stored else split_options(job.analysis)[0]
    return _run(job, settings, baseline, work)


def _run(job: JobOptions, settings: Settings, baseline: Baseline | None, work: Callable[[Executor], Result]) -> bool:
    # A fault in what comes after the run is found now, not hours later.
    require_checkable(job, settings.measures, baseline.stored if baseline else None)
    for path in filter(None, (job.report, job.export, job.summary)):
        check_target(path, [job.input])
    if job.export:
        export_format(job.export)

    faults: dict[str, Exception] = {}
    with cluster(job.cluster) as connect, warnings.catch_warnings():
        warnings.simplefilter("ignore", ResourceWarning)
        executor = Executor(connect, only_if_large=job.cluster.unasked)
        if baseline and job.output and locate(job.output) == baseline.stored.url:
            baseline.census(executor, settings.random_state)  # Before the run replaces it.
        result = work(executor)
        summary = _job_summary(job, executor, result, baseline)
        hardest = suspects = None
        if job.summary:
            with _output("the summary", faults):
                check_target(job.summary, stored=stored_run(result))
                with writing(job.summary) as file:
                    file.write(json.dumps(summary, indent=2).encode())
        if job.export:
            with _output("the export", faults):
                result.export(job.export)
        if job.report:
            with _output("the report", faults):
                from ..answers.report.page import write_report  # matplotlib is slow to import.

                write_report(executor, stored_run(result), job.report, None, summary=summary)
        if not job.json:
            with _output("the lists of rows", faults):
                hardest = result.hardest(_HARDEST_SHOWN) if hardness_score(stored_run(result)) else None
                suspects = result.suspects(_HARDEST_SHOWN) if "model" in result.summary else None
    if not job.json:
        say(*printing.leading_lines(summary, advice_from_summary(Facts(executor, stored_run(result), summary))))
    _print_result(job, result, summary, hardest, suspects)
    if job.json and not faults:
        print_json(summary)
    failed = [gate["sentence"] for gate in summary.get("gates", []) if gate["failed"]]
    for sentence in failed:
        log.error("%s", sentence)
    if faults:
        raise OutputsMissing(faults, summary)
    return bool(failed)


@contextmanager
def _output(name: str, faults: dict[str, Exception]) -> Iterator[None]:
    """Log an output's failure and add it to `faults`, so that the other outputs of a long run are still written."""
    try:
        yield
    except Exception as error:
        faults[name] = error
        if isinstance(error, InputError | RunError):
            log.error("%s", error)
        else:
            log.error("Writing %s failed.", name)
            traceback.print_exception(error)


def _job_summary(job: JobOptions, executor: Executor, result: Result, baseline: Baseline | None) -> dict[str, Any]:
    """The run's own summary, with the comparison and the gates, which depend on the job and so are not stored."""
    stored, summary = stored_run(result), dict(result.summary)
    if baseline:
        summary = baseline.compared(executor, stored, summary)
    if notices := unpinned_space(job, stored):
        summary = with_notices(summary, stored, notices)
    gates = check_gates(job, summary, baseline.stored if baseline else None)
    return summary | ({"gates": [gate._asdict() for gate in gates]} if gates else {})


def _print_result(job: JobOptions, result: Result, summary: dict[str, Any], hardest: Any, suspects: Any) -> None:
    if job.json:
        for line in printing.reading_lines(summary):
            log.info("%s", line)
    else:
        ids = id_columns(stored_run(result).table)
        if doubt_about(summary) or not summary["labelled_rows"]:  # Its regions would read as "all easy", or be empty.
            summary, hardest = {**summary, "regions": []}, None
        if only_relatives_tell(summary, stored_run(result).scored):
            suspects = None
        text = shown_text(stored_run(result))
        say(*printing.result_lines(summary, result.settings.measures, hardest, ids, suspects, text))
        say(*change_lines(summary, stored_run(result).scored))
    for warning in summary["warnings"] + summary.get("comparison", {}).get("warnings", []):
        log.warning("%s", warning)
