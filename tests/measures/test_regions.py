"""k-means over many chunks."""

import numpy as np
from helpers import analyze, small_blocks, wavy

from daskcomplexity.measures.mrca import regions


def test_joined_chunks_give_fewer_parts_and_the_same_regions(monkeypatch):
    fitted, profile_array = [], regions.profile_array

    def noting(*arguments):
        parts = profile_array(*arguments)
        fitted.append((parts.npartitions, parts.compute(scheduler="sync")))
        return parts

    monkeypatch.setattr(regions, "profile_array", noting)
    results = []
    for fan_out in (128, 2):
        with small_blocks(32, fan_out):
            results.append(analyze(*wavy(33 * 32 - 5, 2), measures="mrca"))
    assert [parts for parts, _ in fitted] == [33, 17]
    np.testing.assert_array_equal(fitted[0][1], fitted[1][1])
    np.testing.assert_array_equal(*(result.region.compute() for result in results))
