"""A finished run, read lazily from its store."""

import os
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import pandas as pd

from .answers import comparison, evaluation, export, lazy, rows, rules, slices
from .answers.cleaned import Changes, export_cleaned, plan_cleaning
from .answers.label_sets.slices import find_set_slices, set_slice_frame
from .answers.lookalikes import lookalikes
from .answers.review_list import write_review_list
from .answers.split import split_rows
from .answers.split.plan import plan_split
from .answers.suspects import confusion, mistakes, suspect_rows
from .answers.targets import Path
from .engine.choice import executor_for
from .engine.executor import Executor
from .engine.requirements import Requirements, to_read_store
from .errors import ComplexityWarning, InputError, NotComputedError, counted
from .learning.label_sets.predictions import LABEL_P
from .measures import DRIFT, find_array
from .measures.base import RowArray
from .pipeline import reclustering, scoring
from .pipeline.output import Output
from .pipeline.running import FinishedRun
from .settings import Settings
from .storage.temporary import TemporaryFolder
from .storage.view import StoredRun

if TYPE_CHECKING:
    import dask.dataframe as dd
    from matplotlib.figure import Figure

_SHELL_COLUMNS = ["radius", "neighbors", "rival_share", "empty_share"]


def open_result(path: Path) -> "Result":
    """Open a finished store, by path or URL."""
    return Result(FinishedRun(StoredRun.open(path), None))


def compare(*results: Any) -> dict[str, Any]:
    """Compare two or more runs with the first: results, summaries, or paths of stores or summary files.

    Each entry of `runs` has the run's figures, their `change` from the first run's, and whether raw figures are
    `comparable`. `warnings` says why not. A figure is None where that run did not compute its measure.
    """
    if len(results) == 1 and isinstance(results[0], list | tuple):
        results = tuple(results[0])
    if len(results) < 2:
        raise InputError("compare needs two results or more. Give the baseline first.")
    return comparison.compare([stored_run(run) if isinstance(run, Result) else run for run in results])


def stored_run(result: "Result") -> StoredRun:
    return result._stored


def warn_about(result: "Result") -> "Result":
    """Raise a run's warnings, as from the line that called the public function."""
    for notice in result._stored.notices:
        warnings.warn(ComplexityWarning(notice.text, notice.code), stacklevel=3)
    return result


def _per_row(name: str, meaning: str) -> Any:
    return property(lambda result: result._row_array(name), doc=f"{meaning} A Dask array, in the input's row order.")


class Result:
    """Scores and regions. A row without a label has NaN for every score that needs one, and region −1."""

    def __init__(self, finished: FinishedRun, executor: Executor | None = None) -> None:
        self._stored, self._folder = finished
        self._client = executor.repeated_choice if executor else None
        self._stored.header  # noqa: B018  It is read now, so that the summary outlives the store.

    mri = _per_row("mri", "The multi-resolution index: 0 among the row's own class, 1 among rivals.")
    mri_error = _per_row("mri_error", "The standard error of `mri` from sampling, 0 where counts are exact.")
    hardness = _per_row("hardness", "The rank-weighted share of rivals, which is best for ranking single rows.")
    region = _per_row("region", "The row's region, from 0 for the easiest.")
    isolated = _per_row("isolated", "Whether the largest sphere holds no other row.")
    variation = _per_row("variation", "Vilalta and Drissi's class variation.")
    variation_error = _per_row("variation_error", "The standard error of `variation`, 0 where counts are exact.")
    cohesiveness = _per_row("cohesiveness", "Vilalta and Drissi's cohesiveness.")
    neighbors = _per_row("neighbors", "(rows, radii): other rows in each shell, estimated where sampled.")
    rivals = _per_row("rivals", "(rows, radii): the neighbours in each shell that have another label.")
    suggested = _per_row("suggested", "The label that a quick model, which never saw the row's own, finds likeliest.")
    residual = _per_row("residual", "For a quantity, the given value less the suggested one.")
    spread = _per_row("spread", "For a quantity, the usual size of the error on rows like this one.")
    confidence = _per_row("confidence", "The probability of the suggested label.")
    suspicion = _per_row("suspicion", "From 0 to 1, how strongly the columns speak against the label. It only ranks.")
    ambiguity = _per_row("ambiguity", "0 where the columns settle the class, and 1 where they say nothing of it.")
    chance_wrong = _per_row("chance_wrong", "The probability that the label is wrong. NaN where it cannot be known.")
    suspect = _per_row("suspect", "Whether `chance_wrong` passes ½, or where that is unknown, the label is unlikely.")
    to_add = _per_row("to_add", "For sets of labels, the list of those that `suggested` has and the row lacks.")
    to_remove = _per_row("to_remove", "For sets of labels, the list of those that the row has and `suggested` lacks.")
    outside = _per_row("outside", "After `score`, whether the row lies outside the stored data.")
    nearest = _per_row("nearest", "(rows, n_nearest): the nearest labelled rows. After `score` they are stored rows.")
    nearest_distance = _per_row("nearest_distance", "(rows, n_nearest): the distances to them, nearest first.")
    disagreement = _per_row("disagreement", "The share of the nearest rows that have another label (kDN).")

    def __getattr__(self, name: str) -> Any:
        """Every array that a measure declares is a field."""
        # Python also comes here after a property has raised an AttributeError, and drops that error. Raise it again.
        if isinstance(field := getattr(type(self), name, None), property):
            return field.__get__(self)
        return self._row_array(name)

    def _row_array(self, name: str) -> da.Array:
        if name.startswith("_") or find_array(name) is None:
            raise AttributeError(f"'Result' object has no attribute {name!r}")
        if (found := find_array(name, kind := self._stored.target.kind)) is None:
            raise NotComputedError(f'This result has no {name}, since its task is "{kind}".')
        if found[0] != DRIFT:
            self._stored.require(found[0], name)
            if name not in self._stored.header["members"]:
                raise NotComputedError(f"This run has no {name}, since an earlier release made it. Analyse it again.")
        elif DRIFT not in self._stored.summary:
            raise NotComputedError(
                f"This result has no {name}: only `score` gives it. Score the new rows against a run."
            )
        return lazy.row_array(self._stored, self._folder, found[1])

    @property
    def label_probabilities(self) -> da.Array:
        """For sets of labels, (rows, labels): out of fold, in the order of summary["model"]["labels"]. A Dask array."""
        self._stored.require("model", "probabilities")
        if not self._stored.target.is_sets:
            raise NotComputedError("This result has no label_probabilities, since its rows have no sets of labels.")
        return lazy.row_array(self._stored, self._folder, RowArray(LABEL_P, "f4"))

    @property
    def profile(self) -> da.Array:
        """(rows, radii): class imbalance in each sphere, from −1 (all rivals) to 1 (none). A Dask array."""
        self._stored.require("mrca", "profile")
        return lazy.profiles(self._stored, self._folder)

    @property
    def summary(self) -> dict[str, Any]:
        """The dataset's figures, those of each class and region, and the warnings. Ready for JSON."""
        return self._stored.summary

    @property
    def settings(self) -> Settings:
        """The run's settings. A store holds no transformer, so `projection` is None."""
        return self._stored.settings

    @property
    def radii(self) -> np.ndarray:
        """The spheres' radii, in the probe space's units."""
        self._stored.require("mrca", "radii")
        return self._stored.read("radii")

    @property
    def shells(self) -> pd.DataFrame:
        """A row per space and shell. `rival_share` is NaN where `empty_share` is 1: no row has a neighbour there."""
        if not self.summary["sampling"]:
            self._stored.require("mrca", "shells")
        frames = []
        for space in self.summary["sampling"]:
            frame = pd.DataFrame(self._stored.read(f"shells/{space}"), columns=_SHELL_COLUMNS)
            frames.append(frame.assign(space=space, shell=frame.index + 1))
        return pd.concat(frames, ignore_index=True)[["space", "shell", *_SHELL_COLUMNS]]

    @property
    def regions(self) -> pd.DataFrame:
        """A row per region, easiest first, with its size and mean scores."""
        self._stored.require("mrca", "regions")
        frame = pd.DataFrame(self.summary["regions"]).set_index("region")
        columns = ("name", "rows", "mri", "mri_chance", "mri_ratio", "hardness", "variation", "cohesiveness", "reason")
        return frame[[column for column in columns if column in frame]]

    @property
    def ho_basu(self) -> pd.DataFrame:
        """The 22 standard measures by name, with `value`, `error` and `rows_used`. The summary says why one is NaN."""
        self._stored.require("ho_basu", "standard complexity measures")
        frame = pd.DataFrame.from_dict(self.summary["ho_basu"], orient="index").rename_axis("measure")
        return frame[["value", "error", "rows_used"]].astype({"value": float, "error": float})

    def to_dataframe(self) -> "dd.DataFrame":
        """Every row's position, id, label and scores, as a lazy Dask frame with the input's pandas index."""
        return lazy.frame(self._stored, self._folder)

    def hardest(self, n: int = 10, per_class: bool = False) -> pd.DataFrame:
        """The n hardest rows, or the n hardest of each class, with their scores and features.

        They are ranked by the first of hardness, variation, suspicion and disagreement that was computed. For a
        quantity they are the largest errors of the quick model, and `per_class` goes by bands.
        """
        chosen = rows.hardest_rows(self._executor, self._stored, rows.require_count("n", n), per_class)
        return rows.frame_of(self._executor, self._stored, chosen)

    def suspects(self, n: int = 10, per_class: bool = False, only_suspects: bool = True) -> pd.DataFrame:
        """The n labels likeliest to be wrong, or n of each class, with the suggested label, scores and features.

        Only rows that are `suspect` are listed, so there may be fewer, and on noise there are none. With
        `only_suspects=False`, they are the top n by `suspicion`, suspect or not. With sets of labels, `to_add` and
        `to_remove` name the labels in doubt.
        """
        chosen = suspect_rows(self._executor, self._stored, rows.require_count("n", n), per_class, only_suspects)
        return rows.frame_of(self._executor, self._stored, chosen)

    @property
    def mistakes(self) -> pd.DataFrame:
        """The estimated `rate` at which rows of each `true` class are `given` each other label, highest first.

        A class whose mistakes cannot be told from overlap has no line. With sets of labels, each `label` has two
        lines, in which `true` and `given` say whether a row should have it, and whether it does.
        """
        return mistakes(self._stored)

    @property
    def confusion(self) -> pd.DataFrame:
        """Class pairs, most rows first: the `rows` of `label` that were taken for `other`, and their `share` of it."""
        return confusion(self._stored)

    def duplicates(self) -> "dd.DataFrame":
        """The rows that have a copy, as a lazy Dask frame. `group` is the first row that has the same features.

        With the `nearest` measure it has near duplicates too, and after `score` the rows that copy a stored one.
        `family` is the first row of a connected set of exact and near copies, and `keep` is true for that row.
        """
        if "nearest" not in self.settings.measures:
            self._stored.require("duplicates", "duplicates")
        return lazy.duplicates(self._stored, self._folder)

    def split(
        self,
        test_size: float = 0.2,
        *,
        time: str | bool | None = None,
        group: str | bool | None = None,
        random_state: int | None = None,
    ) -> da.Array:
        """A Dask array that is true for test rows. Its attribute `summary` says what was done.

        Families of copies and groups stay on one side, and the classes keep their shares. Where time matters, the
        latest rows are tested. `time` and `group` name a column, or are False for none. By default they follow the
        run's options and holdouts. A promise that cannot be kept raises a warning.
        """
        found = split_rows(self._executor, self._stored, plan_split(self._stored, test_size, time, group, random_state))
        for text, code in zip(found.summary["warnings"], found.summary["warning_codes"]):
            warnings.warn(ComplexityWarning(text, code), stacklevel=2)
        return found.as_array()

    def lookalikes(self, rows: Any, k: int = 5) -> pd.DataFrame:
        """The exact k nearest labelled rows to each of a few rows, with ids, labels, distances, scores and features.

        `rows` is a row number, several, or a frame such as `hardest` gives. `query` says whose lookalike a line is.
        """
        return lookalikes(self._executor, self._stored, rows, k)

    def slices(self) -> pd.DataFrame:
        """Short rules over the columns that part the rows, most ambiguous first. They use no row's own label.

        Each has its `rows`, `share`, held-out `ambiguity`, `class_mix`, and the `accuracy` of `suggested` beside the
        `baseline_accuracy`. Where no rule holds up, the frame is empty and `attrs["note"]` says why.

        A quantity's rows are parted by `spread`, and each slice has its `median`, `mae` and `baseline_mae`. With sets
        of labels, each has its `label_shares`, `micro_f1` and `exact_match`.
        """
        if self._stored.target.is_quantity:
            return slices.value_slice_frame(slices.find_value_slices(self._executor, self._stored))
        if self._stored.target.is_sets:
            return set_slice_frame(find_set_slices(self._executor, self._stored))
        return slices.slice_frame(slices.find_slices(self._executor, self._stored))

    def rules(self) -> pd.DataFrame:
        """Rules over the input's columns that find the hard rows, with held-out rows, precision and recall."""
        return rules.find_rules(self._executor, self._stored)

    def evaluate(self, y_pred: Any) -> dict[str, Any]:
        """How a model does against the baseline and our quick model: overall, by slice and by region.

        Predictions must be out of fold: for each row its class, or the probability of each class. Probabilities are
        compared by ROC AUC and average precision. For a quantity they are numbers, and errors are in its units.
        """
        return evaluation.evaluate(self._executor, self._stored, y_pred)

    def score(self, X: Any, y: Any = None, **options: Any) -> "Result":
        """Measure new rows against the stored ones, in the stored spaces and regions.

        Takes `label`, `output`, `client`, `overwrite`, `projection`, `probabilities` and `analyze`'s reading options.
        """
        client = options.pop("client", None)
        executor = self._executor if client is None else executor_for(client)
        return warn_about(Result(scoring.score(executor, self._stored, X, y, **options), executor))

    def recluster(self, n_regions: int, *, output: Path | None = None, overwrite: bool = False) -> "Result":
        """A new result with that many regions, from the stored counts. This one is left as it is."""
        executor = self._executor
        return Result(reclustering.recluster(executor, self._stored, n_regions, Output(output, overwrite)), executor)

    def export(
        self,
        path: Path,
        *,
        region: int | str | None = None,
        hardest: int | None = None,
        suspects: int | str | None = None,
        review: int | None = None,
        cleaned: bool = False,
        copies: str | None = None,
        ignore_keys: bool = False,
        parts: bool = False,
    ) -> Changes | None:
        """Write all rows, one region, the hardest few or the likeliest suspects to a .parquet or .csv file.

        With `parts`, or a path that ends in a slash, the workers write all rows or a region as a folder of files.

        `review=100` writes the 100 labels to check next as a .csv or .xlsx list, which comes back as `reviews`.

        `cleaned=True` writes the table's own columns with the reviews applied, and returns what it changed. Then
        `suspects` may be "drop" or "relabel", and `copies="drop"` keeps one row of each family. Rows that differ in a
        carried key are no copies for that, unless `ignore_keys`.
        """
        executor, parts = self._executor, parts or os.fspath(path).endswith("/")
        if cleaned:
            if (region, hardest, review) != (None, None, None):
                raise InputError("cleaned was given with region, hardest or review. Choose one.")
            cleaning = plan_cleaning(self._stored, copies, suspects, ignore_keys)
            return export_cleaned(executor, self._stored, path, cleaning, parts)
        if copies is not None or ignore_keys or isinstance(suspects, str):
            raise InputError("Copies and suspects are dropped only from a cleaned table. Add cleaned=True (--cleaned).")
        if review is not None:
            if (region, hardest, suspects) != (None, None, None) or parts:
                raise InputError("review was given with region, hardest, suspects or parts. Choose one.")
            write_review_list(executor, self._stored, path, rows.require_count("review", review, 1))
        elif hardest is None and suspects is None:
            export.export_all(executor, self._stored, path, region, parts)
        else:
            self._export_few(executor, path, region, hardest, suspects, parts)
        return None

    def _export_few(
        self, executor: Executor, path: Path, region: Any, hardest: int | None, suspects: int | None, parts: bool
    ) -> None:
        if region is not None or parts:
            raise InputError("A number of rows was given with a region or parts. Choose one.")
        if suspects is None:
            chosen = rows.hardest_rows(executor, self._stored, rows.require_count("hardest", hardest, 1))
        elif hardest is None:
            chosen = suspect_rows(executor, self._stored, rows.require_count("suspects", suspects, 1))
        else:
            raise InputError("Both hardest and suspects were given. Choose one.")
        export.export_rows(executor, self._stored, path, chosen)

    def report(self, path: Path, *, predictions: Any = None) -> None:
        """Write the report, as one HTML file that opens offline."""
        from .answers.report.page import write_report  # matplotlib is slow to import.

        write_report(self._executor, self._stored, path, predictions)

    def plot(self, name: str | None = None) -> "Figure":
        """A figure: by default the slices, or a map where there are none.

        The names are slices, confusion (or predictions, for a quantity), profiles, probe_shells, variation_shells,
        region_map, class_map, hardness and variation. Sets of labels have slices and labels.
        """
        from .answers.report.figures import Plots

        return Plots(self._executor, self._stored).draw(name)

    def __repr__(self) -> str:
        summary = self.summary
        verdict = ["{word}. {sentence}".format(**summary["verdict"])] if summary.get("verdict") else []
        figures = {name: summary[name] for name in ("mri", "variation")}
        figures |= {name: summary.get("model", {}).get(name) for name in ("accuracy", "baseline_accuracy")}
        known = ", ".join(f"{name}={value:.3f}" for name, value in figures.items() if value is not None)
        return f"<Result of {counted(summary['rows'], 'row')}: {' '.join([*verdict, known])}".rstrip(": ") + ">"

    def _repr_html_(self) -> str:
        from .answers.report.page import notebook_summary

        return notebook_summary(self._stored)

    @property
    def _executor(self) -> Executor:
        """On the run's client while that is running. Where no worker can read the store, the client does."""
        executor = executor_for(None if self._client and self._client.status != "running" else self._client)
        executor.prefer(Requirements((to_read_store(self._stored.store),)))
        return executor

    def __getstate__(self) -> dict[str, Any]:
        """A temporary store ends with this process, so a pickle takes it along."""
        return {"_store": self._stored.store, "_packed": self._folder and self._folder.pack()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        store, folder = state["_store"], None
        if state.get("_packed"):
            folder = TemporaryFolder.unpack(state["_packed"])
            store = replace(store, url=folder.store_url)
        self._stored, self._folder, self._client = StoredRun(store), folder, None
