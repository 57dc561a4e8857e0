"""A finished run, read lazily from its store."""

import os
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import pandas as pd

from .answers import rows
from .engine.executor import Executor, executor_for
from .errors import InputError
from .measures import mrca
from .settings import SETTING_NAMES, Settings
from .storage.files import Files, locate
from .storage.lifecycle import TemporaryFolder, digest
from .storage.store import VARIATION_ARRAYS, Store, read_header
from .storage.table import NO_LABEL, load_table

if TYPE_CHECKING:
    import dask.dataframe as dd
    from matplotlib.figure import Figure

Path = str | os.PathLike[str]
_SHELL_COLUMNS = ["radius", "neighbors", "rival_share", "empty_share"]


def open_result(path: Path) -> "Result":
    """Open a finished store, by path or URL."""
    url = locate(path)
    header = read_header(url)
    if header is None:
        found = "is not a daskcomplexity store" if Files(url).fs.exists(Files(url).root) else "does not exist"
        raise InputError(f"{url} {found}. Give the `output` of a run.")
    if "summary" not in header:
        raise InputError(
            f"The run in {url} is not finished. See what is left with `daskcomplexity status`, "
            "and run the same command again to resume it."
        )
    return Result(Store(url, header["run"]))


def _per_row(name: str, meaning: str) -> Any:
    return property(lambda result: result._array(name), doc=f"{meaning} A Dask array, in the input's row order.")


class Result:
    """Scores and regions. A row without a label has NaN scores, region −1 and no neighbours."""

    def __init__(self, store: Store, executor: Executor | None = None, folder: TemporaryFolder | None = None) -> None:
        self._store, self._folder, self._header = store, folder, store.header()
        self._client = vars(executor).get("client") if executor else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_client": None}

    mri = _per_row("mri", "The multi-resolution index: 0 among the row's own class, 1 among rivals.")
    mri_error = _per_row("mri_error", "The standard error of `mri` from sampling, 0 where counts are exact.")
    hardness = _per_row("hardness", "The rank-weighted share of rivals, which is best for ranking single rows.")
    region = _per_row("region", "The row's region, from 0 for the easiest.")
    isolated = _per_row("isolated", "Whether the largest sphere holds no other row.")
    variation = _per_row("variation", "Vilalta and Drissi's class variation.")
    cohesiveness = _per_row("cohesiveness", "Vilalta and Drissi's cohesiveness.")
    neighbors = _per_row("neighbors", "Other rows in each shell of the probe space, estimated where sampled.")
    rivals = _per_row("rivals", "The neighbours in each shell that have another label.")
    profile = _per_row("profile", "Class imbalance in each sphere, from −1 (all rivals) to 1 (none).")

    @property
    def summary(self) -> dict[str, Any]:
        """The dataset's figures, those of each class and region, and the warnings. Ready for JSON."""
        return self._header["summary"]

    @cached_property
    def settings(self) -> Settings:
        """The run's settings. A store holds no transformer, so `projection` is None."""
        stored = self._header["settings"]
        return Settings(**{name: stored[name] for name in SETTING_NAMES if name in stored and name != "projection"})

    @property
    def radii(self) -> np.ndarray:
        """The spheres' radii, in the probe space's units."""
        self._require("mrca", "radii")
        return self._store.read("radii")

    @property
    def shells(self) -> pd.DataFrame:
        """A row per space and shell. `rival_share` is NaN where `empty_share` is 1: no row has a neighbour there."""
        frames = []
        for space in self.summary["sampling"]:
            frame = pd.DataFrame(self._store.read(f"shells/{space}"), columns=_SHELL_COLUMNS)
            frames.append(frame.assign(space=space, shell=frame.index + 1))
        return pd.concat(frames, ignore_index=True)[["space", "shell", *_SHELL_COLUMNS]]

    @property
    def regions(self) -> pd.DataFrame:
        """A row per region, easiest first, with its size and mean scores."""
        self._require("mrca", "regions")
        frame = pd.DataFrame(self.summary["regions"]).set_index("region")
        columns = ("name", "rows", "mri", "mri_chance", "mri_ratio", "hardness", "variation", "cohesiveness", "reason")
        return frame[[column for column in columns if column in frame]]

    def to_dataframe(self) -> "dd.DataFrame":
        """Every row's position, id, label and scores, as a lazy Dask frame with the input's pandas index."""
        import dask.dataframe as dd

        table, load = load_table(self._store), _FrameLoader(self._store, self._folder)
        indexed = any(column["role"] == "index" for column in table.carried)
        divisions = None if indexed else (*range(0, table.rows, table.chunk_rows), table.rows - 1)
        return dd.from_map(
            load, list(table.chunks), meta=rows.chunk_frame(self._store, 0, slice(0)), divisions=divisions
        )

    def hardest(self, n: int = 10) -> pd.DataFrame:
        """The n rows of highest hardness (of variation, if MRCA was not run), with their scores and features."""
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 0:
            raise InputError(f"n is {n!r}. Give the number of rows, from 0 up.")
        return rows.frame_of(self._executor, self._store, self._hardest_rows(n), features=True)

    def rules(self) -> pd.DataFrame:
        """Rules over the input's columns that find the hard rows, with held-out rows, precision and recall."""
        from .answers.rules import find_rules

        return find_rules(self)

    def evaluate(self, y_pred: Any) -> dict[str, Any]:
        """How a model does in each region (MRCA section 3.3). Predictions must be out of fold, one for each row."""
        from .answers.evaluation import evaluate

        return evaluate(self, y_pred)

    def score(self, X: Any, y: Any = None, **options: Any) -> "Result":
        """Measure new labelled rows against the stored ones, in the stored spaces and regions.

        Takes `label`, `output`, `client`, `overwrite`, `projection` and the reading options of `analyze`.
        """
        from .pipeline.derived import score

        return score(self, X, y, **options)

    def recluster(self, n_regions: int, *, output: Path | None = None, overwrite: bool = False) -> "Result":
        """A new result with that many regions, from the stored counts. This one is left as it is."""
        from .pipeline.derived import recluster

        return recluster(self, n_regions, output, overwrite)

    def export(self, path: Path, *, region: int | str | None = None, hardest: int | None = None) -> None:
        """Stream all rows, one region or the hardest few to a .parquet or .csv file."""
        from .answers.export import export

        export(self, path, region, hardest)

    def report(self, path: Path, *, predictions: Any = None) -> None:
        """Write the report, as one HTML file that opens offline."""
        from .answers.report.page import write_report

        write_report(self, path, predictions)

    def plot(self, name: str) -> "Figure":
        """A figure: profiles, probe_shells, variation_shells, region_map, class_map, hardness or variation."""
        from .answers.report.figures import plot

        return plot(self, name)

    def __repr__(self) -> str:
        figures = [
            f"{name}={self.summary[name]:.3f}" for name in ("mri", "variation") if self.summary[name] is not None
        ]
        return f"<Result of {self.summary['rows']:,} rows: {', '.join(figures)}>"

    def _repr_html_(self) -> str:
        from .answers.report.page import notebook_summary

        return notebook_summary(self)

    @property
    def _executor(self) -> Executor:
        self._store.header()
        return executor_for(self._client)

    def _hardest_rows(self, count: int) -> np.ndarray:
        score = "hardness" if "mrca" in self.settings.measures else "variation"
        return rows.highest(self._executor, self._store, score, int(count))

    def _require(self, measure: str, what: str) -> None:
        if measure not in self.settings.measures:
            raise InputError(
                f'This run has no {what}, because "{measure}" was not among its measures. Run it with that.'
            )

    def _array(self, name: str) -> da.Array:
        self._require("variation" if name in VARIATION_ARRAYS else "mrca", name)
        stored = self._store.array("neighbors" if name == "profile" else name)
        dtype = np.dtype(np.float64) if name == "profile" else stored.dtype
        reader = _ArrayReader(self._store, name, stored.shape, dtype, self.settings.probe, self._folder)
        key = f"{name}-{digest([self._store.url, self._store.run])}"
        return da.from_array(reader, stored.chunks, key, fancy=False, meta=np.empty((0,) * stored.ndim, dtype))


class _ArrayReader:
    """A stored array for Dask. It keeps a temporary store alive, and refuses one that another run has replaced."""

    def __init__(
        self, store: Store, name: str, shape: tuple[int, ...], dtype: np.dtype, probe: str, folder: Any
    ) -> None:
        self.store, self.name, self.probe, self.folder = store, name, probe, folder
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        if self.name == "profile":
            span = key[0] if isinstance(key[0], slice) else slice(key[0], key[0] + 1)
            values = mrca.profile(self.store.read("neighbors", span), self.store.read("rivals", span), self.probe)
            values[self.store.read("table/label", span) == NO_LABEL] = np.nan
            values = values[(slice(None) if isinstance(key[0], slice) else 0, *key[1:])]
        else:
            values = self.store.read(self.name, key)
        self.store.header()
        return values


class _FrameLoader:
    def __init__(self, store: Store, folder: TemporaryFolder | None) -> None:
        self.store, self.folder = store, folder

    def __call__(self, chunk: int) -> pd.DataFrame:
        frame = rows.chunk_frame(self.store, chunk)
        self.store.header()
        return frame
