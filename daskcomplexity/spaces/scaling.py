"""Which of a run's columns take a robust scale, and what the reading and the warnings say about them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..errors import Notice, quoted
from ..settings import Settings
from ..storage.table import Table, load_table
from .robust import BLIND_SHARE, PLAIN, OddColumn, RobustScales, find_odd_columns
from .survey import load_sample, load_survey, sample_rate, survey

CHECKED_ROWS = 2**16
_MOST_NAMED = 3


def odd_columns(executor: Executor, run: Run) -> list[OddColumn]:
    """The columns with wild values or very heavy tails, whatever `scaling` is. Ask for it through `shared`."""
    executor.shared(survey, run)
    return executor.step(run.store, "spaces.scaling", _check_sample, [(run,)])[0]


def _check_sample(task: Task, run: Run) -> list[OddColumn]:
    sample = load_sample(run, sample_rate(task.store, 1, CHECKED_ROWS))
    columns = find_odd_columns(sample.numeric, load_survey(run).moments)
    if load_table(task.store).was_made_dense:
        return [column for column in columns if 0 not in column.wild_values]
    return columns


def _scaling(table: Table, settings: Settings) -> str:
    """The few non-zeros of a sparse column are no fault of it, and too few to judge its tails by."""
    return "plain" if table.was_made_dense else settings.scaling


def robust_scales(executor: Executor, run: Run) -> RobustScales:
    is_plain = _scaling(load_table(run.store), run.settings) == "plain"
    return PLAIN if is_plain else RobustScales.of(executor.shared(odd_columns, run))


def scaling_in_words(table: Table, settings: Settings, columns: list[OddColumn]) -> tuple[dict[str, str], list[str]]:
    """For the reading: why each column has a robust scale, by its name, and a sentence for each kind of scale."""
    reasons, names_by_note = {}, dict[str, list[str]]()
    for column in columns if _scaling(table, settings) == "auto" else []:
        name = table.numeric[column.scale.position]["name"]
        if column.scale.log_width:
            reasons[name], note = "heavy tails", "has very heavy tails, so distances take it on a logarithmic scale"
        elif column.heavy_tails:
            reasons[name], note = "heavy tails", "has very heavy tails, so distances scale it by the bulk of its values"
        else:
            reasons[name], note = "wild values", "holds wild values, so distances scale it by its other values"
        names_by_note.setdefault(note, []).append(name)
    return reasons, [f"Column {quoted(names)} {note}." for note, names in names_by_note.items()]


def scaling_notices(table: Table, settings: Settings, columns: list[OddColumn]) -> Iterator[Notice]:
    """A wild value is a fault of the data under any scale. Heavy tails matter only under the plain one."""
    wild = [column for column in columns if column.wild_values]
    for column in wild[:_MOST_NAMED]:
        yield _wild_value_notice(table.numeric[column.scale.position], column, _scaling(table, settings))
    if wild[_MOST_NAMED:]:
        yield Notice("wild_value", f"{len(wild) - _MOST_NAMED:,} more columns hold such a value.")
    heavy = [table.numeric[column.scale.position]["name"] for column in columns if column.heavy_tails]
    can_be_mended = settings.scaling == "plain" and not table.was_made_dense
    if heavy and can_be_mended and "variation" in settings.measures and settings.shell_width is None:
        yield Notice(
            "heavy_tails",
            f"Column {quoted(heavy)} has such heavy tails that nine rows in ten lie within {BLIND_SHARE:.0%} of its "
            'range, so variation cannot tell them apart. Use --scaling auto (scaling="auto"), or a log scale.',
        )


def _wild_value_notice(feature: dict[str, Any], column: OddColumn, scaling: str) -> Notice:
    is_date = feature["kind"] == "date"

    def spelled(value: float, digits: int) -> str:
        return str(np.datetime64(int(value), "s").astype("M8[D]")) if is_date else f"{value:.{digits}g}"

    values = [spelled(value, 15) for value in column.wild_values]
    least, greatest = (spelled(value, 3) for value in column.others)
    effect = "That flattens the column, so distances are blind to it."
    if scaling == "auto":
        effect = "Distances scale the column by those, and set the rows with a wild value apart."
    cure = "make it missing" if is_date else f"add --na-values {' '.join(values)} (na_values=)"
    return Notice(
        "wild_value",
        f'Column "{feature["name"]}" holds {" and ".join(values)}, while its other values lie from about {least} to '
        f"{greatest}. {effect} If it stands for a missing value, {cure}.",
    )
