"""Both papers' experiments, and the search for flipped labels. --data is the folder of the KEEL datasets."""

import itertools
import time

import numpy as np
import pandas as pd
from common import run_parts
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import daskcomplexity as dc

FIVE = ("banana", "phoneme", "ring", "spambase", "twonorm")
METRICS = ("accuracy", "f_score", "matthews")
# Vilalta and Drissi's appendix: each term lists its variables, negative where negated.
FUNCTIONS = (
    [(1, 2, 3), (1, 2, 4), (1, 2, 5)],
    [(-1, -2, -3), (-2, 4, -3), (-3, -4, -1)],
    [(-5, -3, 6), (-6, 8, -5), (8, -3, -2)],
    [(-6, 1, 8), (8, 4, -1), (-9, -8, 1)],
)
CUBE = np.array(list(itertools.product([0, 1], repeat=9)))


def keel(data, name):
    if data is None:
        raise SystemExit("This part needs the KEEL datasets: give --data.")
    frame = pd.read_csv(data / f"{name}.dat", comment="@", header=None, skipinitialspace=True)
    return frame.iloc[:, :-1].to_numpy(float), pd.factorize(frame.iloc[:, -1])[0]


def mrca_tables(data, scratch):
    """Tables 3 to 5, at 30 radii, with a pruned entropy tree on the probe space and ten folds."""
    correlations, regions = [], []
    for name in FIVE:
        X, y = keel(data, name)
        probe = PCA(min(5, X.shape[1]), whiten=True, svd_solver="full").fit_transform(X)
        tree = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, ccp_alpha=0.002, random_state=0)
        predicted = cross_val_predict(tree, probe, y, cv=KFold(10, shuffle=True, random_state=0))
        for coverage in (0.05, 0.10, 0.15):
            result = dc.analyze(X, y, measures="mrca", space="pca", standardize=False, coverage=coverage)
            for count in (3, 4, 5):
                found = (result if count == 3 else result.recluster(count)).evaluate(predicted)
                correlations.append({"regions": count, "coverage": coverage, **found["correlation"]})
                if count == 3:
                    regions += [{"data": name, "coverage": coverage, **region} for region in found["regions"]]
    print(
        (
            -100
            * pd.DataFrame(correlations)
            .set_index(["regions", "coverage"])[list(METRICS)]
            .astype(float)
            .groupby(level=[0, 1])
            .mean()
        ).round(1)
    )
    frame = pd.DataFrame(regions)
    print(frame.query("coverage == 0.1")[["data", "name", "rows", "mri", *METRICS]].round(3).to_string(index=False))
    print(frame.query("name == 'hard'").pivot(index="data", columns="coverage", values="accuracy").round(3))


def _splits(terms, share, runs):
    y = np.any([np.all([CUBE[:, abs(k) - 1] == (k > 0) for k in term], axis=0) for term in terms], axis=0)
    orders = (np.random.default_rng(seed).permutation(len(y)) for seed in itertools.count())
    splits = (np.split(order, [round(share * len(y))]) for order in orders)
    for train, test in itertools.islice((split for split in splits if np.ptp(y[split[0]] + 0)), runs):
        yield CUBE[train], y[train], CUBE[test], y[test]


def _tree():
    return DecisionTreeClassifier(criterion="entropy", min_samples_split=3, random_state=0)


def vilalta_figure_1(data, scratch):
    """Accuracy against variation, for four functions and four training sizes, as means of 30 runs."""
    models, runs = {"tree": _tree(), "bayes": BernoulliNB(), "svm": SVC(kernel="linear")}, []
    for (function, terms), share in itertools.product(enumerate(FUNCTIONS, 1), (0.05, 0.10, 0.15, 0.20)):
        for X, y, *test in _splits(terms, share, 30):
            summary = dc.analyze(X, y, measures="variation").summary
            scores = {name: model.fit(X, y).score(*test) for name, model in models.items()}
            runs.append(
                {
                    "share": share,
                    "function": function,
                    "Υ": summary["variation"],
                    "Ψ": summary["cohesiveness"],
                    **scores,
                }
            )
    means = pd.DataFrame(runs).groupby(["share", "function"]).mean()
    print(
        means.round(3),
        means.groupby("share").apply(lambda own: own[list(models)].corrwith(own["Υ"])).round(2),
        sep="\n",
    )


def vilalta_figure_2(data, scratch):
    """Test rows scored against a 5% training set: do the tree's errors have high variation and low cohesiveness?"""
    for function in (1, 4):
        frames = []
        for X, y, new, truth in _splits(FUNCTIONS[function - 1], 0.05, 10):
            scored = dc.analyze(X, y, measures="variation").score(new, truth).to_dataframe().compute()
            frames.append(scored.assign(wrong=_tree().fit(X, y).predict(new) != truth))
        rows, names = pd.concat(frames), ["variation", "cohesiveness"]
        areas = {name: round(roc_auc_score(rows["wrong"], rows[name]), 3) for name in names}
        print(
            f"function {function}: ROC AUC for errors {areas}", rows.groupby("wrong")[names].mean().round(3), sep="\n"
        )


def flipped_labels(data, scratch):
    """ROC AUC for finding 5% of flipped labels, as the mean of three seeds."""
    from cleanlab.rank import get_label_quality_scores

    def disagreement(X, y):
        return (y[NearestNeighbors(n_neighbors=50).fit(scale(X)).kneighbors(return_distance=False)] != y[:, None]).mean(
            1
        )

    def cleanlab(X, y):
        model, folds = HistGradientBoostingClassifier(random_state=0), KFold(5, shuffle=True, random_state=0)
        return -get_label_quality_scores(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))

    areas, seconds = [], dict.fromkeys(("ours", "disagreement", "cleanlab"), 0.0)
    for name, seed in itertools.product((*FIVE, "satimage", "shuttle"), range(3)):
        (X, y), rng, scores = keel(data, name), np.random.default_rng(seed), {}
        flipped = rng.random(len(y)) < 0.05
        noisy = np.where(flipped, (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1), y)
        for method, find in zip(
            seconds, (lambda X, y: dc.analyze(X, y, measures="mrca", space="pca"), disagreement, cleanlab)
        ):
            began = time.process_time()
            scores[method] = find(X, noisy)
            seconds[method] += (time.process_time() - began) / 3
        ours = scores.pop("ours")
        scores = {"hardness": ours.hardness.compute(), "mri": ours.mri.compute(), **scores}
        areas.append({"data": name, **{method: roc_auc_score(flipped, score) for method, score in scores.items()}})
    table = pd.DataFrame(areas).groupby("data").mean()
    print(
        table.round(3),
        table.mean().round(4),
        {f"{key} CPU s": round(value, 1) for key, value in seconds.items()},
        sep="\n",
    )


if __name__ == "__main__":
    run_parts(__doc__, [mrca_tables, vilalta_figure_1, vilalta_figure_2, flipped_labels])
