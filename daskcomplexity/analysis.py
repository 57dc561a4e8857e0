"""`analyze`: from a labelled table to a result."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from typing import Annotated, Any, ParamSpec

from .engine.choice import ClientChoice, executor_for
from .engine.executor import Executor
from .ingest.selection import select
from .measures import needs_label
from .options import Option, describe_options
from .pipeline.output import Output, Path
from .pipeline.rerunning import rerun, stored_input
from .pipeline.running import run_table
from .result import Result, stored_run, warn_about
from .settings import ReadingOptions, SettingOptions, split_options

P = ParamSpec("P")


@dataclass
class _Destination:
    _: KW_ONLY
    output: Annotated[Path | None, Option("the Zarr store to write or resume", none="a temporary one")] = None
    client: Annotated[
        ClientChoice,
        Option("the Dask client, or False for local threads", none="the active one, or else local threads"),
    ] = None
    overwrite: Annotated[bool, Option("compute again, and replace the run that is in the output")] = False


@dataclass
class _Arguments(SettingOptions, ReadingOptions, _Destination):
    data: Any
    y: Any = None


def _taking(arguments: Callable[P, Any]) -> Callable[[Callable[..., Result]], Callable[P, Result]]:
    """Show a dataclass's fields as a function's parameters, to editors and to `help`."""

    def decorate(function: Any) -> Any:
        signature = inspect.signature(arguments)
        plain = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in signature.parameters.values()]
        function.__signature__ = signature.replace(parameters=plain, return_annotation=Result)
        options = [field for field in fields(arguments) if field.kw_only]  # type: ignore[arg-type]
        function.__doc__ = (
            f"{inspect.getdoc(function)}\n\nOptions:\n{textwrap.indent(describe_options(options), '    ')}"
        )
        return function

    return decorate


@_taking(_Arguments)
def analyze(
    data: Any,
    y: Any = None,
    *,
    output: Path | None = None,
    client: ClientChoice = None,
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Score every row of a labelled table for how hard it is to classify, and group the rows into regions.

    `data` is a path or URL, a dict of columns, or a NumPy, pandas, Polars, Arrow, SciPy sparse, Dask or Zarr table.
    The labels are `y`, or the column named by `label`. The same call resumes an unfinished output, and returns a
    finished one at once. With more `measures`, it adds them to a finished one, and likewise further `reviews`.

    `data` may also be a result or its store, whose settings and reviews are then the defaults. Only what a change
    affects is computed again.
    """
    return warn_about(analyze_on(executor_for(client), data, y, options, output, overwrite))


def analyze_on(
    executor: Executor, data: Any, y: Any, options: Mapping[str, Any], output: Path | None, overwrite: bool
) -> Result:
    """`analyze` for the command line, which brings its own cluster and prints the warnings itself."""
    if stored := stored_run(data) if isinstance(data, Result) else stored_input(data):
        return Result(rerun(executor, stored, y, options, Output(output, overwrite)), executor)
    settings, reading = split_options(options)
    selection = select(data, y, reading, needs_label(settings.measures))
    return Result(run_table(executor, settings, selection, Output(output, overwrite)), executor)
