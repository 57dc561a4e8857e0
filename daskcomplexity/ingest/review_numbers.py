"""The values of a quantity in a review file, as people type them and as spreadsheets save them."""

import re
from decimal import Decimal

import numpy as np

from ..errors import InputError, quoted
from .reviews import GIVEN, LABEL, ReviewFile

_WITH_A_POINT = re.compile(r"[-+]?(?=\.?\d)(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d{1,3})?", re.ASCII)
_OTHER_MARKS = str.maketrans(",.", ".,")
# A spreadsheet rounds what it saves, and float32 has about seven digits.
_ROUNDING = 1e-6


def typed_answers(file: ReviewFile) -> list[Decimal | None]:
    """Each line's value, and None for a line that drops its row."""
    cells = [cell for cell, drop in zip(file.column(LABEL), file.drops) if not drop]
    numbers = _numbers(cells, _has_decimal_commas(file))
    if unclear := [cell for cell, number in numbers.items() if number is None]:
        raise InputError(
            f"{file.name} gives values that are not clearly numbers: {quoted(unclear)}. Write each as 1234.5, with no "
            'unit and no mark between the thousands. To leave a row out, write x under "drop".'
        )
    return [None if drop else numbers[cell] for cell, drop in zip(file.column(LABEL), file.drops)]


def shown_values(file: ReviewFile) -> list[Decimal | None]:
    """What the list showed as each row's value, where that can still be read."""
    numbers = _numbers(file.column(GIVEN), _has_decimal_commas(file))
    return [numbers[cell] for cell in file.column(GIVEN)]


def is_rounding_of(typed: Decimal, value: float) -> bool:
    """Whether the value has the typed digits, as far as those go."""
    last_place = 10.0 ** min(int(typed.as_tuple().exponent), 300)
    return abs(float(typed) - value) <= 0.500001 * last_place + 4 * np.spacing(abs(value))


def as_values(typed: list[Decimal | None], given: np.ndarray) -> np.ndarray:
    """(lines,) float64, with NaN for None. One that only lacks the last digits of the given value is that value."""
    values = np.array([np.nan if number is None else float(number) for number in typed], np.float64)
    for line in np.flatnonzero((np.abs(values - given) <= _ROUNDING * np.abs(given)) & (given != np.round(given))):
        if (number := typed[line]) is not None and is_rounding_of(number, given[line]):
            values[line] = given[line]
    return values


def _readings(cell: str) -> tuple[Decimal | None, Decimal | None]:
    """With a decimal point, and with a decimal comma."""

    def read(text: str) -> Decimal | None:
        number = Decimal(text.replace(",", "")) if _WITH_A_POINT.fullmatch(text) else None
        return number if number is not None and np.isfinite(float(number)) else None

    text = cell.removeprefix("'").strip().replace("\N{MINUS SIGN}", "-")
    return read(text), read(text.translate(_OTHER_MARKS))


def _has_decimal_commas(file: ReviewFile) -> bool:
    """Whether some number can only be read with a decimal comma, and none only with a point."""
    readings = list(map(_readings, {*file.column(LABEL), *file.column(GIVEN)}))
    needs_comma = any(point is None and comma is not None for point, comma in readings)
    return needs_comma and not any(comma is None and point is not None for point, comma in readings)


def _numbers(cells: list[str], decimal_commas: bool) -> dict[str, Decimal | None]:
    """None for what is no number, and for one such as 1,234 unless its mark is the file's decimal one."""

    def number(cell: str) -> Decimal | None:
        point, comma = _readings(cell)
        if point is None or comma is None or point == comma:
            return comma if point is None else point
        if ("," in cell) != decimal_commas:
            return None
        return comma if decimal_commas else point

    return {cell: number(cell) for cell in dict.fromkeys(cells)}
