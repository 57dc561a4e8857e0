"""Count each query block's neighbours and rivals, rung by rung, and send the results towards input order."""

import time
from typing import Any, NamedTuple

import numpy as np

from ..engine.executor import Executor, Task
from ..engine.run import PROBE, SHELL, Run
from ..engine.shuffle import Parcel, Route, receive, send
from ..measures import mrca, variation
from ..spaces.space import Space, load_space
from ..storage import ranks
from ..storage.layout import slabs
from ..storage.table import load_table
from . import ladder
from .index import Index
from .kernels.boxes import boxes_in_reach
from .kernels.counting import count_shells, empty_counts
from .kernels.lanes import LANES
from .kernels.ordering import kd_order
from .kernels.settling import scale_up, settle
from .pages import Catalogue, References, load_references


class Counted(NamedTuple):
    """A space's results on their way back, and the totals that the summary needs."""

    step: str
    route: Route
    pieces: list[Any]
    shell_totals: np.ndarray
    references: int
    cost: dict[str, float]


def count_space(executor: Executor, run: Run, name: str, index: Index) -> Counted:
    step, back = f"count.{name}", return_route(run, name, len(load_table(run.store).chunks))
    jobs = [(run, name, index.route, parcel, index.catalogue, back) for parcel in index.queries]
    outcomes = executor.step(run.store, step, _count_block, jobs)
    return Counted(
        step,
        back,
        [outcome["piece"] for outcome in outcomes],
        sum((np.array(outcome["shells"]) for outcome in outcomes), np.zeros(1)),
        outcomes[0]["references"],
        {key: sum(outcome["cost"][key] for outcome in outcomes) for key in outcomes[0]["cost"]},
    )


def return_route(run: Run, name: str, chunks: int) -> Route:
    radii = (run.settings.n_radii,)
    fields: dict[str, list[Any]] = {
        PROBE: [("mri_error", "f8"), ("neighbors", "i4", radii), ("rivals", "i4", radii)],
        SHELL: [("variation", "f8"), ("cohesiveness", "f8")],
    }
    record = np.dtype([("to", "i4"), ("row", "i4"), *fields[name]])
    return Route(record, chunks, run.layout.fan_out, run.layout.block_rows(1, radii[0] if name == PROBE else 1))


def _count_block(
    task: Task, run: Run, name: str, route: Route, parcel: Parcel, catalogue: Catalogue, back: Route
) -> dict[str, Any]:
    began = time.perf_counter()
    space, references, settings = load_space(run.store, name), load_references(catalogue), run.settings
    queries = receive(task.store, route, parcel)
    own_rung = ladder.rung_of(ranks.rank(queries["row"], settings.random_state), space.rates)
    if run.scoring:
        own_rung[:] = len(space.rates)
    distinct, twin = _distinct(queries, own_rung, space)
    counts, settled_at, cost = _climb(run, space, references, np.take(queries, distinct), own_rung[distinct])

    sizes = np.cumsum([rung.rows for rung in references.rungs])
    stored = load_table(run.reference)
    others = stored.labelled - (not run.scoring)
    results, totals = np.zeros(len(queries), back.dtype), np.zeros((3, space.shells))
    results["row"], results["to"] = queries["row"], queries["row"] // load_table(task.store).chunk_rows
    for slab in slabs(len(queries), space.shells):
        neighbors, rivals, scales = scale_up(counts[twin[slab]], own_rung[slab], settled_at[twin[slab]], sizes, others)
        totals += variation.shell_totals(neighbors, rivals)
        if name == PROBE:
            results["neighbors"][slab], results["rivals"][slab] = neighbors, rivals
            if space.rates != [1.0]:
                results["mri_error"][slab] = mrca.mri_error(neighbors, rivals, scales, settings.probe)
        else:
            results["cohesiveness"][slab] = variation.cohesiveness(neighbors, settings.alpha)
            if run.scoring:
                _add_rows_beyond_reach(neighbors, rivals, queries["label"][slab], stored.class_rows)
            results["variation"][slab] = variation.variation(
                neighbors, rivals, settings.alpha, settings.normalize_shells
            )
    del counts
    piece = send(task, back, results)
    cost["seconds"] = time.perf_counter() - began
    return {"piece": piece, "shells": totals.tolist(), "references": int(sizes[-1]), "cost": cost}


def _distinct(queries: np.ndarray, own_rung: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """One of each set of rows that must get the same counts, in kd order, and each row's place among those."""
    keys = np.column_stack([queries["point"].view(np.int32), queries["label"], own_rung.astype(np.int32)])
    keys = keys.view(f"V{keys[0].nbytes}").ravel()
    ranked = np.argsort(keys, kind="stable")
    keys = keys[ranked]
    starts = np.append(True, keys[1:] != keys[:-1])
    order = kd_order(queries["point"][ranked[starts]], *space.metric, LANES)
    twin = np.empty(len(queries), np.intp)
    twin[ranked] = np.argsort(order)[np.cumsum(starts) - 1]
    return ranked[starts][order], twin


def _climb(
    run: Run, space: Space, references: References, queries: np.ndarray, own_rung: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
    """Sampled counts per shell, and the rung at which each shell was settled. Unsettled ones end at the last."""
    points, labels = np.ascontiguousarray(queries["point"]), np.ascontiguousarray(queries["label"])
    reach, counts = np.full(len(points), space.shells, np.int32), empty_counts(len(points), space.shells)
    settled_at = np.full((len(points), space.shells), len(references.rungs) - 1, np.uint8)
    traffic: list[int] = []
    pairs, in_kernel, began = 0, 0.0, time.perf_counter()

    def near(tree: np.ndarray) -> np.ndarray:
        nonlocal in_kernel
        start = time.perf_counter()
        flags = boxes_in_reach(points, reach, rows, tree, *space.metric)
        in_kernel += time.perf_counter() - start
        return flags

    for number, rung in enumerate(references.rungs):
        rows = np.flatnonzero(reach)
        if not len(rows):
            break
        # The shell space starts out reaching every row, so there is nothing to prune.
        prune = space.name == PROBE or number > 0
        for leaves, tree in references.batches(rung, near, traffic):
            start = time.perf_counter()
            pairs += count_shells(points, labels, reach, rows, leaves, tree, *space.metric, prune, counts)
            in_kernel += time.perf_counter() - start
        settle(counts, own_rung, number, run.settings.min_neighbors, reach, settled_at)
    reading = time.perf_counter() - began - in_kernel
    cost = {"pairs": pairs, "bytes_read": sum(traffic), "kernel_seconds": in_kernel, "reading_seconds": reading}
    return counts, settled_at, cost


def _add_rows_beyond_reach(
    neighbors: np.ndarray, rivals: np.ndarray, labels: np.ndarray, class_rows: list[int]
) -> None:
    """A new row beyond the last shell of every stored row sees them all as one far shell."""
    lost = np.flatnonzero(~neighbors.any(axis=1))
    own = np.append(class_rows, 0)[np.minimum(labels[lost], len(class_rows))]
    neighbors[lost, -1], rivals[lost, -1] = sum(class_rows), sum(class_rows) - own
