"""What a store has finished and what is left. It only reads, so it is safe while a run is going."""

from typing import Any

from ..errors import InputError
from ..measures import measures_named
from ..storage.files import locate
from ..storage.replacement import replacements_in
from ..storage.store import read_header
from ..storage.work import WorkArea

STAGES = ("ingest", "spaces", "radii", "index", "count", "measures", "regions", "summary")
"""Those of the two papers' measures. Other measures add their own."""


def store_status(path: str) -> dict[str, Any]:
    url = locate(path)
    header = read_header(url)
    if header is None:
        raise InputError(f"There is no daskcomplexity store at {url}. Give the --output of a run.")
    # An overwrite that has begun is what the caller is waiting for.
    working, header = next(iter(replacements_in(url)), (url, header))
    finished, measures = "summary" in header, header.get("settings", {}).get("measures", ["mrca"])
    steps: dict[str, list[tuple[int, int]]] = {}
    for step, progress in ({} if finished else WorkArea(working, header["run"]).progress()).items():
        steps.setdefault(step.partition(".")[0], []).append(progress)
    expected = {"ingest", "summary", *(name for measure in measures_named(measures) for name in measure.stages)}
    names = [name for name in STAGES if name in expected or name in steps]
    latest = max((position for position, name in enumerate(names) if name in steps), default=0)

    def stage(name: str, passed: bool) -> dict[str, Any]:
        done, tasks = (sum(progress[k] for progress in steps.get(name, ())) for k in (0, 1))
        begun = name in steps or name == names[0]
        state = "done" if finished or (passed and done == tasks) else "begun" if begun else "waiting"
        return {"name": name, "state": state, "done": done, "tasks": tasks}

    stages = [stage(name, position < latest) for position, name in enumerate(names)]
    stages[-1:-1] = [stage(name, "summary" in steps) for name in steps if name not in (*STAGES, "tidy")]
    return {
        "store": url,
        "finished": finished and working == url,
        "replacing": working != url,
        "rows": header["summary"]["rows"] if finished else None,
        "stages": stages,
    }
