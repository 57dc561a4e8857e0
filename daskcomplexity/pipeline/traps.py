"""Warnings about columns that make scores mislead, judged on the seeded sample."""

from typing import Any

import numpy as np

from ..engine.executor import Task
from ..engine.run import PROBE, Run
from ..errors import quoted
from ..measures.probe_check import lost_signal
from ..spaces.space import load_transform
from ..spaces.survey import load_sample, sample_rate
from ..storage import ranks
from ..storage.table import Rows, Table, load_table

_ROWS = 4000
_FEWEST_ROWS = 20


def find_traps(task: Task, run: Run) -> dict[str, Any]:
    table = load_table(task.store)
    sample = load_sample(run, sample_rate(table, 1, _ROWS))
    columns = [*zip(table.numeric, sample.numeric.T), *zip(table.nominal, sample.nominal.T)]
    warnings = []
    if len(sample.row) >= _FEWEST_ROWS:
        if ids := [column["name"] for column, values in columns if _is_row_id(table, column, values)]:
            warnings.append(
                f"Column {quoted(ids)} looks like a row id, yet is used as a feature. Give it as --id, or --drop it."
            )
        if copies := [column["name"] for column, values in columns if _copies(values, sample.label)]:
            warnings.append(
                f"Column {quoted(copies)} copies the label, so the problem looks easier than it is. "
                "Leave it out with --drop."
            )
    loss = _probe_loss(run, table) if PROBE in run.spaces else None
    if loss is not None:
        warnings.append(
            f"{'PCA' if run.settings.projection is None else 'The projection'} has thrown away what predicts the label "
            f"(most of all {quoted(loss['columns'])}): on a sample, a model is "
            f"{loss['accuracy_all']:.0%} right with all "
            f"columns and {loss['accuracy_probe']:.0%} in the probe space, so MRI and hardness are too high. Keep the "
            "telling columns with --features, raise --n-components, or pass a supervised `projection`."
        )
    return {"warnings": warnings, "probe_loss": loss}


def _is_row_id(table: Table, column: dict[str, Any], values: np.ndarray) -> bool:
    if column["kind"] == "nominal":
        return column["levels"] > 0.9 * table.rows
    if column["kind"] != "number" or (values != np.rint(values)).any() or len(np.unique(values)) < len(values):
        return False
    return bool(np.ptp(values) < 2 * table.rows or (np.diff(values) > 0).all())


def _copies(values: np.ndarray, labels: np.ndarray) -> bool:
    distinct, codes = np.unique(values, return_inverse=True)
    classes = len(np.unique(labels))
    return 1 < classes == len(distinct) <= len(labels) // 2 and len(np.unique(labels * classes + codes)) == classes


def _probe_loss(run: Run, table: Table) -> dict[str, Any] | None:
    transform = load_transform(run.store, PROBE)
    encoding, seed = transform.encoding, run.settings.random_state
    if transform.numeric >= encoding.width and not transform.external:
        return None
    sample: Rows = load_sample(run, sample_rate(table, encoding.width, _ROWS))
    sample = sample.take(np.argsort(ranks.rank(sample.row, seed)))
    loss = lost_signal(encoding.one_hot(sample.numeric, sample.nominal), transform(run, sample), sample.label, seed)
    if loss is None:
        return None
    first = len(encoding.numeric_columns)
    weights = {table.numeric[k]["name"]: weight for k, weight in zip(encoding.numeric_columns, loss.importance)}
    for k, start, stop in zip(encoding.nominal_columns, encoding.starts, encoding.starts[1:]):
        slots = np.unique(encoding.slots[start:stop])
        weights[table.nominal[k]["name"]] = loss.importance[first + slots[slots >= 0]].sum()
    ranked = sorted(weights, key=lambda name: -weights[name])[:3]
    return {
        "columns": [name for name in ranked if weights[name] > weights[ranked[0]] / 3],
        "accuracy_all": loss.accuracy_all,
        "accuracy_probe": loss.accuracy_probe,
    }
