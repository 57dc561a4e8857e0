"""Dates that are written as text, and dates as the store holds them: seconds since 1970, in UTC."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .evidence import Evidence, Sighting

_ZONE = r"Z|UTC|[-+]\d\d(?::?\d\d)?"
_ISO = rf"^\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)? ?(?:{_ZONE})?)?$"
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:\.\d+)?)?)(?: ?(?P<half>[AaPp])[Mm])?"
    rf" ?(?P<zone>{_ZONE})?)?"
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_DAY, _YEAR, _NAMED = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4})", r"(?P<month>[A-Za-z]{3,9})\.?"
_ONE_READING = (
    rf"{_YEAR}[-/](?P<month>\d\d?|[A-Za-z]{{3}})[-/]{_DAY}",
    rf"{_YEAR}\.(?P<month>\d\d)\.(?P<day>\d\d)",
    rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAMED}[-/ ]?{_YEAR}",
    rf"{_WEEKDAY}{_NAMED} {_DAY},? {_YEAR}",
)
ORDERS = {
    "day first": rf"{_DAY}[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    "month first": rf"(?P<month>\d\d?)[-/.]{_DAY}[-/.]{_YEAR}",
}
"""The two readings of 01/02/2024. A column has one of them if some of its dates allow only that one."""
_EITHER = "either order"
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {spelling: number for number, name in enumerate(_NAMES.split(), 1) for spelling in (name, name[:3], name[:4])}
_MAY_BE_DATE = r"^[\pL\d][-/\pL\d., ]{0,28}\d{4}|^\d{4}[-/.]"
_LAST_MICROSECOND = np.datetime64("9999-12-31T23:59:59.999999")


def parse(text: pa.Array, order: str | None = None) -> pa.Array:
    """Timestamps, null where a value is no date. One such as 01/02/2024 is a date only with an `order`."""
    iso = pc.match_substring_regex(text, _ISO)
    others = pc.and_not(pc.match_substring_regex(text, _MAY_BE_DATE), iso).fill_null(False)
    spelled = pc.if_else(iso, text, None)
    if others.true_count:
        forms = [re.compile(form + _TIME) for form in (*_ONE_READING, *([ORDERS[order]] if order else []))]
        encoded = pc.dictionary_encode(text.filter(others))
        rewritten = pa.array([_as_iso(value, forms) for value in encoded.dictionary.to_pylist()], text.type)
        spelled = pc.replace_with_mask(spelled, others, rewritten.take(encoded.indices))
    spelled = pc.replace_substring_regex(spelled, " ?UTC$", "Z")
    return pa.array(pd.to_datetime(spelled.to_pandas(), format="ISO8601", utc=True, errors="coerce"))


def sorts(text: pa.Array) -> dict[str, np.ndarray]:
    """Which values are dates with one reading, and which are dates in one order or in either."""
    found = {"date": np.zeros(len(text), bool)}
    if pc.match_substring_regex(text, _MAY_BE_DATE).true_count:
        found["date"] = parse(text).is_valid().to_numpy(zero_copy_only=False)
    if pc.match_substring_regex(text, r"^\d\d?[-/.]\d\d?[-/.]\d{4}").true_count:
        day, month = (parse(text, order).is_valid().to_numpy(zero_copy_only=False) & ~found["date"] for order in ORDERS)
        found |= {"day first": day & ~month, "month first": month & ~day, _EITHER: day & month}
    return found


def settle(seen: Evidence, stored_order: str | None) -> tuple[Evidence, str | None]:
    """A whole column's evidence with its dates under "date" if their order is plain, and that order."""
    local = [seen[sort] for sort in (*ORDERS, _EITHER) if sort in seen]
    orders = [order for order in ORDERS if order in seen] or ([stored_order] if stored_order else [])
    settled = {sort: found for sort, found in seen.items() if sort not in (*ORDERS, _EITHER)}
    if not local:
        return settled, None
    sort = "date" if len(orders) == 1 else "local_date"
    local += [settled[sort]] if sort in settled else []
    first = min(local, key=lambda found: found.row)
    settled[sort] = Sighting(sum(found.times for found in local), first.row, first.value)
    return settled, orders[0] if sort == "date" else None


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    """datetime64 in microseconds, which reach beyond the year 2262 where nanoseconds end. NaN becomes NaT."""
    fraction, whole = np.modf(np.nan_to_num(seconds))
    moments = (whole.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)).view("M8[us]")
    # float64 rounds the end of 9999, a common mark for "never", into a year that Python cannot print.
    moments = np.where(moments == _LAST_MICROSECOND + np.timedelta64(1, "us"), _LAST_MICROSECOND, moments)
    return np.where(np.isnan(seconds), np.datetime64("NaT", "us"), moments)


def _as_iso(value: str, forms: list[re.Pattern[str]]) -> str | None:
    found = next(filter(None, (form.fullmatch(value) for form in forms)), None)
    month = found and (int(found["month"]) if found["month"].isdigit() else _MONTHS.get(found["month"].lower()))
    if not found or not month:
        return None
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"] in "Pp")
    return f"{found['year']}-{month:02}-{int(found['day']):02}T{hour:02}:{found['rest'] or '00'}{found['zone'] or ''}"
