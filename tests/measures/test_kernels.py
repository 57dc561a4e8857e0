"""The compiled formulas, against the plain ones."""

import naive
import numpy as np
import pytest

from daskcomplexity.measures.mrca import formulas, kernels

RNG = np.random.default_rng(0)
NEIGHBORS = (RNG.poisson(RNG.lognormal(-3, 3, (500, 1)) * np.arange(1, 31) ** 3)).astype("i4")
RIVALS = RNG.binomial(NEIGHBORS, RNG.random((500, 1))).astype("i4")


def test_compiled_scores_keep_their_bits():
    share, label_p = RNG.random((2, 500))
    counts = NEIGHBORS.astype(float), RIVALS.astype(float)
    profiles, chance, hardness = kernels.sharp_scores(NEIGHBORS, RIVALS, share, label_p)
    np.testing.assert_array_equal(profiles, formulas.profile(*counts, "sharp"))
    np.testing.assert_array_equal(chance, formulas.chance_mri(counts[0], share, "sharp"))
    np.testing.assert_array_equal(hardness, formulas.hardness(*counts, label_p))


@pytest.mark.parametrize(("probe", "weight"), [("sharp", 1.0), ("fuzzy", 1.0), ("sharp", 3.0), ("fuzzy", 0.2)])
def test_the_error_of_mri_is_its_spread_over_samples(probe, weight):
    rng, scales = np.random.default_rng(0), np.repeat([1.0, 4, 16], 4)
    classmates, rivals = 300 * np.arange(1, 13), 60 * np.arange(1, 13) ** 2
    same, different = (rng.binomial(rows, 1 / scales, (4000, 12)) * scales for rows in (classmates, rivals))
    spread = naive.mri(naive.profile(same + weight * different, weight * different, probe == "fuzzy")).std()
    stated = kernels.mri_error(same + different, different, np.tile(scales, (4000, 1)), probe, weight)
    assert stated.mean() == pytest.approx(spread, rel=0.04)
