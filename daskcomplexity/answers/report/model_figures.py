"""The plots of what the quick model found."""

import textwrap
from typing import Any

import numpy as np

from ...engine.executor import Executor
from ...errors import amount
from ...storage.view import StoredRun
from ..label_sets.lines import commonest
from ..label_sets.slices import SetSlicing
from ..sampling import draw_sample
from ..slices import Slicing, ValueSlicing
from .words import CLASS_COLOURS, share, short

MATRIX_CLASSES, _POINTS, _LABELS_DRAWN = 12, 5000, 30


def slices(axes: Any, slicing: Slicing | ValueSlicing | SetSlicing) -> None:
    if isinstance(slicing, ValueSlicing):
        lengths = [part.spread for part in slicing.slices]
        axes.set(
            xlabel="Expected error, in the label's units", xlim=(0, 1.05 * max(lengths, default=0) or 1), yticks=[]
        )
    else:
        lengths = [part.ambiguity for part in slicing.slices]
        what = "labels" if isinstance(slicing, SetSlicing) else "class"
        axes.set(xlabel=f"Ambiguity (0: the columns settle the {what}; 1: they do not)", xlim=(0, 1), yticks=[])
    if not slicing.slices:
        axes.text(0.5, 0.5, textwrap.fill(slicing.note or "", 45), ha="center", va="center")
        return
    axes.figure.set_size_inches(6.4, 1 + 0.6 * len(slicing.slices))
    axes.barh(range(len(slicing.slices)), lengths, 0.28, color=CLASS_COLOURS[5])
    for position in range(len(slicing.slices)):
        part = slicing.slices[position]
        text = f"{short(part.rule, 150)} ({share(part.share)} of rows)"
        axes.text(0.005 * axes.get_xlim()[1], position - 0.18, textwrap.fill(text, 95), size=8, va="bottom")
    axes.set_ylim(len(slicing.slices) - 0.7, -0.8)


def predictions(axes: Any, executor: Executor, stored: StoredRun) -> None:
    """A quantity's given values against the suggested ones. Wild values are drawn at the edge."""
    arrays = [str(stored.target.values), "suggested", "suspect"]
    given, suggested, suspect = (values[:_POINTS] for values in draw_sample(executor, stored, arrays).scores.values())
    usual = np.append(given[~suspect], suggested)
    reach = np.ptp(usual) / 4
    given = given.clip(usual.min() - reach, usual.max() + reach)
    axes.scatter(
        suggested[~suspect], given[~suspect], 22 if len(given) < 1000 else 6, CLASS_COLOURS[0], alpha=0.4, lw=0
    )
    axes.scatter(suggested[suspect], given[suspect], 20, CLASS_COLOURS[5], marker="x", lw=1)
    axes.plot(*[[usual.min(), usual.max()]] * 2, color="black", lw=0.8)
    # Values that span orders of magnitude would crowd into one corner.
    if min(given.min(), usual.min()) > 0 and usual.max() > 30 * usual.min() and np.mean(usual) > 1.3 * np.median(usual):
        axes.set(xscale="log", yscale="log")
        axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: amount(value, 6))
    axes.set(xlabel="Suggested", ylabel=f"Given {short(stored.target.name, 40)}")


def labels(axes: Any, model: Any) -> None:
    """How well each of the commonest labels of a set is predicted."""
    shown = sorted((x for x in commonest(model, _LABELS_DRAWN) if x["auc"] is not None), key=lambda x: x["auc"] or 0)
    areas, errors = (np.array([label.get(name) for label in shown], float) for name in ("auc", "auc_error"))
    axes.figure.set_size_inches(5.6, 1 + 0.25 * len(shown))
    axes.errorbar(areas, range(len(shown)), xerr=2 * errors, fmt="o", color=CLASS_COLOURS[0])
    axes.axvline(0.5, color=CLASS_COLOURS[-1], linestyle=":")
    names = [f"{short(str(label['label']), 30, middle=True)} ({label['rows']:,})" for label in shown]
    axes.set_yticks(range(len(shown)), names, size=9)
    axes.set(xlabel="ROC AUC, ± two standard errors (0.5 is guessing)", ylabel="Label (rows)")
    axes.set(xlim=(min(0.45, areas.min(initial=1) - 0.02), 1.01), ylim=(-0.7, len(shown) - 0.3))


def confusion(axes: Any, stored: StoredRun) -> None:
    """A matrix of the classes in the worst pairs alone, so that it reads the same at any number of classes."""
    target, pairs = stored.target, stored.read("confusion")
    shown = matrix_classes(stored, pairs)
    position = np.full(len(target.classes), -1)
    position[shown] = np.arange(len(shown))
    label, other, rows = pairs[(position[pairs[:, :2]] >= 0).all(axis=1)].T
    shares = np.zeros((len(shown), len(shown)))
    shares[position[label], position[other]] = rows / target.rows_of(label)
    darkest = max(shares.max(), 0.1)
    axes.figure.set_size_inches(4.8, 3.1)
    axes.set_facecolor("#E3E3E3")
    axes.imshow(np.ma.array(shares, mask=np.eye(len(shown), dtype=bool)), cmap="Oranges", vmin=0, vmax=darkest)
    for (line, column), cell_share in np.ndenumerate(shares):
        if cell_share:
            colour, text = (
                "white" if cell_share > 0.6 * darkest else "black",
                f"{100 * cell_share:.0f}" if cell_share >= 0.005 else "<1",
            )
            axes.text(column, line, text, ha="center", va="center", size=8, color=colour)
    letters = [chr(ord("A") + k) for k in range(len(shown))]
    names = [f"{short(str(target.classes[code]), 30, middle=True)}  {letter}" for code, letter in zip(shown, letters)]
    axes.set_xticks(range(len(shown)), letters, size=8)
    axes.set_yticks(range(len(shown)), names, size=8)
    axes.set_xlabel("Taken for (% of the label's rows)", size=9)
    axes.set_ylabel("Label", size=9)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def matrix_classes(stored: StoredRun, pairs: np.ndarray) -> list[int]:
    """All classes where they are few. Otherwise those of the worst pairs, each beside one that it is taken for."""
    if len(stored.target.classes) <= MATRIX_CLASSES:
        return list(range(len(stored.target.classes)))
    shown: list[int] = []
    for label, other, _ in pairs[:1000].tolist():
        new = [code for code in (label, other) if code not in shown]
        if len(shown) + len(new) > MATRIX_CLASSES:
            break
        place = len(shown) if len(new) != 1 else shown.index(label + other - new[0]) + 1
        shown[place:place] = new
    return shown or list(range(MATRIX_CLASSES))
