"""The plots. They use no pyplot, so they need no display and leave no global state."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ...engine.executor import Executor
from ...errors import InputError, suggestion
from ...storage.view import StoredRun
from .. import sampling
from ..label_sets.slices import SetSlicing, find_set_slices
from ..slices import Slicing, ValueSlicing, find_slices, find_value_slices
from . import model_figures
from .maps import map_arrays, map_points
from .words import CLASS_COLOURS, short

_MARKERS = "o^sDvP*X"
_LINES = ("-", "--", ":", "-.")
_POINTS = 5000
PROBE, SHELL = "probe", "shell"
_ISOLATED_COLOUR = "#8A8A8A"
_STYLE = {"font.size": 10, "axes.spines.top": False, "axes.spines.right": False}
# Labels and column names are the user's text, so neither Matplotlib nor TeX may read them as formulas.
_STYLE |= {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}


class Plots:
    """A result's figures, which share one sample and one pass over the rows."""

    def __init__(self, executor: Executor, stored: StoredRun) -> None:
        self.executor, self.stored = executor, stored
        self.class_position, self.class_names = sampling.shown_classes(stored)
        self.region_names = [region["name"] for region in stored.summary["regions"]]
        self.painters: dict[str, Callable[[Any], None]] = {}
        measures = stored.settings.measures
        if "model" in measures:
            self.painters["slices"] = lambda axes: model_figures.slices(axes, self.slices)
        if not stored.target.labelled:
            return
        if stored.target.is_sets:
            if "model" in measures:
                self.painters["labels"] = lambda axes: model_figures.labels(axes, stored.summary["model"])
            return
        self.painters["class_map"] = self._class_map
        if "model" in measures and stored.target.is_quantity:
            self.painters["predictions"] = lambda axes: model_figures.predictions(axes, executor, stored)
        elif "model" in measures:
            self.painters["confusion"] = lambda axes: model_figures.confusion(axes, stored)
        if "mrca" in measures:
            self.painters |= {"profiles": self._profiles, "region_map": self._region_map, "hardness": self._hardness}
            self.painters["probe_shells"] = lambda axes: self._shells(axes, PROBE)
        if "variation" in measures:
            self.painters |= {"variation": self._variation, "variation_shells": lambda axes: self._shells(axes, SHELL)}

    @cached_property
    def sample(self) -> sampling.Sample:
        arrays = [*sampling.paper_scores(self.stored), *map_arrays(self.stored)]
        return sampling.draw_sample(self.executor, self.stored, arrays)

    @cached_property
    def slicing(self) -> Slicing:
        return find_slices(self.executor, self.stored)

    @cached_property
    def value_slicing(self) -> ValueSlicing:
        return find_value_slices(self.executor, self.stored)

    @cached_property
    def set_slicing(self) -> SetSlicing:
        return find_set_slices(self.executor, self.stored)

    @property
    def slices(self) -> Slicing | ValueSlicing | SetSlicing:
        """Whichever suits the label."""
        if self.stored.target.is_sets:
            return self.set_slicing
        return self.value_slicing if self.stored.target.is_quantity else self.slicing

    @property
    def default(self) -> str:
        """The slices where there are some, and otherwise a map."""
        maps = [name for name in ("region_map", "class_map", "labels") if name in self.painters]
        return maps[0] if maps and not ("slices" in self.painters and self.slices.slices) else "slices"

    @cached_property
    def totals(self) -> sampling.Totals:
        return sampling.totals(self.executor, self.stored)

    @property
    def region_colours(self) -> Any:
        if len(self.region_names) <= 3:
            return ["#56B4E9", "#E69F00", "#5B1A18"] if len(self.region_names) == 3 else ["#56B4E9", "#5B1A18"]
        return [matplotlib.colormaps["viridis_r"](share) for share in np.linspace(0.1, 1, len(self.region_names))]

    def draw(self, name: str | None = None) -> Figure:
        if not self.painters:
            lack = "The rows have sets of labels" if self.stored.target.labelled else "No row has a label"
            raise InputError(f'{lack}, and "model" was not among the measures, so there is nothing to plot.')
        name = self.default if name is None else name
        if name not in self.painters:
            raise InputError(f'This result has no plot "{name}". {suggestion(str(name), self.painters)}')
        with matplotlib.rc_context(_STYLE):
            figure = Figure(figsize=(4.8, 3.7), layout="constrained")
            self.painters[name](figure.add_subplot())
            # Matplotlib makes ticks when it first needs them. That would be on saving, after the style has ended.
            for axes in figure.axes:
                axes.get_xticklabels()
                axes.get_yticklabels()
        return figure

    def _profiles(self, axes: Any) -> None:
        radii, handles = self.stored.read("radii"), {}
        for k, (name, colour) in enumerate(zip(self.region_names, self.region_colours)):
            mean, spread = self.totals.profile_mean[k], self.totals.profile_spread[k]
            if self.totals.mix[k].any():
                axes.fill_between(
                    radii, (mean - spread).clip(-1), (mean + spread).clip(max=1), color=colour, alpha=0.2, lw=0
                )
                (handles[name],) = axes.plot(radii, mean, _LINES[k % 4], color=colour, marker="o" * (len(radii) < 4))
        axes.set(xlabel="Radius of the sphere", ylabel="Imbalance (1 own class, −1 rivals)", ylim=(-1.05, 1.05))
        _legend(axes, list(handles.values()), list(handles))

    def _shells(self, axes: Any, space: str) -> None:
        shells = dict(zip(("radius", "neighbors", "rival_share", "empty_share"), self.stored.read(f"shells/{space}").T))
        shares = [
            axes.plot(shells["radius"], shells[column], line, color=colour, marker=".")[0]
            for column, line, colour in (("rival_share", "-", CLASS_COLOURS[5]), ("empty_share", ":", CLASS_COLOURS[0]))
        ]
        counts = axes.twinx()
        bars = counts.bar(shells["radius"], shells["neighbors"], 0.85 * shells["radius"][0], color="#D5D5D5")
        counts.set_ylabel("Mean neighbours")
        counts.spines.right.set_visible(True)
        axes.set(xlabel="Outer radius of the shell", ylabel="Share", ylim=(-0.03, 1.03), zorder=1, facecolor="none")
        _legend(axes, [*shares, bars], ["rivals", "empty shells", "neighbours"])

    @cached_property
    def _map(self) -> tuple[np.ndarray, list[str]]:
        return map_points(self.stored, self.sample, _POINTS)

    def _region_map(self, axes: Any) -> None:
        points, axis_names = self._map
        _scatter(axes, points, axis_names, *self._region_groups())

    def _region_groups(self) -> tuple[np.ndarray, list[str], Any]:
        """Each drawn row's group, and the groups' names and colours. Isolated rows are a group apart."""
        regions, isolated = (self.sample.scores[name][:_POINTS] for name in ("region", "isolated"))
        if not isolated.any():
            return regions, self.region_names, self.region_colours
        groups = np.where(isolated, len(self.region_names), regions)
        return (
            groups,
            [*self.region_names, "isolated"],
            [*self.region_colours[: len(self.region_names)], _ISOLATED_COLOUR],
        )

    def _class_map(self, axes: Any) -> None:
        _scatter(
            axes, *self._map, self.class_position[self.sample.rows.label[:_POINTS]], self.class_names, CLASS_COLOURS
        )

    def _variation(self, axes: Any) -> None:
        scores, titles = self.sample.scores, ["Cohesiveness (higher is denser)", "Variation (higher is harder)"]
        points = np.column_stack([scores["cohesiveness"], scores["variation"]])[:_POINTS]
        if self.region_names:
            _scatter(axes, points, titles, *self._region_groups())
        else:
            _scatter(
                axes,
                points,
                titles,
                self.class_position[self.sample.rows.label[:_POINTS]],
                self.class_names,
                CLASS_COLOURS,
            )

    def _hardness(self, axes: Any) -> None:
        centres = (sampling.HARDNESS_BINS[1:] + sampling.HARDNESS_BINS[:-1]) / 2
        boxes = []
        for name, counts in zip(self.class_names, self.totals.hardness):
            quantiles = centres[
                np.searchsorted(np.cumsum(counts), np.array([0.05, 0.25, 0.5, 0.75, 0.95]) * counts.sum())
            ]
            boxes.append({**dict(zip(("whislo", "q1", "med", "q3", "whishi"), quantiles)), "label": short(name, 22)})
        drawn = axes.bxp(
            boxes,
            orientation="horizontal",
            showfliers=False,
            patch_artist=True,
            widths=0.6,
            medianprops={"color": "black", "lw": 2},
        )
        for box, colour in zip(drawn["boxes"], CLASS_COLOURS):
            box.set(facecolor=(colour, 0.55))
        axes.set(xlabel="Hardness", ylabel=self.stored.target.class_noun.title(), xlim=(-0.02, 1.02))
        axes.invert_yaxis()


def _scatter(
    axes: Any, points: np.ndarray, titles: list[str], groups: np.ndarray, names: list[str], colours: Any
) -> None:
    size = 22 if len(points) < 1000 else 7
    handles = [
        axes.scatter(
            *points[groups == k].T,
            size,
            color=colours[k],
            marker=_MARKERS[k % 8],
            alpha=0.7,
            lw=0,
            zorder=2 - (groups == k).mean(),
        )
        for k in range(len(names))
    ]
    axes.set(xlabel=titles[0], ylabel=titles[1])
    _legend(axes, handles, names, markerscale=(50 / size) ** 0.5)


def _legend(axes: Any, handles: list[Any], names: list[str], **style: Any) -> None:
    shown = [short(name, 22) for name in names[:12]]
    columns = min(4, max(2, 48 // (max(map(len, shown)) + 4)))
    axes.figure.legend(handles[:12], shown, loc="outside upper center", ncols=columns, frameon=False, **style)
