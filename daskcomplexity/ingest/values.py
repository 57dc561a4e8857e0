"""From Arrow columns to numbers and text, and the evidence on what a column of text really is."""

import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..settings import Reading
from ..storage import old_formats
from . import dates, vectors
from .evidence import Evidence, sighting

MARKERS = ("?", "NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "#N/A")
NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
_WITH_OR_WITHOUT_DIGITS = {"boolean": r"(?i:true|false)", "vector": vectors.PRINTED}
_WITH_DIGITS = {
    "other_decimal": r"[-+]?\d*[.,]\d+(?:[eE][-+]?\d+)?",
    "dotted": r"\d{1,4}\.\d{1,2}\.\d{1,4}",
    "local_date": r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|"
    r"\d{1,2}[- ]\pL{3,9}[- ]\d{2,4}|\pL{3,9} \d{1,2},? \d{4})(?:[ T].*)?",
    "period": r"(?:19|20)\d\d(?:[-/](?:0[1-9]|1[0-2])|[- ]?[QW]\d\d?)|[A-Za-z]{3,9} (?:19|20)\d\d|"
    r"\d\d?:\d\d(?::\d\d)?",
    "amount": r"[-+−(]?(?:\p{Sc}\s*[-+−]?\d[\d.,]*|\d[\d.,]*\s?(?:%|\p{Sc})|\d{1,3}(?:,\d{3})+(?:\.\d+)?)\)?",
    "formatted": r"[-+−(']?\p{Sc}?\s*[-+−]?\d[\d.,'’\s\p{Zs}]*(?:[eE][-+−]?\d+)?(?:%|\p{Sc}|\)|-)?",
}
# No-break spaces and full-width numbers. NFKC would do this too, but would read 10² as 102.
_PLAIN_FORMS = str.maketrans("\u00a0\u202f０１２３４５６７８９．－＋", "  0123456789.-+")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DIGIT = r"\pN"
IDEOGRAPHS = "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
UNSPACED_LETTERS = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"
"""For a regular expression's brackets: Chinese and Japanese; and Thai, Lao, Tibetan, Burmese and Khmer."""
_SHORTEST_PHRASE = 8


def kind_of(column: pa.Array, name: str) -> str:
    """number, boolean, date, text, category, vector, or empty where there is no value to tell by."""
    types, kind = pa.types, column.type
    if column.null_count == len(column):
        return "empty"
    if types.is_floating(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_duration(kind):
        return "number"
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return "text"
    if types.is_boolean(kind):
        return "boolean"
    if types.is_temporal(kind):
        return "number" if types.is_time(kind) else "date"
    if types.is_dictionary(kind):
        return "category"
    if vectors.holds_vectors(kind):
        return "vector"
    raise InputError(
        f'Column "{name}" holds {kind}, not numbers, text or lists of numbers. Flatten it, or leave it out with --drop.'
    )


def typed_numbers(column: pa.Array, old_rounding: bool = False) -> np.ndarray:
    """float64, with NaN where missing. Dates, times and durations are in seconds.

    A value gives the same float whatever its type, unless `old_rounding` asks for that of earlier store formats.
    """
    if old_rounding and (numbers := old_formats.rounded_by_type(column)) is not None:
        return numbers
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_temporal(column.type):
        return _seconds(column)
    if pa.types.is_decimal(column.type):
        # Arrow's own cast may miss the nearest float.
        column = column.cast(pa.string())
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _seconds(column: pa.Array) -> np.ndarray:
    ticks = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32()).fill_null(0).to_numpy()
    per_second, nanoseconds = _PER_SECOND[column.type.unit], np.zeros(1, np.int64)
    if column.type.unit == "ns":
        (ticks, nanoseconds), per_second = np.divmod(ticks, 1000), _PER_SECOND["us"]
    seconds = ticks / per_second + nanoseconds / 1e9
    if (far := np.abs(ticks) > 2**53).any():
        # Beyond the year 2255 the count itself would be rounded, so seconds and their fraction are taken apart.
        whole, fraction = np.divmod(ticks, per_second)
        seconds = np.where(far, whole + fraction / per_second, seconds)
    return np.where(column.is_null().to_numpy(zero_copy_only=False), np.nan, seconds)


def as_text(column: pa.Array, reading: Reading, untyped: bool) -> pa.Array:
    """Text, null where missing. Typed values come back as a dictionary, so that each is spelled once."""
    missing = ("", *(reading.na_values if reading.na_values is not None else MARKERS * untyped))
    if untyped:
        text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
        if pc.all(pc.string_is_ascii(text)).as_py() is False:
            encoded = pc.dictionary_encode(text)
            spellings = encoded.dictionary.to_pylist()
            composed = [unicodedata.normalize("NFC", value.translate(_PLAIN_FORMS)) for value in spellings]
            text = pa.array(composed, pa.large_string()).take(encoded.indices)
        if (quoted := _is_quoted(text)).true_count:
            text = pc.if_else(quoted, pc.utf8_slice_codeunits(text, 1, -1), text)
        return _without(text, missing)
    if pa.types.is_floating(column.type):
        # Adding 0 turns −0 into 0, and from_pandas turns NaN into null.
        column = pa.array(typed_numbers(column) + 0.0, from_pandas=True)
    if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    encoded = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    spelled = _without(encoded.dictionary.cast(pa.large_string()), missing)
    indices = pc.if_else(spelled.is_valid().take(encoded.indices), encoded.indices.cast(pa.int32()), None)
    return pa.DictionaryArray.from_arrays(indices, spelled.fill_null(""))


def plain(text: pa.Array) -> pa.Array:
    return text.dictionary_decode() if pa.types.is_dictionary(text.type) else text


def cells(text: pa.Array) -> pa.Array:
    """Text that may hold numbers or dates, trimmed and with the usual marks of a missing value as null."""
    return _without(pc.utf8_trim_whitespace(plain(text).cast(pa.large_string())), ("", *MARKERS))


def words(text: pa.Array) -> pa.Array:
    """The cells without a digit, other than infinities."""
    found = cells(text)
    found = found.filter(pc.invert(pc.match_substring_regex(found, _DIGIT)))
    return found.filter(pc.invert(_matches(found, NUMBER)))


def has_phrases(text: pa.Array) -> bool:
    """Whether some cell may hold three words or more."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) < _SHORTEST_PHRASE:
        return False
    return bool(pc.match_substring_regex(text, rf"\S\s+\S+\s+\S|[{IDEOGRAPHS}{UNSPACED_LETTERS}]").true_count)


def printed_vectors(text: pa.Array) -> pa.Array:
    """The cells that are printed vectors, with all others as null."""
    found = cells(text)
    return pc.if_else(_matches(found, vectors.PRINTED), found, None)


def printable(column: pa.Array) -> pa.Array:
    """A column that can be cast to text. Bytes that are not UTF-8 are spelled in hexadecimal."""
    if "binary" in str(column.type) and not pa.types.is_nested(column.type):
        return pa.array([None if value is None else _spelled(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
    return column


def _spelled(value: bytes) -> str:
    with suppress(UnicodeDecodeError):
        if value.decode().isprintable():
            return value.decode()
    return value.hex()


def parse(
    text: pa.Array, kind: str, reading: Reading, date_order: str | None = None, old_rounding: bool = False
) -> np.ndarray:
    """Text as float64. A value that is not of the kind becomes NaN, so check `evidence` first."""
    text = plain(text)
    if kind == "boolean":
        return typed_numbers(pc.equal(pc.utf8_lower(_without(text, MARKERS)), "true"))
    if kind == "date":
        return typed_numbers(dates.parse(text, date_order), old_rounding)
    if reading.decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "#"), ",", ".")
    with suppress(pa.ArrowInvalid):
        text[:32].cast(pa.float64())  # A cast that fails is slow, so try a few values first.
        return typed_numbers(text.cast(pa.float64()))
    return typed_numbers(pc.if_else(_matches(text, NUMBER), pc.utf8_ltrim(text, "+"), None).cast(pa.float64()))


def without_markers(numbers: np.ndarray, reading: Reading) -> np.ndarray:
    """Numbers with those among `na_values`, such as −999, as NaN."""
    if not reading.na_values:
        return numbers
    markers = parse(pa.array(reading.na_values, pa.large_string()), "number", reading)
    return np.where(np.isin(numbers, markers), np.nan, numbers)


def only_numbers(text: pa.Array, reading: Reading) -> np.ndarray | None:
    """The quick way for a column of a text file: float64 if it holds finite numbers and empty cells, or else None."""
    if reading.decimal != "." or not (pa.types.is_large_string(text.type) or pa.types.is_string(text.type)):
        return None
    lengths = pc.binary_length(text)
    if not lengths.to_numpy(zero_copy_only=False).all():
        text = pc.if_else(pc.equal(lengths, 0), None, text)
    try:
        text[:32].cast(pa.float64())  # A cast that fails is slow, so try a few values first.
        numbers = typed_numbers(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    return numbers if np.isfinite(numbers).sum() == len(text) - text.null_count else None


def evidence(text: pa.Array, reading: Reading) -> tuple[Evidence, np.ndarray]:
    """What the `cells` of a text column can be read as, and those that are numbers as float64."""
    printed = {}
    numbers = parse(text, "number", reading)
    other = text.is_valid().to_numpy(zero_copy_only=False) & np.isnan(numbers)
    found = {"number": ~np.isnan(numbers), "infinite": np.isinf(without_markers(numbers, reading))}
    if other.any():
        encoded = pc.dictionary_encode(text)
        codes, spellings = encoded.indices.fill_null(0).to_numpy(), encoded.dictionary
        has_digit = pc.match_substring_regex(spellings, _DIGIT).to_numpy(zero_copy_only=False)
        # Compiling the patterns costs more than matching them, and most columns of words need none.
        sorts = dates.sorts(spellings) if has_digit.any() else {}
        for sort, pattern in (_WITH_OR_WITHOUT_DIGITS | (_WITH_DIGITS if has_digit.any() else {})).items():
            sorts[sort] = _matches(spellings, pattern).to_numpy(zero_copy_only=False)
        sorts["other"] = has_digit
        for sort, matching in sorts.items():
            found[sort] = other & matching[codes]
            other = other & ~found[sort]
        if (lists := found.pop("vector")).any():
            printed = vectors.printed_evidence(text, lists)
        found["word"] = other
    return {sort: sighting(flags, text) for sort, flags in found.items() if flags.any()} | printed, numbers


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def _is_quoted(text: pa.Array) -> pa.Array:
    # The sniffer sees only the first rows, so single quotes further down are still there.
    return pc.and_(pc.starts_with(text, "'"), pc.ends_with(text, "'"))


def _without(text: pa.Array, missing: tuple[str, ...]) -> pa.Array:
    marked = pc.is_in(text, pa.array(missing, pa.large_string()))
    return pc.if_else(marked, None, text) if marked.true_count else text
