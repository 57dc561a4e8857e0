"""What is computed (`Settings`) and how the table is read (`Reading`)."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from . import limits
from .errors import InputError, suggestion

MEASURES = ("mrca", "variation")
FORMATS = ("text", "parquet", "zarr", "npy", "arff", "keel", "libsvm", "xlsx")

Column = str | int


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of an analysis. Python, the flags and the job file use the same names."""

    measures: tuple[str, ...] = MEASURES
    n_radii: int = 30
    coverage: float = 0.10
    n_regions: int = 3
    probe: str = "sharp"
    n_components: int | None = 5
    standardize: bool = True
    projection: Any = field(default=None, compare=False)
    shell_width: float | None = None
    alpha: float = 1.0
    normalize_shells: bool = True
    method: str = "auto"
    min_neighbors: int = 256
    max_rung_pairs: int = 50_000
    random_state: int = 0

    def __post_init__(self) -> None:
        asked = _as_tuple(self.measures)
        if not asked or any(measure not in MEASURES for measure in asked):
            _refuse("measures", self.measures, '"mrca", "variation" or both')
        object.__setattr__(self, "measures", tuple(measure for measure in MEASURES if measure in asked))
        self._whole("n_radii", 1, limits.RADII)
        self._whole("n_regions", 1, limits.REGIONS)
        self._whole("min_neighbors", 1, limits.ROWS)
        self._whole("max_rung_pairs", 1, limits.ROWS)
        self._whole("random_state", 0, 2**32 - 1)
        if self.n_components is not None:
            self._whole("n_components", 1, limits.COLUMNS)
        self._real("coverage", lambda value: 0 < value <= 1, "a share above 0 and at most 1, such as 0.1")
        self._real("alpha", lambda value: value >= 0, "a number from 0 up")
        if self.shell_width is not None:
            self._real("shell_width", lambda value: value > 0, "a number above 0")
        _choose("probe", self.probe, ("sharp", "fuzzy"))
        _choose("method", self.method, ("auto", "exact", "sampled"))
        for name in ("standardize", "normalize_shells"):
            _choose(name, getattr(self, name), (True, False))
            object.__setattr__(self, name, bool(getattr(self, name)))
        if self.projection is not None and not hasattr(self.projection, "transform"):
            _refuse("projection", self.projection, "a fitted scikit-learn transformer")

    def _whole(self, name: str, low: int, high: int) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            _refuse(name, value, f"a whole number from {low:,} to {high:,}")
        object.__setattr__(self, name, int(value))

    def _real(self, name: str, allowed: Callable[[float], bool], cure: str) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not isinstance(value, Real) or not (math.isfinite(value) and allowed(value)):  # type: ignore[arg-type]
            _refuse(name, value, cure)
        object.__setattr__(self, name, float(value))


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table. A column is a name, or a position where no column has that name."""

    label: Column | None = None
    id: Column | None = None
    drop: tuple[Column, ...] = ()
    features: tuple[Column, ...] = ()
    nominal: tuple[Column, ...] = ()
    format: str | None = None
    decimal: str = "."
    encoding: str = "utf-8"
    header: bool | None = None
    na_values: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("drop", "features", "nominal"):
            object.__setattr__(self, name, tuple(map(_column, _as_tuple(getattr(self, name)))))
        for name in ("label", "id"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _column(getattr(self, name)))
        if self.na_values is not None:
            object.__setattr__(self, "na_values", tuple(map(str, _as_tuple(self.na_values))))
        _choose("format", self.format, (None, *FORMATS, "csv", "tsv"))
        _choose("decimal", self.decimal, (".", ","))
        # pandas users write header=0 for "the first row", which equals False.
        if self.header is not None and not isinstance(self.header, bool):
            _refuse("header", self.header, "True, False or None")
        try:
            "".encode(self.encoding)
        except (LookupError, TypeError):
            _refuse("encoding", self.encoding, 'the name of an encoding, such as "utf-8", "cp1252" or "utf-16"')


SETTING_NAMES = tuple(setting.name for setting in fields(Settings))
READING_NAMES = tuple(option.name for option in fields(Reading))


def split_options(options: Mapping[str, Any]) -> tuple[Settings, Reading]:
    require_known(options, SETTING_NAMES + READING_NAMES, "option")
    return (
        Settings(**{name: options[name] for name in SETTING_NAMES if name in options}),
        Reading(**{name: options[name] for name in READING_NAMES if name in options}),
    )


def require_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    known = tuple(known)
    for name in names:
        if name not in known:
            raise InputError(f'There is no {what} "{name}". {suggestion(name, known)}')


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _column(value: Any) -> Column:
    if isinstance(value, Iterable) and not isinstance(value, str | tuple):
        raise InputError(f"A column is given by its name or position, not as {type(value).__name__}. Labels go in y.")
    return int(value) if isinstance(value, Integral) else str(value)


def _choose(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        _refuse(name, value, " or ".join(map(repr, choices)))


def _refuse(name: str, value: Any, cure: str) -> None:
    raise InputError(f"{name} is {value!r}. Give {cure}.")
