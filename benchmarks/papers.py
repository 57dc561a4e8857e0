"""Both papers' experiments. --data is the folder of the KEEL datasets."""

import itertools

import numpy as np
import pandas as pd
from common import run_parts
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import BernoulliNB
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
            result = dc.analyze(
                X, y, measures="mrca", space="pca", class_weight=None, standardize=False, coverage=coverage
            )
            for count in (3, 4, 5):
                found = (result if count == 3 else result.recluster(count)).evaluate(predicted)
                correlations.append({"regions": count, "coverage": coverage, **found["correlation"]})
                if count == 3:
                    regions += [{"data": name, "coverage": coverage, **region} for region in found["regions"]]
    by_setting = pd.DataFrame(correlations).set_index(["regions", "coverage"])[list(METRICS)].astype(float)
    print((-100 * by_setting.groupby(level=[0, 1]).mean()).round(1))
    frame = pd.DataFrame(regions)
    print(frame.query("coverage == 0.1")[["data", "name", "rows", "mri", *METRICS]].round(3).to_string(index=False))
    print(frame.query("name == 'hard'").pivot(index="data", columns="coverage", values="accuracy").round(3))


def _splits(terms, share, runs):
    y = np.any([np.all([CUBE[:, abs(k) - 1] == (k > 0) for k in term], axis=0) for term in terms], axis=0)
    orders = (np.random.default_rng(seed).permutation(len(y)) for seed in itertools.count())
    splits = (np.split(order, [round(share * len(y))]) for order in orders)
    for train, test in itertools.islice((split for split in splits if len(np.unique(y[split[0]])) == 2), runs):
        yield CUBE[train], y[train], CUBE[test], y[test]


def _tree():
    return DecisionTreeClassifier(criterion="entropy", min_samples_split=3, random_state=0)


def vilalta_figure_1(data, scratch):
    """Accuracy against variation, for four functions and four training sizes, as means of 30 runs."""
    models, runs = {"tree": _tree(), "bayes": BernoulliNB(), "svm": SVC(kernel="linear")}, []
    for (function, terms), share in itertools.product(enumerate(FUNCTIONS, 1), (0.05, 0.10, 0.15, 0.20)):
        for X, y, *test in _splits(terms, share, 30):
            summary = dc.analyze(X, y, measures="variation", scaling="plain").summary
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
        means.groupby("share").apply(lambda by_function: by_function[list(models)].corrwith(by_function["Υ"])).round(2),
        sep="\n",
    )


def vilalta_figure_2(data, scratch):
    """Test rows scored against a 5% training set: do the tree's errors have high variation and low cohesiveness?"""
    for function in (1, 4):
        frames = []
        for X, y, new, truth in _splits(FUNCTIONS[function - 1], 0.05, 10):
            scored = dc.analyze(X, y, measures="variation", scaling="plain").score(new, truth).to_dataframe().compute()
            frames.append(scored.assign(wrong=_tree().fit(X, y).predict(new) != truth))
        rows, names = pd.concat(frames), ["variation", "cohesiveness"]
        areas = {name: round(roc_auc_score(rows["wrong"], rows[name]), 3) for name in names}
        print(
            f"function {function}: ROC AUC for errors {areas}", rows.groupby("wrong")[names].mean().round(3), sep="\n"
        )


if __name__ == "__main__":
    run_parts(__doc__, [mrca_tables, vilalta_figure_1, vilalta_figure_2])
