import numpy as np
import pytest

from daskcomplexity.engine.executor import Executor
from daskcomplexity.engine.shuffle import Route, deliver, receive, send
from daskcomplexity.storage.lifecycle import Claim, new_header
from daskcomplexity.storage.store import FORMAT

ROWS = 50


def shuffle(folder, blocks, destination_of):
    store = Claim.start(str(folder), new_header({"format": FORMAT}, [])).store
    executor, route = Executor(lambda: None), Route(np.dtype([("to", "i4"), ("row", "i4")]), blocks, 8, ROWS)
    records = np.zeros(blocks * ROWS, route.dtype)
    records["row"] = np.arange(len(records))
    records["to"] = destination_of(records["row"])
    pieces = executor.step(store, "move", send, [(route, part) for part in np.split(records, blocks)])
    parcels = deliver(executor, store, route, "move", pieces)
    for block, parcel in enumerate(parcels):
        assert receive(store, route, parcel)["row"].tolist() == np.flatnonzero(records["to"] == block).tolist()
    moves = {step: done for step, (done, _) in store.work.progress().items() if step.startswith("move")}
    outcomes = [store.work.marker(f"{step}/{k}")[0] for step, done in moves.items() for k in range(done)]
    assert [step for step in moves if store.work.files.exists(f"{step}/0")] == [parcels[0].step]
    return {
        "tasks": len(outcomes),
        "objects": sum(path.is_file() for path in folder.rglob("*")),
        "segments": sum(len(found[0]) for found in outcomes),
        "largest": max(sum(found[2]) for found in outcomes),
    }


@pytest.mark.parametrize("order", ["scattered", "sorted"])
def test_work_grows_in_step_with_the_blocks(tmp_path, order):
    small, large = (
        shuffle(tmp_path / str(blocks), blocks, lambda row, n=blocks: row // ROWS if order == "sorted" else row * 7 % n)
        for blocks in (16, 64)
    )
    assert large["tasks"] <= 4.5 * small["tasks"] and large["objects"] <= 4.5 * small["objects"]
    assert large["segments"] <= 8 * large["tasks"]
    assert large["largest"] < 2 * ROWS
