"""The learner and the predictions as products of a run: what each rests on, and what making it takes."""

from ..engine.product import Product, Resources, Workload
from .sample import learning_bytes

_FITTED_ROWS, _BLENDED_ROWS = 100_000, 20_000


def _fitting(workload: Workload) -> Resources:
    return Resources(
        task_bytes=learning_bytes(workload.rows, workload.columns),
        seconds={"learning.fit": 2e-4 * min(workload.rows, _FITTED_ROWS) * workload.widening},
        most_rows={
            **dict.fromkeys(("learning.encode", "learning.fit", "learning.quarter"), _FITTED_ROWS),
            **dict.fromkeys(("learning.blend", "learning.save"), _BLENDED_ROWS),
        },
    )


def _predicting(workload: Workload) -> Resources:
    return Resources(disk_bytes_per_row=130, seconds={"learning.predict": 15 * workload.millions * workload.widening})


LEARNER = Product(name="learner", members=("learner",), settings=("random_state",), resources=_fitting)
PREDICTIONS = Product(
    name="predictions", members=("predictions",), needs=lambda settings: (LEARNER,), resources=_predicting
)
