"""Which rows may predict which."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze

from daskcomplexity.learning.folds import FOLDS, FoldPlan, group_keys
from daskcomplexity.learning.learner import load_learner

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def table(rows, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).standard_normal((rows, 3)), columns=list("abc"))
    return frame.assign(y=frame.a > 0)


@pytest.mark.parametrize("sizes", [[500, 500], [900, 50, 50], [100] * 5, [40] * 25, [400, 400] + [1] * 1200])
def test_groups_are_dealt_evenly(sizes):
    for seed in range(10):
        keys = group_keys(np.repeat(np.arange(len(sizes)), sizes), seed)
        plan = FoldPlan.of_groups(keys, seed)
        folds = plan.fold_of(keys)
        assert len(set(folds)) == min(len(sizes), FOLDS)
        assert pd.Series(folds).groupby(keys).nunique().max() == 1
        assert np.bincount(folds).max() <= len(keys) / FOLDS + max(sizes) * (1 - 1 / FOLDS)
        assert FoldPlan.from_json(json.loads(json.dumps(plan.to_json()))) == plan


@pytest.mark.parametrize(("moments", "tested"), [(1000, 3), (7, 3), (3, 2), (2, 1), (1, 0)])
def test_forward_folds_train_only_on_the_past(moments, tested):
    times = np.random.default_rng(0).integers(0, moments, 3000).astype(float)
    splits = list(FoldPlan.in_order(times, forward=True).splits(times))
    assert len(splits) == tested
    for train, test in splits:
        np.testing.assert_array_equal(train, times < times[test].min())
    assert not splits or times[splits[-1][1]].max() == times.max()


def test_two_groups_fall_in_two_folds_and_score_uses_them():
    frame = table(400).assign(site=np.arange(400) % 2)
    # With this seed, a hash alone puts both groups in one fold.
    hashed = pd.util.hash_array(np.array(["0", "1"], object), categorize=False).view(np.int64)
    seed = next(seed for seed in range(99) if len(set(FoldPlan(seed).fold_of(group_keys(hashed, seed)))) == 1)
    result = analyze(frame, label="y", group="site", measures="model", random_state=seed)
    assert result.summary["model"]["accuracy"] > 0.9
    np.testing.assert_array_equal(result.score(frame, label="y").confidence, result.confidence)


@pytest.mark.parametrize(("copies", "by_group"), [(3, True), (15, False)])
def test_no_row_is_predicted_from_its_copy_in_another_group(copies, by_group):
    rng = np.random.default_rng(0)
    frame = pd.concat([table(300).assign(y=rng.integers(0, 2, 300))] * copies, ignore_index=True)
    result = analyze(frame.assign(batch=rng.integers(0, 200, len(frame))), label="y", group="batch", measures="model")
    assert not result.summary["model"]["beats_chance"] and result.summary["model"]["enough_rows"]
    assert load_learner(result._stored.store).plan.by_group == by_group
