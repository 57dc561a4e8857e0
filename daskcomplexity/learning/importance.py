"""How much the learners rest on each of the table's columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..storage.table import Table
from .columns import DATE_PARTS, sources
from .kinds import ALL_KINDS
from .learner import FoldLearner, Preprocessor
from .local_models import LOCAL
from .nonzeros import position_edges
from .views import Views


class Credit(NamedTuple):
    """One fitted model's part in the importances."""

    preprocessor: Preprocessor
    model: Any
    to_plain: Callable[[Views, np.ndarray], np.ndarray] | None
    """From its `gains` to those of the plain columns. None where they are for the `positions` of sparse columns."""
    weight: float


def importance(
    table: Table, folds: Sequence[FoldLearner], weights: Mapping[str, float]
) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The report's `importance` and `date_parts`: each learner's gains by column, weighted as in the blend."""
    credits = [
        Credit(fold.preprocessor, model, unchanged if kind == LOCAL else ALL_KINDS[kind].credit, weights[kind])
        for fold in folds
        for kind, model in fold.models.items()
        if fold.preprocessor
    ]
    return importance_of(table, credits)


def unchanged(views: Views, gains: np.ndarray) -> np.ndarray:
    return gains


def importance_of(table: Table, credits: Iterable[Credit]) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    columns = {column["name"]: 0.0 for column in table.features}
    dates = {column["name"]: dict.fromkeys(DATE_PARTS, 0.0) for column in table.numeric if column["kind"] == "date"}
    for preprocessor, model, to_plain, weight in credits:
        credit, named = model.gains.astype(float), sources(table, preprocessor.columns)
        if to_plain is None:
            named = [(column["name"], "") for column in table.sparse]
            credit = np.bincount(np.searchsorted(position_edges(table)[1:], model.positions, "right"), credit)
        else:
            credit = to_plain(preprocessor.views, credit)
        credit *= weight / (credit.sum() or 1)
        for (name, part), share in zip(named, credit.tolist()):
            columns[name] += share
            if part:
                dates[name][part] += share
    whole = sum(columns.values()) or 1
    return (
        {name: columns[name] / whole for name in sorted(columns, key=columns.__getitem__, reverse=True)},
        {name: {part: share / whole for part, share in parts.items()} for name, parts in dates.items()},
    )
