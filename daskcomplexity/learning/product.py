"""The learner and the predictions as products of a run: what each rests on, and what making it takes."""

from ..engine.product import Product, Resources, Workload
from .sample import learning_bytes

_FITTED_ROWS, _BLENDED_ROWS = 100_000, 20_000


def _fitting(workload: Workload) -> Resources:
    # The rows of a long table may move to their zones, whose batches are larger than the sample.
    is_long = workload.rows > 2.5 * _FITTED_ROWS
    fitting = 8e-5 * min(workload.rows, _FITTED_ROWS) * workload.widening
    return Resources(
        task_bytes=learning_bytes(workload.rows, workload.columns) * (1.5 if is_long else 1),
        disk_bytes_per_row=24 + 8 * workload.columns if is_long else 0,
        seconds={"learning.encode": fitting / 4, "learning.fit": fitting, "learning.pilot.try": is_long * fitting / 2},
        most_rows={
            **dict.fromkeys(("learning.encode", "learning.fit", "learning.quarter", "learning.pilot"), _FITTED_ROWS),
            **dict.fromkeys(("learning.blend", "learning.reblend", "learning.save"), _BLENDED_ROWS),
        },
    )


def _predicting(workload: Workload) -> Resources:
    if workload.settings.probabilities is not None:
        # A quick model is fitted on a sample, only to check them.
        task_bytes = learning_bytes(workload.rows, workload.columns)
        return Resources(task_bytes=task_bytes, disk_bytes_per_row=160, seconds={"learning.given": workload.millions})
    # A narrow table gets small trees, too.
    microseconds = min(0.8 * workload.columns, 15 * workload.widening)
    return Resources(disk_bytes_per_row=130, seconds={"learning.predict": microseconds * workload.millions})


LEARNER = Product(name="learner", members=("learner",), settings=("random_state",), resources=_fitting)
PREDICTIONS = Product(
    name="predictions",
    members=("predictions",),
    settings=("probabilities", "random_state"),
    needs=lambda settings: (LEARNER,) if settings.probabilities is None else (),
    resources=_predicting,
)
