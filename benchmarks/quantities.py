"""Quantities: R² against LightGBM, wrong values against cleanlab, and noise. ROWS in the environment cuts tables."""

import os
import time

import lightgbm
import numpy as np
import pandas as pd
from common import run_parts
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

import daskcomplexity as dc

ROWS = int(os.environ.get("ROWS", 10**9))
SEEDS = int(os.environ.get("SEEDS", 3))
KNOWN_AT_TAKE_OFF = [
    *("month", "day", "dep_time", "sched_dep_time", "dep_delay", "sched_arr_time", "carrier", "flight", "tailnum"),
    *("origin", "dest", "distance", "hour", "minute", "time_hour"),
]


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def analysed(frame, label, **options):
    """The other default measures change nothing in the model."""
    return dc.analyze(frame, label=label, measures="model", client=False, **options)


def for_lightgbm(features):
    """Text as categories, and a date as a number, an hour and a weekday."""
    columns = {}
    for name, column in features.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            parts = {"": column.astype("int64"), "_hour": column.dt.hour + column.dt.minute / 60}
            columns |= {name + part: values for part, values in (parts | {"_weekday": column.dt.day_of_week}).items()}
        else:
            columns[name] = column if pd.api.types.is_numeric_dtype(column) else column.astype("category")
    return pd.DataFrame(columns)


def by_lightgbm(features, values, rounds=100, **options):
    """Five folds. As in ours, exact copies share a fold."""
    X, predicted = for_lightgbm(features), np.empty(len(values))
    folds = pd.util.hash_pandas_object(features, index=False).to_numpy() % 5
    for tested in (folds == fold for fold in range(5)):
        data = lightgbm.Dataset(X[~tested], values[~tested])
        model = lightgbm.train({"num_threads": 1, "verbosity": -1, **options}, data, rounds)
        predicted[tested] = model.predict(X[tested], num_threads=1)
    return predicted


def against_lightgbm(name, frame, label):
    frame = frame[:ROWS]
    result, seconds = timed(analysed, frame, label)
    model, values = result.summary["model"], frame[label].to_numpy(float)
    print(f"{name}, {len(frame):,} rows: {result.summary['verdict']['word']}. {result.summary['verdict']['sentence']}")
    print(f"  ours: R² {model['r2']:.4f}, MAE {model['mae']:.2f}, {seconds:.0f} CPU-seconds")
    print(f"  the median: MAE {model['baseline_mae']:.2f}; suspects: {model['suspects']:,}; zones: {model['zoned_by']}")
    for title, options in (("LightGBM", {}), ("LightGBM, 200 trees of 255 leaves", {"rounds": 200, "num_leaves": 255})):
        predicted, seconds = timed(by_lightgbm, frame.drop(columns=label), values, **options)
        error = np.abs(predicted - values).mean()
        print(f"  {title}: R² {r2_score(values, predicted):.4f}, MAE {error:.2f}, {seconds:.0f} CPU-seconds")


def diamonds(data, scratch):
    if data is None:
        return print("Skipped: give --data.")
    against_lightgbm("diamonds", pd.read_parquet(data / "diamonds.parquet"), "price")


def new_york_flights(data, scratch):
    if data is None:
        return print("Skipped: give --data.")
    frame = pd.read_csv(data / "flights.csv.zip", parse_dates=["time_hour"]).dropna(subset="arr_delay")
    against_lightgbm("New York's flights", frame[[*KNOWN_AT_TAKE_OFF, "arr_delay"]], "arr_delay")


def long_flights(data, scratch):
    if data is None:
        return print("Skipped: give --data.")
    against_lightgbm("flights", pd.read_parquet(data / "flights-3m.parquet"), "delay")


def noise(data, scratch):
    """Shuffled prices on diamonds' columns, and random values of three shapes on random columns."""
    stones = None if data is None else pd.read_parquet(data / "diamonds.parquet")
    shapes = {
        "normal": lambda rng: rng.standard_normal(1000),
        "heavy-tailed": lambda rng: rng.lognormal(0, 2, 1000),
        "mostly zero": lambda rng: rng.lognormal(0, 1, 1000) * (rng.random(1000) < 0.1),
    }
    for name in [*(["shuffled prices"] if data else []), *shapes]:
        words, suspects = [], 0
        for seed in range(20):
            rng = np.random.default_rng(seed)
            if name in shapes:
                frame = pd.DataFrame(rng.standard_normal((1000, 8))).add_prefix("c").assign(price=shapes[name](rng))
            else:
                frame = stones.sample(3000, random_state=seed)
                frame["price"] = rng.permutation(frame["price"])
            summary = analysed(frame, "price", task="regression").summary
            words.append(summary["verdict"]["word"])
            suspects += summary["model"]["suspects"]
        print(f"{name}: noise in {words.count('noise')} of 20, with {suspects} suspects in all")


def by_cleanlab(values, predicted):
    """Its default score lists half of all rows as each row's neighbours, which needs over 20 GB for the diamonds. So
    it is given random parts of the table."""
    from cleanlab.regression.rank import get_label_quality_scores

    scores, shuffled = np.empty(len(values)), np.random.default_rng(0).permutation(len(values))
    for rows in np.array_split(shuffled, -(-len(values) // 7500)):
        scores[rows] = -get_label_quality_scores(values[rows], predicted[rows])
    return scores


def rankings(frame, label):
    """Our result, and each way's score for how wrong a row's value is."""
    from cleanlab.regression.learn import CleanLearning

    result, values, features = analysed(frame, label), frame[label].to_numpy(float), frame.drop(columns=label)
    X = pd.get_dummies(features, dtype=float).to_numpy()
    peer = CleanLearning(lightgbm.LGBMRegressor(n_jobs=1, verbosity=-1), seed=0)
    return result, {
        "ours": result.suspicion.compute(),
        "cleanlab's scores, on LightGBM's predictions": by_cleanlab(values, by_lightgbm(features, values)),
        "cleanlab's scores, on ours": by_cleanlab(values, result.suggested.compute()),
        "cleanlab's CleanLearning, with LightGBM": -peer.find_label_issues(X, values)["label_quality"].to_numpy(),
        "the size of our residual": np.abs(result.residual.compute()),
    }


def show_rankings(title, trials):
    """Each trial is a table, its label and which rows are wrong. Figures are means over the trials."""
    figures, counts = {}, []
    for frame, label, wrong in trials:
        result, scores = rankings(frame, label)
        for name, score in scores.items():
            figures.setdefault(name, []).append((roc_auc_score(wrong, score), average_precision_score(wrong, score)))
        suspect, estimate = result.suspect.compute(), result.summary["model"]["wrong_labels"] or np.nan
        counts.append(
            (wrong.mean(), estimate, suspect.sum(), wrong[suspect].sum() / max(suspect.sum(), 1), suspect[wrong].mean())
        )
    print(
        "{}: {:.2%} wrong, estimated {:.2%}; {:.0f} suspects, precision {:.2f}, recall {:.2f}".format(
            title, *np.mean(counts, axis=0)
        )
    )
    for name, pairs in figures.items():
        print("  {}: AUC {:.3f}, average precision {:.3f}".format(name, *np.mean(pairs, axis=0)))


def with_swaps(frame, label, seed):
    """5% of the rows pass their values on to each other."""
    given = frame[label].to_numpy().copy()
    rows = np.random.default_rng(seed).choice(len(given), len(given) // 20, replace=False)
    given[rows] = given[np.roll(rows, 1)]
    return frame.assign(**{label: given}), label, given != frame[label].to_numpy()


def swapped(data, scratch):
    if data is None:
        return print("Skipped: give --data.")
    stones = pd.read_parquet(data / "diamonds.parquet")[:ROWS]
    show_rankings("all diamonds", (with_swaps(stones, "price", seed) for seed in range(SEEDS)))
    samples = (stones.sample(min(6000, len(stones)), random_state=seed) for seed in range(SEEDS))
    show_rankings("6,000 diamonds", (with_swaps(sample, "price", seed) for seed, sample in enumerate(samples)))


def air_quality(data, scratch):
    """Real errors, of a sensor that reads low. Then the true readings, with swaps."""
    if data is None:
        return print("Skipped: give --data.")
    air = pd.read_csv(data / "airquality_co.csv", index_col=0)
    wrong = air.pop("true_error").to_numpy() == 1
    show_rankings("airquality_co", [(air.drop(columns="true_label"), "given_label", wrong)])
    show_rankings("its true values, 5% swapped", [with_swaps(air.drop(columns="given_label"), "true_label", 0)])


if __name__ == "__main__":
    run_parts(__doc__, [diamonds, new_york_flights, long_flights, noise, swapped, air_quality])
