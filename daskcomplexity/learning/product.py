"""The learner as a product of a run: what it rests on, and what fitting and predicting take."""

from ..engine.product import Product, Resources, Workload
from .sample import learning_bytes

_FITTED_ROWS, _BLENDED_ROWS = 100_000, 20_000


def _resources(workload: Workload) -> Resources:
    return Resources(
        task_bytes=learning_bytes(workload.rows, workload.columns),
        disk_bytes_per_row=130,
        seconds={
            "learning.fit": 2e-4 * min(workload.rows, _FITTED_ROWS) * workload.widening,
            "learning.predict": 15 * workload.millions * workload.widening,
        },
        most_rows={
            **dict.fromkeys(("learning.encode", "learning.fit", "learning.quarter"), _FITTED_ROWS),
            **dict.fromkeys(("learning.blend", "learning.save"), _BLENDED_ROWS),
        },
    )


LEARNER = Product(name="learner", members=("learner",), settings=("random_state",), resources=_resources)
