"""The holdouts on related and on independent rows: python benchmarks/holdouts.py [PART ...] --data FOLDER.

HOLDOUT_SEEDS sets the number of seeds for each independent table, and FLIGHT_ROWS the number of flights.
"""

import os
import time
from contextlib import contextmanager
from unittest import mock

import datasets
import numpy as np
import pandas as pd
from common import run_parts
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import daskcomplexity as dc
from daskcomplexity.measures.model import holdouts as model_holdouts

SEEDS = int(os.environ.get("HOLDOUT_SEEDS", "5"))
FLIGHT_ROWS = int(os.environ.get("FLIGHT_ROWS", "3000000"))


def share_prices(data):
    """Whether the index is higher 20 trading days on, from its level and its past returns."""
    days = pd.read_csv(data / "sp500.csv", parse_dates=["Date"])
    frame = days[["Date", "Close"]].assign(**{f"return_{lag}": days.Close.pct_change(lag) for lag in (1, 5, 20, 60)})
    return frame.assign(y=days.Close.shift(-20) > days.Close)[60:-20].reset_index(drop=True)


def visits(data):
    frame = pd.read_csv(data / "pbcseq.csv")
    return frame.assign(y=frame.status == 2).drop(columns=["status", "futime"])


def deaths(data):
    return pd.read_csv(data / "flchain.csv").rename(columns={"death": "y"})


def peer_auc(frame, splits):
    """The mean AUC over the splits of scikit-learn's boosted trees."""
    X, y = frame.drop(columns="y"), frame.y.to_numpy()
    X = X.apply(lambda column: column if column.dtype.kind in "fiub" else pd.factorize(column, sort=True)[0])
    areas = []
    for train, test in splits:
        model = HistGradientBoostingClassifier(random_state=0).fit(X.iloc[train], y[train])
        areas.append(roc_auc_score(y[test], model.predict_proba(X.iloc[test])[:, 1]))
    return np.mean(areas)


def forward(frame):
    return TimeSeriesSplit(3, test_size=len(frame) // 5).split(frame)


@contextmanager
def cpu_of_holdouts(spent):
    """Append the CPU seconds of each run's holdouts. They run on local threads, when nothing else does."""
    run_holdouts = model_holdouts.run_holdouts

    def counted(*arguments):
        began = time.process_time()
        found = run_holdouts(*arguments)
        spent.append(time.process_time() - began)
        return found

    with mock.patch.object(model_holdouts, "run_holdouts", counted):
        yield


def analyzed(frame, **options):
    """The summary, the holdouts' CPU seconds, and those of the rest of the run."""
    spent, began = [], time.process_time()
    with cpu_of_holdouts(spent):
        summary = dc.analyze(frame, label="y", measures="model", **options).summary
    return summary, sum(spent), time.process_time() - began - sum(spent)


def warm_up():
    """Imports and compiling are no part of any table's cost."""
    frame = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"})
    analyzed(frame)
    return frame


def related(data, scratch):
    """The right holdout fails, and its AUC is within 0.04 of the peer's."""
    if data is None:
        return
    warm_up()
    prices, patients, people = share_prices(data), visits(data), deaths(data)
    anonymous, undated = patients.drop(columns="id"), prices.drop(columns="Date")
    by_patient, using_id = (
        peer_auc(frame, GroupKFold(5).split(frame, groups=patients.id)) for frame in (anonymous, patients)
    )
    no_leak = peer_auc(people.drop(columns="chapter"), KFold(5, shuffle=True, random_state=0).split(people))
    cases = [
        ("sp500", prices, {}, "later", ["Date"], peer_auc(prices, forward(prices))),
        ("sp500 with no date", undated, {}, "order", [], peer_auc(undated, KFold(5).split(undated))),
        ("pbcseq, id given as id", patients, {"id": "id"}, "new", ["id"], by_patient),
        ("pbcseq, id as a feature", patients, {}, "new", ["id"], using_id),
        ("pbcseq with no id", anonymous, {}, "order", [], by_patient),
        ("pbcseq with no id, shuffled", anonymous.sample(frac=1, random_state=0), {}, "new", ["age"], by_patient),
        ("flchain", people, {}, "without", ["chapter"], no_leak),
    ]
    print(
        "| Table | Quick model | Holdout | Fails | Its AUC | scikit-learn | Verdict | Added CPU |\n" + "|---" * 8 + "|"
    )
    for name, frame, options, kind, columns, peer in cases:
        summary, added, rest = analyzed(frame, **options)
        [found] = [
            holdout for holdout in summary["holdouts"] if (holdout["kind"], holdout["columns"]) == (kind, columns)
        ]
        print(
            f"| {name} | {summary['model']['auc']:.3f} | {kind} {' '.join(columns)} | {not found['holds']} | "
            f"{found['auc']:.3f} | {peer:.3f} | {summary['verdict']['word']} | {added / rest:.2f} |"
        )


def independent(data, scratch):
    """At most one false alarm in 50 runs, and the holdouts add at most half to the model's CPU."""
    if data is None:
        return
    read = {name: datasets.keel(data, name) for name in datasets.KEEL} | {"adult": datasets.adult(data)}
    tables = {name: X.assign(y=y) for name, (X, y) in read.items()} | {"breast cancer": warm_up()}
    tables["lending_club"] = pd.read_csv(data / "lending_club.csv").rename(columns={"Class": "y"})
    print("| Table | Holdouts tried | Runs with a false alarm | Added CPU |\n|---|---|---|---|")
    totals = np.zeros(3)
    for name, frame in tables.items():
        summaries, added, rest = zip(*(analyzed(frame, random_state=seed) for seed in range(SEEDS)))
        alarms = sum(not all(holdout["holds"] for holdout in summary["holdouts"]) for summary in summaries)
        kinds = sorted({holdout["kind"] for summary in summaries for holdout in summary["holdouts"]})
        print(f"| {name} | {', '.join(kinds)} | {alarms} of {SEEDS} | {sum(added) / sum(rest):.2f} |")
        totals += alarms, sum(added), sum(rest)
    print(f"| All | | {totals[0]:.0f} of {SEEDS * len(tables)} | {totals[1] / totals[2]:.2f} |")


def flights(data, scratch):
    """Later rows are reported for a large table. The peer learns from every earlier row."""
    if data is None:
        return
    warm_up()
    frame = pd.read_parquet(data / "flights-3m.parquet")[:FLIGHT_ROWS]
    frame = frame.assign(y=frame.delay > 15).drop(columns="delay")
    summary, added, rest = analyzed(frame, client=False)
    print(summary["verdict"]["sentence"], *(holdout["sentence"] for holdout in summary["holdouts"]), sep="\n")
    [later] = [holdout for holdout in summary["holdouts"] if holdout["kind"] == "later"]
    peer = peer_auc(frame.assign(hour=frame.date.dt.hour, weekday=frame.date.dt.weekday), forward(frame))
    print(f"Mixed {summary['model']['auc']:.3f}, later {later['auc']:.3f}, scikit-learn {peer:.3f}")
    print(f"Added CPU {added / rest:.2f}")


if __name__ == "__main__":
    run_parts(__doc__, [related, independent, flights])
