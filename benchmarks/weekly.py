"""The weekly job: how seldom drift is a false alarm, how often a real change is found, and what the filter gains.

A whole run on 2,000,000 rows takes minutes, so the drift parts read each table once, and hand samples of its stored
rows straight to the statistics.
"""

from dataclasses import replace

import datasets
import numpy as np
import pandas as pd
from common import run_parts, wavy
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import daskcomplexity as dc
from daskcomplexity.measures.drift import find_drift, outside_notice
from daskcomplexity.measures.drift.census import Census, merged, tally_rows
from daskcomplexity.measures.drift.outside import build_fence, lie_outside
from daskcomplexity.result import stored_run
from daskcomplexity.search.distance import Distance
from daskcomplexity.storage.table import join_rows, load_levels

SEEDS, SMALL, LARGE = range(20), 2_000, 2_000_000


class Population:
    """A table's stored rows, from which weeks are drawn."""

    def __init__(self, X, y):
        result = dc.analyze(X, y, measures="duplicates")  # Its temporary store lasts as long as it does.
        stored = stored_run(result)
        self.table, self.target, self.levels = stored.table, stored.target, load_levels(stored.store)
        self.robust = Distance.load(stored.store).robust
        self.rows = join_rows([stored.rows(chunk) for chunk in self.table.chunks])

    def two_weeks(self, size, seed):
        """They share no row, unless the table is too small for that: then rows are drawn with replacement."""
        picks = np.random.default_rng(seed).choice(self.table.rows, 2 * size, replace=2 * size > self.table.rows)
        return [self.rows.take(week)._replace(row=np.arange(size)) for week in picks.reshape(2, -1)]

    def census(self, rows):
        class_rows = np.bincount(rows.label, minlength=len(self.target.classes)).tolist()
        table = replace(self.table, rows=len(rows.row))
        tallies = (tally_rows(table, rows.take(table.span(chunk)), None, 0) for chunk in table.chunks)
        return Census(table, replace(self.target, class_rows=class_rows), self.levels, merged(tallies))


def tables(data):
    if data:
        yield from ((name, datasets.keel(data, name)) for name in ("spambase", "shuttle"))
        yield from ((read.__name__, read(data)) for read in (datasets.adult, datasets.mammography, datasets.flights))
        yield "banking", datasets.banking(data)


def _report_alarms(name, population, size):
    alarms, outside = [], []
    for seed in SEEDS:
        weeks = population.two_weeks(size, seed)
        before, after = map(population.census, weeks)
        marks = lie_outside(build_fence(before, population.robust, 0), after.table, weeks[1].take(slice(20_000)))
        notices = find_drift(before, after, 0).notices() + outside_notice(size, round(marks.mean() * size), size)
        alarms += [notice.text for notice in notices[:1]]
        outside.append(marks.mean())
    quiet = f"nothing in {len(SEEDS) - len(alarms)} of {len(SEEDS)} seeds (target 19)"
    print(f"{name}, {size:,} rows: {quiet}; {np.mean(outside):.2%} of rows outside", *alarms, sep="\n  ")


def false_alarms(data, scratch):
    _report_alarms("heavy-tailed", Population(*wavy(80_000, 10, kind="heavy-tailed")), SMALL)
    for name, table in tables(data):
        _report_alarms(name, Population(*table), SMALL)


def false_alarms_large(data, scratch):
    _report_alarms("heavy-tailed", Population(*wavy(2 * LARGE, kind="heavy-tailed")), LARGE)
    if data:
        _report_alarms("flights", Population(*datasets.flights(data)), LARGE)


def lost_labels(data, scratch):
    """70% of the positives are relabelled negative, or else dropped, which must not be blamed on the labels."""
    for read in (datasets.adult, datasets.mammography, datasets.flights) if data else ():
        population = Population(*read(data))
        for size in (SMALL, 5_000):
            found = pd.DataFrame(0, ["relabelled", "dropped"], ["share", "labels"])
            for seed in SEEDS[:10]:
                before, after = population.two_weeks(size, seed)
                hit = (after.label == 1) & (np.random.default_rng(seed).random(size) < 0.7)
                for how, rows in zip(found.index, (after._replace(label=after.label * ~hit), after.take(~hit))):
                    drift = find_drift(population.census(before), population.census(rows), 0)
                    found.loc[how, list({change.kind for change in drift.classes})] += 1
            print(f"{read.__name__}, {size:,} rows, of 10 seeds: {found.to_dict('index')}")


def lost_correlations(data, scratch):
    """One of a table's two most correlated numeric columns is shuffled. Both must be listed."""
    for name, table in tables(data):
        population = Population(*table)
        if len(population.table.numeric) < 2:
            continue
        is_date = [column["kind"] == "date" for column in population.table.numeric]
        numbers = np.where(is_date, np.nan, population.two_weeks(SMALL, 0)[0].numeric)
        correlations = pd.DataFrame(numbers).corr("spearman").abs().fillna(0).to_numpy()
        pair = np.unravel_index(np.triu(correlations, 1).argmax(), correlations.shape)
        names, found = {population.table.numeric[column]["name"] for column in pair}, 0
        for seed in SEEDS[:10]:
            before, after = population.two_weeks(SMALL, seed)
            after.numeric[:, pair[0]] = np.roll(after.numeric[:, pair[0]], 1)
            changes = find_drift(population.census(before), population.census(after), 0).columns
            found += names <= {change.subject for change in changes}
        print(f"{name}, a correlation of {correlations[pair]:.2f}: both columns listed in {found} of 10 seeds")


def filter_flips(data, scratch):
    """Accuracy on clean test rows, with 20% of the training labels flipped. Both must rise on six of seven tables."""
    models = DecisionTreeClassifier(random_state=0), make_pipeline(StandardScaler(), KNeighborsClassifier(5))
    for name in datasets.KEEL if data else ():
        X, y = datasets.keel(data, name)
        X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0, stratify=y)
        random, classes = np.random.default_rng(0), y.max() + 1
        noisy = np.where(random.random(len(y)) < 0.2, (y + random.integers(1, classes, len(y))) % classes, y)
        sampler = dc.ComplexityFilter()
        training = (X, noisy), sampler.fit_resample(X, noisy)
        tree, near = ([model.fit(*rows).score(X_test, y_test) for rows in training] for model in models)
        dropped = (noisy != y)[sampler.filtered_indices_]
        print(
            f"{name}: tree {tree[0]:.3f} to {tree[1]:.3f}, 5 neighbours {near[0]:.3f} to {near[1]:.3f}; dropped "
            f"{len(dropped) / len(y):.1%} of rows, of which {dropped.mean():.0%} were flipped"
        )


def filter_clean(data, scratch):
    """Average precision on mammography as it is, over five folds. The filter may cost 0.02."""
    if not data:
        return
    models = {
        "forest": RandomForestClassifier(50, random_state=0),
        "tree": DecisionTreeClassifier(random_state=0),
        "5 neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier(5)),
    }
    X, y = datasets.mammography(data)
    scores = {name: [] for name in models}
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        training = (X.iloc[train], y[train]), dc.ComplexityFilter().fit_resample(X.iloc[train], y[train])
        for name, model in models.items():
            predicted = (model.fit(*rows).predict_proba(X.iloc[test])[:, 1] for rows in training)
            scores[name].append([average_precision_score(y[test], probabilities) for probabilities in predicted])
    for name, by_fold in scores.items():
        print("{}: {:.3f} to {:.3f}".format(name, *np.mean(by_fold, axis=0)))


if __name__ == "__main__":
    run_parts(__doc__, [false_alarms, false_alarms_large, lost_labels, lost_correlations, filter_flips, filter_clean])
