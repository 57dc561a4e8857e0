"""Every option, declared once: what is computed (`Settings`) and how the table is read (`Reading`)."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import FrozenInstanceError, astuple, dataclass, field, replace
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Any

from . import limits
from .errors import InputError, quoted
from .options import Option, Values, as_tuple, check_all, declared, one_of, real, refuse, require_known, whole

# The names of the measures, in the order of their outputs. measures/NAME.py defines each.
MEASURES = ["mrca", "variation", "model", "duplicates", "nearest", "ho_basu"]
DEFAULT_MEASURES = ("mrca", "variation", "model", "duplicates")
# These count each row's rivals, so they need one class a row.
ONE_CLASS_MEASURES = ("mrca", "variation", "ho_basu")
FORMATS = ("text", "jsonl", "parquet", "delta", "arrow", "zarr", "npy", "arff", "keel", "libsvm", "xlsx")

Column = str | int


def _measures(name: str, value: Any) -> tuple[str, ...]:
    asked = as_tuple(value)
    if not asked or any(measure not in MEASURES for measure in asked):
        refuse(name, value, f"one or more of {', '.join(map(repr, MEASURES))}")
    return tuple(measure for measure in MEASURES if measure in asked)


def _seed(name: str, value: Any) -> int:
    # None cannot mean a fresh seed, as it does in scikit-learn: such a run could never resume.
    return whole(0, 2**32 - 1).check(name, 0 if value is None else value)


def _transformer(name: str, value: Any) -> Any:
    return value if hasattr(value, "transform") else refuse(name, value, "a fitted scikit-learn transformer")


def _column(name: str, value: Any) -> Column:
    if isinstance(value, Iterable) and not isinstance(value, str | tuple):
        raise InputError(f"A column is given by its name or position, not as {type(value).__name__}. Labels go in y.")
    return int(value) if isinstance(value, Integral) else str(value)


def _label(name: str, value: Any) -> Column | list[Column]:
    # A tuple is the name of one column in a pandas MultiIndex.
    if not isinstance(value, list | range) and type(value).__name__ not in ("Index", "RangeIndex"):
        return _column(name, value)
    columns = [_column(name, item) for item in value]
    if not columns or len(set(columns)) < len(columns):
        raise InputError(f"{name} takes one column, or a list of different columns. Labels go in y.")
    return columns if columns[1:] else columns[0]


def _time(name: str, value: Any) -> Column | bool:
    if value is True:
        refuse(name, value, "a column, False, or None to try each date column")
    return False if value is False or (isinstance(value, str) and value.lower() == "false") else _column(name, value)


def _text(name: str, value: Any) -> tuple[Column, ...] | bool:
    if value is True:
        refuse(name, value, "columns, False, or None for those that look like text")
    columns = tuple(_time(name, item) for item in as_tuple(value))
    return False if len(columns) == 1 and columns[0] is False else columns


def _encoder(name: str, value: Any) -> Any:
    if isinstance(value, str | os.PathLike) and os.fspath(value):
        return os.fspath(value)
    # A model of sentence-transformers is callable too, but not with texts.
    function = getattr(value, "encode", value)
    if isinstance(value, str | type) or not callable(function):
        refuse(name, value, "a function from a list of strings to vectors, or a sentence model's name")
    return function


def _header(name: str, value: Any) -> bool:
    # pandas users write header=0 for "the first row", which equals False.
    return value if isinstance(value, bool) else refuse(name, value, "True, False or None")


def _encoding(name: str, value: Any) -> str:
    try:
        "".encode(value)
    except (LookupError, TypeError):
        refuse(name, value, 'the name of an encoding, such as "utf-8", "cp1252" or "utf-16"')
    return str(value)


def _separator(name: str, value: Any) -> str:
    value = "\t" if value in ("\\t", "tab") else value
    if not isinstance(value, str) or len(value) != 1 or not value.isascii() or value in '"\r\n\0':
        refuse(name, value, 'one ASCII character, such as ";", or "tab"')
    return value


_YES_OR_NO = one_of(True, False)
_COLUMN = Values(_column, "COLUMN")
_COLUMNS = Values(lambda name, value: tuple(_column(name, item) for item in as_tuple(value)), "COLUMN", several=True)
_TEXTS = Values(lambda _, value: tuple(map(str, as_tuple(value))), "TEXT", several=True)


@dataclass(kw_only=True, eq=False, repr=False)
class SettingOptions:
    """The settings as they were given, unchecked. `Settings`, `analyze` and the estimators inherit them."""

    measures: Annotated[
        str | Iterable[str],
        Option(f"what to compute, of {', '.join(MEASURES)}", Values(_measures, "NAME", several=True)),
    ] = DEFAULT_MEASURES
    space: Annotated[
        str,
        Option(
            "where MRCA counts; auto keeps the paper's PCA unless a sample shows it to mislead",
            one_of("auto", "pca", "learned"),
        ),
    ] = "auto"
    class_weight: Annotated[
        str | None,
        Option(
            "balanced makes MRCA weigh every class alike; auto does so where the hard region would be one rare class",
            one_of("auto", "balanced"),
            none="rows weigh alike, as in the paper",
        ),
    ] = "auto"
    scaling: Annotated[
        str,
        Option(
            "auto gives columns with wild values or very heavy tails a robust scale; plain scales as the papers do",
            one_of("auto", "plain"),
        ),
    ] = "auto"
    n_radii: Annotated[int, Option("spheres around each row", whole(1, limits.RADII))] = 30
    coverage: Annotated[
        float,
        Option(
            "the share of rows in the largest sphere",
            real("SHARE", lambda value: 0 < value <= 1, "a share above 0 and at most 1, such as 0.1"),
        ),
    ] = 0.10
    n_regions: Annotated[int, Option("regions to find", whole(1, limits.REGIONS))] = 3
    probe: Annotated[str, Option("how a sphere weighs its rows", one_of("sharp", "fuzzy"))] = "sharp"
    n_components: Annotated[int | None, Option("principal components", whole(1, limits.COLUMNS), none="skip PCA")] = 5
    standardize: Annotated[bool, Option("scale numeric columns before PCA", _YES_OR_NO)] = True
    projection: Annotated[
        Any, Option("a fitted transformer that takes PCA's place", Values(_transformer), none="use PCA")
    ] = field(default=None, compare=False)
    probabilities: Annotated[
        Any,
        Option(
            "your model's out-of-fold probabilities, with a column for each class, or its predictions of a quantity",
            Values(lambda _, value: value, "FILE"),
            none="the quick model's",
        ),
    ] = field(default=None, compare=False)
    reviews: Annotated[
        Any,
        Option(
            "review lists that were filled in, oldest first",
            Values(lambda _, value: value, "FILE", several=True),
            none="none",
        ),
    ] = field(default=None, compare=False)
    shell_width: Annotated[
        float | None,
        Option(
            "the width of variation's shells", real("WIDTH", lambda value: value > 0, "a number above 0"), "automatic"
        ),
    ] = None
    alpha: Annotated[
        float, Option("how fast a shell's weight falls", real("ALPHA", lambda value: value >= 0, "a number from 0 up"))
    ] = 1.0
    normalize_shells: Annotated[bool, Option("divide variation by its weights", _YES_OR_NO)] = True
    n_nearest: Annotated[int, Option("nearest rows to find for each row", whole(1, limits.NEAREST))] = 10
    metric: Annotated[
        str,
        Option(
            "the distance to nearest rows; auto is cosine for a vector column", one_of("auto", "euclidean", "cosine")
        ),
    ] = "auto"
    near_distance: Annotated[
        float | None,
        Option(
            "the largest distance between near copies, for the measure nearest",
            real("DISTANCE", lambda value: 0 <= value <= 1e100, "a distance from 0 up"),
            "from the data",
        ),
    ] = None
    method: Annotated[str, Option("auto is exact up to 50,000 rows", one_of("auto", "exact", "sampled"))] = "auto"
    min_neighbors: Annotated[int, Option("sampled rows that settle a shell", whole(1, limits.ROWS))] = 256
    max_rung_pairs: Annotated[int, Option("the most pairs a row that one rung may cost", whole(1, limits.ROWS))] = (
        50_000
    )
    random_state: Annotated[int, Option("the seed; None means 0", Values(_seed, "N", int))] = 0


@dataclass(kw_only=True, eq=False, repr=False)
class ReadingOptions:
    """The reading options as they were given. A column is a name, or a position where no column has that name."""

    label: Annotated[
        Column | list[Column] | None,
        Option(
            "the column to predict, or a two-valued column for each label of a set, as a,b,c or as positions -6:",
            Values(_label, "COLUMN"),
            "y, or the file's own",
        ),
    ] = None
    task: Annotated[
        str,
        Option(
            "whether the label holds classes, a quantity or sets of labels; auto tells from its values",
            one_of("auto", "classification", "regression", "multilabel"),
        ),
    ] = "auto"
    id: Annotated[
        Column | None, Option("a column that is carried to the outputs, and is no feature", _COLUMN, "none")
    ] = None
    group: Annotated[
        Column | None, Option("a column, no feature, whose equal values mark related rows", _COLUMN, "none")
    ] = None
    time: Annotated[
        Column | bool | None,
        Option(
            "the column that orders the rows, for a test on later ones; false tries none",
            Values(_time, "COLUMN"),
            "each date column is tried",
        ),
    ] = None
    drop: Annotated[Any, Option("leave these columns out", _COLUMNS)] = ()
    features: Annotated[Any, Option("use only these columns", _COLUMNS)] = ()
    carry: Annotated[Any, Option("bring these columns to the outputs, and never use them as features", _COLUMNS)] = ()
    nominal: Annotated[Any, Option("read these columns as categories", _COLUMNS)] = ()
    text: Annotated[
        Any,
        Option(
            "read these columns as text too; false reads none as text",
            Values(_text, "COLUMN", several=True),
            "those that look like text",
        ),
    ] = None
    encoder: Annotated[
        Any,
        Option(
            "what turns text into vectors: a sentence model's name, or in Python a callable",
            Values(_encoder, "MODEL"),
            "words and letters, with no download",
        ),
    ] = None
    format: Annotated[str | None, Option("the file's format", one_of(*FORMATS, "csv", "tsv", "feather"), "guessed")] = (
        None
    )
    separator: Annotated[
        str | None, Option("what stands between a text file's values", Values(_separator, "CHARACTER"), "guessed")
    ] = None
    decimal: Annotated[str, Option("the decimal mark", one_of(".", ","))] = "."
    encoding: Annotated[str, Option("a text file's encoding", Values(_encoding, "NAME"))] = "utf-8"
    header: Annotated[
        bool | None, Option("whether the first row names the columns", Values(_header, "yes|no"), "guessed")
    ] = None
    na_values: Annotated[Any, Option("what stands for a missing value", _TEXTS, "NA, ?, null and the like")] = None
    keep_spellings: Annotated[bool, Option('keep spellings such as "Yes" and "yes " apart', _YES_OR_NO)] = False


class _Checked:
    """Checks the options, and then freezes them. A frozen dataclass could not share its fields with an estimator."""

    def __post_init__(self) -> None:
        check_all(self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        super().__setattr__(name, value)


@dataclass(kw_only=True)
class Settings(_Checked, SettingOptions):
    """The settings of an analysis, checked. Python, the flags and the job file use the same names."""

    if TYPE_CHECKING:  # Checking has made it a tuple.
        measures: tuple[str, ...] = DEFAULT_MEASURES

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.space == "learned" and self.projection is not None:
            raise InputError('A projection was given with space="learned". Each takes PCA\'s place, so choose one.')
        if self.probabilities is not None and "model" not in self.measures:
            raise InputError('probabilities were given, but "model" is not among the measures. Add it to use them.')

    @property
    def scores_per_row(self) -> int:
        """The most 8-byte values that a measure holds for one row, which bounds the rows in a chunk."""
        return max(self.n_radii, 3 * self.n_nearest * ("nearest" in self.measures))

    def for_target(self, kind: str) -> "Settings":
        """Without the measures that this kind of target cannot have. Only the default ones may go without a fault."""
        unfit = [measure for measure in self.measures if measure in ONE_CLASS_MEASURES and kind == "multilabel"]
        if unfit and self.measures != DEFAULT_MEASURES:
            raise InputError(needs_one_class(unfit))
        return replace(self, measures=tuple(name for name in self.measures if name not in unfit)) if unfit else self

    def __hash__(self) -> int:
        return hash(astuple(replace(self, projection=None, probabilities=None, reviews=None)))


def needs_one_class(measures: list[str]) -> str:
    return (
        f"The measure{'s' if measures[1:] else ''} {quoted(measures)} must have one class a row, to tell which "
        "neighbours are rivals, and these rows have sets of labels. Choose among model, duplicates and nearest, or "
        "analyse one label at a time, as a column of two classes."
    )


@dataclass(kw_only=True)
class Reading(_Checked, ReadingOptions):
    """How to read a table, checked."""

    @property
    def first_label(self) -> Column | None:
        """The label's column, or the first of several."""
        return self.label[0] if isinstance(self.label, list) else self.label


SETTING_NAMES = tuple(declared(Settings))
READING_NAMES = tuple(declared(Reading))


def split_options(options: Mapping[str, Any]) -> tuple[Settings, Reading]:
    require_known(options, SETTING_NAMES + READING_NAMES, "option")
    settings = Settings(**{name: options[name] for name in SETTING_NAMES if name in options})
    if settings.near_distance is not None and "nearest" not in settings.measures:
        raise InputError(
            f'near_distance is {settings.near_distance:g}, but only the measure "nearest" finds near copies. Add it to '
            "measures (--measures)."
        )
    return settings, Reading(**{name: options[name] for name in READING_NAMES if name in options})
