"""How much the learners rest on each of the table's columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..storage.table import Table
from .columns import DATE_PARTS, sources
from .kinds import KINDS, SPARSE_KINDS
from .learner import FoldLearner
from .local_models import LOCAL
from .nonzeros import position_edges


def importance(
    table: Table, folds: Sequence[FoldLearner], weights: Mapping[str, float]
) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """The report's `importance` and `date_parts`: each learner's gains by column, weighted as in the blend."""
    columns = {column["name"]: 0.0 for column in table.features}
    dates = {column["name"]: dict.fromkeys(DATE_PARTS, 0.0) for column in table.numeric if column["kind"] == "date"}
    for fold in folds:
        for kind, model in fold.models.items():
            assert fold.preprocessor is not None
            credit, named = model.gains.astype(float), sources(table, fold.preprocessor.columns)
            if kind in SPARSE_KINDS:
                named = [(column["name"], "") for column in table.sparse]
                credit = np.bincount(np.searchsorted(position_edges(table)[1:], model.positions, "right"), credit)
            elif kind != LOCAL:
                credit = KINDS[kind].credit(fold.preprocessor.views, credit)
            credit *= weights[kind] / (credit.sum() or 1)
            for (name, part), share in zip(named, credit.tolist()):
                columns[name] += share
                if part:
                    dates[name][part] += share
    whole = sum(columns.values()) or 1
    return (
        {name: columns[name] / whole for name in sorted(columns, key=columns.__getitem__, reverse=True)},
        {name: {part: share / whole for part, share in parts.items()} for name, parts in dates.items()},
    )
