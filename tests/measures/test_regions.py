"""k-means over many chunks."""

import numpy as np
import pytest
from helpers import analyze, small_blocks, wavy
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from daskcomplexity.measures.mrca import profiles, regions


def test_joined_chunks_give_fewer_parts_and_the_same_regions(monkeypatch):
    fitted, profile_array = [], regions.profile_array

    def noting(*arguments):
        parts = profile_array(*arguments)
        fitted.append((parts.npartitions, parts.compute(scheduler="sync")))
        return parts

    monkeypatch.setattr(regions, "profile_array", noting)
    monkeypatch.setattr(profiles, "_SAMPLE_ROWS", 200)
    results = []
    for fan_out in (128, 2):
        with small_blocks(8, fan_out):
            results.append(analyze(*wavy(33 * 8 - 5, 2), measures="mrca"))
    assert [parts for parts, _ in fitted] == [33, 17]
    np.testing.assert_array_equal(fitted[0][1], fitted[1][1])
    np.testing.assert_array_equal(*(result.region.compute() for result in results))


def test_dask_ml_fits_a_small_table_too_and_agrees_with_scikit_learn(monkeypatch):
    k_means, fitted_rows = regions.load_k_means(), []

    def watched(rows, *arguments, **options):
        fitted_rows.append(len(rows))
        return k_means(rows, *arguments, **options)

    monkeypatch.setattr(regions, "load_k_means", lambda: watched)
    result = analyze(*wavy(600, 2), measures="mrca")
    expected = KMeans(3, n_init=10, random_state=0, tol=0).fit_predict(result.profile.compute())
    assert set(fitted_rows) == {600} and adjusted_rand_score(expected, result.region.compute()) == 1


def test_k_means_goes_on_from_its_last_centres(monkeypatch, tmp_path):
    monkeypatch.setattr(profiles, "_SAMPLE_ROWS", 30)
    data, k_means, starts, stop_at = wavy(600, 2), regions.load_k_means(), [], [None]

    def watched(*arguments, init, **options):
        if len(starts) == stop_at[0]:
            raise KeyboardInterrupt
        starts.append(init.tolist())
        return k_means(*arguments, init=init, **options)

    monkeypatch.setattr(regions, "load_k_means", lambda: watched)
    expected, whole = analyze(*data, measures="mrca"), starts.copy()
    starts.clear()
    stop_at[0] = 2
    with pytest.raises(KeyboardInterrupt):
        analyze(*data, measures="mrca", output=tmp_path)
    stop_at[0] = None
    np.testing.assert_array_equal(analyze(*data, measures="mrca", output=tmp_path).region, expected.region)
    assert starts == whole and len(whole) > 2


def test_regions_are_ranked_by_their_rows_even_if_their_centres_mislead(monkeypatch):
    expected = analyze(*wavy(600, 2), measures="mrca")
    monkeypatch.setattr(regions, "mri", lambda centres: centres.sum(axis=1))
    found = analyze(*wavy(600, 2), measures="mrca")
    region, mri = found.region.compute(), found.mri.compute()
    assert mri[region == 0].mean() < mri[region == 1].mean() < mri[region == 2].mean()
    np.testing.assert_array_equal(region, expected.region)
    np.testing.assert_array_equal(found._stored.read("centroids"), expected._stored.read("centroids"))


def test_counts_that_fall_back_to_exact_get_the_regions_of_an_exact_run(monkeypatch):
    monkeypatch.setattr(profiles, "_SAMPLE_ROWS", 300)
    data, options = wavy(9000, 12), {"measures": "mrca", "n_components": None}
    fallen_back = analyze(*data, method="sampled", min_neighbors=1024, max_rung_pairs=1, **options)
    exact = analyze(*data, method="exact", **options)
    assert fallen_back.summary["method"] == "exact"
    np.testing.assert_array_equal(fallen_back._stored.read("centroids"), exact._stored.read("centroids"))


@pytest.mark.slow
def test_sampled_counts_get_nearly_the_regions_of_converged_k_means():
    result = analyze(*wavy(300_000, 2), measures="mrca", method="sampled")
    assert result.summary["sampling"]["probe"]["method"] == "sampled"
    rows, region = result.profile.compute(), result.region.compute()
    converged = KMeans(3, init=np.array([rows[region == k].mean(axis=0) for k in range(3)]), tol=0).fit_predict(rows)
    assert np.mean(converged != region) < 0.005
