"""Give a new store what it shares with an existing one: the spaces for `score`, and the counts too for `recluster`."""

from dataclasses import replace

import numpy as np

from .. import limits
from ..engine.executor import Executor, Task
from ..engine.run import PROBE, SHELL, Run
from ..errors import InputError
from ..search.calibration import check_rows
from ..spaces.space import load_space, load_transform
from ..storage.files import Files
from ..storage.store import MEMBERS, Store
from ..storage.table import load_table, read_rows


def inherit_spaces(executor: Executor, run: Run) -> None:
    for name in run.spaces:
        space = load_space(run.reference, name)
        if name == PROBE:
            run.store.put("radii", run.reference.read("radii"), "radius")
        else:
            # New rows may lie outside the stored ranges, and so beyond the stored shells.
            jobs = [(run, chunk) for chunk in load_table(run.store).chunks]
            farthest = max(executor.step(run.store, "spaces.extent", _farthest, jobs))
            space = replace(space, shells=int(np.clip(farthest / space.step + 1, space.shells, limits.SHELLS)))
        space.transform.save(run.store)
        space.save(run.store)


def check_projection(run: Run) -> None:
    if PROBE not in run.spaces or not (transform := load_transform(run.reference, PROBE)).external:
        return
    if run.settings.projection is None:
        raise InputError("The stored run used a projection that is not linear. Pass it again as projection=.")
    stored = replace(run, store=run.reference)
    try:
        same = np.allclose(transform(stored, check_rows(run)), run.reference.read(f"spaces/{PROBE}/check"), atol=1e-5)
    except ValueError:
        same = False
    if not same:
        raise InputError("This projection maps the stored rows elsewhere than the run's did. Pass the same fitted one.")


def _farthest(task: Task, run: Run, chunk: int) -> float:
    transform = load_transform(run.reference, SHELL)
    # Stored rows lie within 1 of the mean in every numeric column.
    gaps = np.minimum(np.abs(transform(run, read_rows(task.store, chunk))), limits.SHELLS) + 1
    return float(np.sqrt((gaps**2).sum(axis=1).max() + len(transform.encoding.nominal_columns)))


def copy_counts(executor: Executor, source: Store, target: Store) -> None:
    """Everything but the regions, object by object."""
    files, kept = Files(source.url), [member for member in MEMBERS if member not in ("region", "centroids")]
    keys = [path[len(files.root) + 1 :] for member in kept for path in sorted(files.fs.find(files.path(member)))]
    executor.step(
        target, "ingest.copy", _copy, [(source, keys[start : start + 32]) for start in range(0, len(keys), 32)]
    )


def _copy(task: Task, source: Store, keys: list[str]) -> None:
    for key in keys:
        content = Files(source.url).read(key)
        source.header()
        task.store.header()
        Files(task.store.url).write(key, content)
