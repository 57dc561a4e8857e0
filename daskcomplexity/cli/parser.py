"""The flags. A flag that is not given is absent, so that a job file can supply it."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from ..clusters.spec import KINDS
from ..options import declared
from ..settings import READING_NAMES, SETTING_NAMES, Reading, Settings
from ..version import __version__

_CHOOSING = ("features", "nominal", "text")
_EXITS = "Exit status: 0 success, 1 failure, 2 bad input or usage, 3 a limit on hardness was passed, or drift."


class UsageError(SystemExit):
    """argparse's exit, with the message that it has printed."""

    def __init__(self, status: Any, message: str) -> None:
        super().__init__(status)
        self.message = message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        try:
            super().error(message)
        except SystemExit as stop:
            raise UsageError(stop.code, message) from None


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        "daskcomplexity", description="Find where a labelled dataset is hard to classify, and why.", epilog=_EXITS
    )
    parser.add_argument("--version", action="version", version=f"daskcomplexity {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *groups: Any, json: bool = True) -> argparse.ArgumentParser:
        subparser = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=_EXITS,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if json:
            subparser.add_argument("--json", action="store_true", help="print JSON alone")
        for add in groups:
            add(subparser)
        return subparser

    whole_job = _job, _reading, _columns, _settings, _outputs, _cluster
    command("analyze", "score every row of a table, and find its regions", *whole_job)
    command("demo", "analyse the Wisconsin breast cancer data that scikit-learn ships", _settings, _outputs, _cluster)
    command("plan", "estimate the memory, disk and time that analyze would need", *whole_job)
    command("status", "show what a store has finished and what is left", _store)

    report = command("report", "write a result's report as one HTML file", _store, json=False)
    report.add_argument("--output", required=True, metavar="FILE.html")
    report.add_argument("--predictions", metavar="FILE", help="a model's out-of-fold predictions, one for each row")

    export = command("export", "write a result's rows to Parquet or CSV", _store, json=False)
    export.add_argument("--output", required=True, metavar="FILE", help=".parquet or .csv, or .xlsx for --review")
    export.add_argument("--region", help="only this region, by name or number")
    export.add_argument("--hardest", type=int, metavar="N", help="only the N hardest rows, with their features")
    export.add_argument(
        "--suspects",
        type=_count_or_action,
        metavar="N|drop|relabel",
        help="only the N labels likeliest to be wrong; with --cleaned, what to do with the unreviewed suspects",
    )
    export.add_argument("--review", type=int, metavar="N", help="a list of the N labels to check next, to fill in")
    export.add_argument("--cleaned", action="store_true", help="the table's own columns, with the reviews applied")
    export.add_argument("--copies", choices=("keep", "drop"), help="with --cleaned, drop keeps one row of each family")
    export.add_argument("--ignore-keys", action="store_true", help="drop copies even where their carried keys differ")
    export.add_argument("--parts", action="store_true", help="write a folder of files, one for each chunk")

    score = command("score", "measure new rows against a result's rows", _store, _reading, _outputs, _cluster)
    score.add_argument("input", metavar="INPUT", help="some or all of its rows may lack a label")
    score.add_argument("--probabilities", metavar="FILE", help="your model's, if the stored run used them too")
    score.add_argument("--config", metavar="FILE.toml", help="a job file without settings; flags override it")

    split = command("split", "divide a result's rows into training and test rows that do not leak", _store)
    split.add_argument("--output", required=True, metavar="FILE", help="each row's side, in a .parquet or .csv file")
    split.add_argument("--test-size", type=float, default=0.2, metavar="SHARE", help="the test rows (default: 0.2)")
    for flag, purpose in (("--time", "test its latest rows"), ("--group", "keep its equal values on one side")):
        meaning = f"{purpose}; false for none (default: as the run's options and holdouts say)"
        split.add_argument(flag, type=_column_or_false, default=None, metavar="COLUMN", help=meaning)
    split.add_argument("--random-state", type=int, default=None, metavar="N", help="the seed (default: the run's)")

    lookalikes = command("lookalikes", "find the exact nearest rows to a few of a result's rows", _store)
    lookalikes.add_argument("rows", nargs="+", type=int, metavar="ROW", help="a position in the input, from 0")
    lookalikes.add_argument("-k", "--k", type=int, default=5, metavar="N", help="lookalikes for each row (default: 5)")

    compare = command("compare", "put results side by side, against the first")
    compare.add_argument("stores", nargs="+", metavar="RUN", help="a store, or a summary file")
    return parser


def _store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("store", metavar="RUN.zarr")


def _job(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", nargs="?", metavar="INPUT", help="a file, folder, glob or URL, or a finished store")
    parser.add_argument("--config", metavar="FILE.toml", help="a job file; flags override it")


def _reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the table (a column is a name, or a position such as 0 or -1)")
    _add_options(group, Reading, [name for name in READING_NAMES if name not in _CHOOSING])
    group.add_argument("--no-header", dest="header", action="store_false", help="the same as --header no")


def _columns(parser: argparse.ArgumentParser) -> None:
    _add_options(parser.add_argument_group("choosing features"), Reading, _CHOOSING)


def _settings(parser: argparse.ArgumentParser) -> None:
    names = [name for name in SETTING_NAMES if name != "projection"]
    _add_options(parser.add_argument_group("settings"), Settings, names)


def _add_options(group: Any, options: type, names: Sequence[str]) -> None:
    declarations, defaults = declared(options), options()
    for name in names:
        option, default = declarations[name], getattr(defaults, name)
        values: Any = option.values
        how: dict[str, Any] = {"type": values.parse, "choices": values.choices, "metavar": values.placeholder}
        if isinstance(default, bool):
            how = {"action": argparse.BooleanOptionalAction}
        elif values.several:
            how |= {"nargs": "+", "action": "extend"}
        shown = (
            " ".join(default) or "none" if isinstance(default, tuple) else option.none if default is None else default
        )
        how |= {"help": f"{option.meaning} (default: {shown})", **_SPELLED_OUT.get(name, {})}
        group.add_argument(f"--{name.replace('_', '-')}", **how)


def _outputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("outputs and alerts ({date} in a path becomes the date)").add_argument
    add("--output", metavar="RUN.zarr", help="the store to write or resume (default: a temporary one)")
    add("--overwrite", action="store_true", help="replace the run in that store")
    add("--report", metavar="FILE.html", help="also write the report")
    add("--export", metavar="FILE", help="also write all rows' scores, as .parquet or .csv")
    add("--summary", metavar="FILE.json", help="also write the summary")
    add("--verbose", action="store_true", help="show each stage's time on a terminal too, as a log always does")
    add("--date", metavar="TEXT", help="what {date} becomes (default: today in UTC, as 2024-02-01)")
    add("--baseline", metavar="RUN.zarr", help="a result to compare with")
    add("--max-hardness", type=float, metavar="LIMIT", help="exit with 3 if mean hardness is above this")
    add("--max-hardness-increase", type=float, metavar="LIMIT", help="or is this much above the baseline's")
    add("--fail-on-drift", action=argparse.BooleanOptionalAction, help="exit with 3 if the columns or labels drift")


def _cluster(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cluster").add_argument
    add("--cluster", dest="kind", choices=KINDS, help="what to start (default: local); allocation is for srun")
    add("--workers", type=int, metavar="N", help="workers to start (default: one for each core)")
    add("--max-workers", type=int, metavar="N", help="let a job queue grow to this many as needed")
    add("--threads", type=int, metavar="N", help="threads for each worker (default: 1)")
    add("--memory-limit", metavar="SIZE", help="memory for each worker, such as 2GB")
    add("--scheduler", metavar="ADDRESS", help="use a running scheduler (default: DASK_SCHEDULER_ADDRESS)")
    add("--scheduler-file", metavar="FILE", help="find it in this file")
    add("--worker-timeout", type=float, metavar="SECONDS", help="how long to wait for a worker (default: 600)")


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("yes", "true", "no", "false", "none"):
        raise argparse.ArgumentTypeError(f"{text!r} is neither yes nor no")
    return text.lower() in ("yes", "true")


def _column_or_false(text: str) -> str | bool:
    return False if text.lower() == "false" else text


def _count_or_action(text: str) -> int | str:
    if text not in ("keep", "drop", "relabel") and not text.lstrip("-").isdigit():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, drop or relabel")
    return text if text.isalpha() else int(text)


def _count_or_none(text: str) -> int | str:
    if text.lower() != "none" and not text.lstrip("-").isdigit():
        raise argparse.ArgumentTypeError(f"{text!r} is neither a whole number nor none")
    return "none" if text.lower() == "none" else int(text)


# A shell has no None, True or False.
_SPELLED_OUT: dict[str, dict[str, Any]] = {
    "header": {"type": _yes_or_no, "nargs": "?", "const": True},
    "n_components": {"type": _count_or_none, "metavar": "N|none"},
    "class_weight": {"choices": ("auto", "balanced", "none")},
}
