"""What a store has finished and what is left. It only reads, so it is safe while a run is going."""

from typing import Any

from ..engine.progress import STAGES
from ..errors import InputError
from ..storage.files import locate
from ..storage.store import read_header
from ..storage.work import WorkArea


def store_status(path: str) -> dict[str, Any]:
    url = locate(path)
    header = read_header(url)
    if header is None:
        raise InputError(f"There is no daskcomplexity store at {url}. Give the --output of a run.")
    finished = "summary" in header
    steps = {} if finished else WorkArea(url, header["run"]).progress()
    names = [
        name for name in STAGES if name != "regions" or "mrca" in header.get("settings", {}).get("measures", "mrca")
    ]
    counts = [[count for step, count in steps.items() if step.partition(".")[0] == name] for name in names]
    current = max((position for position, own in enumerate(counts) if own), default=0)
    stages = [
        {
            "name": name,
            "state": "done" if finished or position < current else "begun" if position == current else "waiting",
            "done": sum(done for done, _ in own),
            "tasks": sum(total for _, total in own),
        }
        for position, (name, own) in enumerate(zip(names, counts))
    ]
    return {
        "store": url,
        "finished": finished,
        "rows": header["summary"]["rows"] if finished else None,
        "stages": stages,
    }
