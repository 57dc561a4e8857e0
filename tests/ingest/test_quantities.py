"""Which labels are read as quantities, which as codes, and which are refused."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import analyze_by_default, dataset, small_blocks

import daskcomplexity as dc
from daskcomplexity.cli import main
from daskcomplexity.ingest.bands import band_edges, band_names
from daskcomplexity.ingest.label_order import strengths

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 40, 800)
SCATTERED = RANDOM.standard_normal((40, 3))[CODES] + 0.7 * RANDOM.standard_normal((800, 3))
X = RANDOM.standard_normal((800, 3))
AMOUNTS = 50 + 10 * X[:, 0] + 5 * RANDOM.standard_normal(800)
COUNTS = np.rint(AMOUNTS).astype(int)


def read(*arguments, **options):
    result = analyze_by_default(*arguments, measures="duplicates", client=False, **options)
    return result.summary["reading"], result.to_dataframe()["label"].compute()


def as_csv(folder, labels, **options):
    pd.DataFrame(X).add_prefix("c").assign(y=labels).to_csv(folder / "table.csv", index=False, **options)
    return folder / "table.csv"


@pytest.mark.parametrize(
    ("features", "labels", "options", "task", "words"),
    [
        (X, AMOUNTS, {}, "regression", "has fractions"),
        (X, COUNTS, {}, "regression", "near values go with like rows"),
        (SCATTERED, CODES, {}, "classification", "40 classes"),
        (X, CODES % 3, {"task": "regression"}, "regression", "as task says"),
        (X, COUNTS, {"task": "classification"}, "classification", ""),
        (X, pd.Series(pd.Categorical(COUNTS)), {}, "classification", ""),
        (X, CODES % 3 / 2, {"task": "classification"}, "classification", ""),
        (X, COUNTS // 10, {}, "classification", ""),
    ],
    ids=["fractions", "counts", "codes", "told so", "told not", "categories", "half stars", "ratings"],
)
def test_the_label_keeps_its_values_and_says_how_it_was_read(features, labels, options, task, words):
    reading, stored = read(features, labels, **options)
    assert reading["task"] == task and words in " ".join(reading["notes"])
    assert stored.tolist() == list(labels)


def test_text_files_and_small_chunks_give_the_same_bands(tmp_path):
    labels = np.where(np.arange(800) % 9, AMOUNTS.round(2), np.nan)
    with small_blocks():
        reading, stored = read(as_csv(tmp_path, labels, decimal=",", sep=";"), label="y", decimal=",")
    np.testing.assert_array_equal(stored, labels)
    assert reading["band_edges"] == read(X, labels)[0]["band_edges"]
    np.testing.assert_allclose(reading["band_edges"], np.nanquantile(labels, [0.2, 0.4, 0.6, 0.8]), atol=0.2)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (CODES, "do not show whether their order matters.*--task regression"),
        (["unknown", *COUNTS[1:]], '"unknown" at row 0.*--na-values'),
        ([*AMOUNTS[1:], "<5"], '"<5" at row 799'),
        ([f"${count}" for count in COUNTS], "plain numbers"),
        (["1,5", "2,25"] * 400, "plain numbers"),
        (np.full(800, 2.5), "2.5 in every row"),
    ],
    ids=["no evidence", "a word", "a bound", "money", "decimal commas", "constant"],
)
def test_a_doubtful_label_is_refused(labels, message, tmp_path):
    with pytest.raises(dc.InputError, match=message):
        read(as_csv(tmp_path, labels), label="y")


def test_a_job_reads_the_label_as_its_baseline_did(tmp_path, capsys):
    baseline = tmp_path / "baseline.zarr"
    read(as_csv(tmp_path, COUNTS), label="y", output=baseline)
    main(
        [
            "analyze",
            str(as_csv(tmp_path, CODES)),
            "--label=y",
            "--measures=duplicates",
            f"--baseline={baseline}",
            "--json",
        ]
    )
    assert json.loads(capsys.readouterr().out)["reading"]["task"] == "regression"


def test_codes_are_never_taken_for_a_quantity_by_luck():
    for seed in range(30):
        rng = np.random.default_rng(seed)
        classes, columns = rng.integers(21, 100), rng.choice([1, 5, 40])
        labels = rng.choice(classes, 1500, p=rng.dirichlet(np.full(classes, 1.5)))
        numbers = rng.standard_normal((classes, columns))[labels] + rng.standard_normal((1500, columns))
        order, identity = strengths(numbers, labels[:, None].astype(np.int32), labels.astype(float))
        assert order < identity, seed


def test_a_common_value_has_a_band_of_its_own():
    values = np.append(np.zeros(900), np.arange(1.0, 101))
    assert band_edges(values, [0, 100]) == [0, 25, 50, 75]
    assert band_names([1.00001, 1.00002]) == ["up to 1.00001", "1.00001 to 1.00002", "over 1.00002"]


@pytest.mark.slow
def test_intents_stay_classes_even_in_alphabetical_order():
    frame = pd.read_csv(dataset("banking77.csv")).sample(4000, random_state=0)
    intent = min(frame, key=lambda name: abs(frame[name].nunique() - 77))
    assert read(frame[["text"]], pd.factorize(frame[intent], sort=True)[0])[0]["task"] == "classification"
