"""A baseline that was read with other spellings or other keys shows no drift for that."""

import numpy as np
from helpers import analyze, wavy_frame

from daskcomplexity.engine.choice import executor_for
from daskcomplexity.measures.drift import find_drift
from daskcomplexity.measures.drift.census import take_census
from daskcomplexity.result import stored_run


def census(spell, **options):
    frame = wavy_frame(400, 2)
    frame = frame.assign(n=np.arange(400), town=np.resize([spell("oslo"), spell("bern")], 400))
    frame["y"] = frame["y"].map({0: spell("no"), 1: spell("yes")})
    result = analyze(frame, label="y", measures="duplicates", **options)
    return take_census(executor_for(None), stored_run(result).store, 0)


def test_other_spellings_and_a_carried_counter_are_no_drift():
    before = census(str.lower, features=["c0", "c1", "n", "town"])
    assert not find_drift(before, census(str.title), 0).as_summary()["drifted"]
    kept = find_drift(before, census(str.title, keep_spellings=True), 0).as_summary()
    assert kept["columns"] and kept["classes"]
