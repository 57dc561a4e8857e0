"""class_weight="auto": balance the classes where the paper's hard region would be one rare class."""

import numpy as np

from ...engine.executor import Executor
from ...engine.run import Run
from ...engine.step import Task
from ...storage.table import load_table
from ...storage.target import NO_LABEL, load_target, read_labels
from ..neighbors import Delivery
from . import formulas
from .profiles import is_sampled
from .regions import nearest_centres, starting_centres

_RARE_SHARE, _NEARLY_ALL = 0.35, 0.9
_SAMPLE = "regions.weighting.sample"


def is_one_rare_class(share_of_region: float, share_of_table: float) -> bool:
    """Takes the shares that a region's largest class holds."""
    return share_of_table < _RARE_SHARE and share_of_region >= _NEARLY_ALL


def possible_weightings(run: Run) -> tuple[str | None, ...]:
    """What `class_weight` can come to on this table, before any row is counted."""
    if run.settings.class_weight != "auto":
        return (run.settings.class_weight,)
    has_rare_class = load_target(run.store).shares.min() < _RARE_SHARE
    return (None, "balanced") if has_rare_class and run.settings.n_regions > 1 else (None,)


def choose_weighting(executor: Executor, run: Run, deliveries: list[Delivery]) -> str | None:
    """Find the paper's regions on the sample that k-means starts from, which is all rows of most tables."""
    sampling = executor.submit(run.store, _SAMPLE, _sample_profiles, [(run, *job) for job in enumerate(deliveries)])
    return executor.step(run.store, "regions.weighting", _judge_hard_region, [(run,)], after=[sampling])[0]


def _sample_profiles(task: Task, run: Run, chunk: int, delivery: Delivery) -> None:
    span = load_table(run.store).span(chunk)
    counts, labels = delivery.receive(run.store, span), read_labels(run.store, span)
    chosen = (labels != NO_LABEL) & is_sampled(run, np.r_[span])
    neighbors, rivals = (counts[name][chosen].astype(np.float64) for name in ("neighbors", "rivals"))
    profiles = formulas.profile(neighbors, rivals, run.settings.probe)
    task.store.work.write_arrays(task.name, {"profiles": profiles.astype(np.float32), "label": labels[chosen]})


def _judge_hard_region(task: Task, run: Run) -> str | None:
    parts = list(task.store.work.read_step(_SAMPLE, len(load_table(task.store).chunks)))
    profiles = np.concatenate([part["profiles"] for part in parts], dtype=np.float64)
    labels = np.concatenate([part["label"] for part in parts])
    centres = starting_centres(profiles, run.settings)
    if len(centres) < 2:
        return None
    is_hard = nearest_centres(profiles, centres) == formulas.mri(centres).argmax()
    class_rows = np.bincount(labels[is_hard], minlength=1)
    share_of_region = class_rows.max() / max(class_rows.sum(), 1)
    share_of_table = load_target(task.store).shares[class_rows.argmax()]
    return "balanced" if is_one_rare_class(share_of_region, share_of_table) else None
