"""How an option is declared: its meaning and the values that it takes, written once beside its name and default.

`settings.py` holds the declarations. Python's signatures, the flags, job files and the estimator are made from them.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import Field, dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

from .errors import InputError, suggestion


class Values(NamedTuple):
    """What an option takes. `check(name, value)` returns the value in its plain form, or raises InputError.

    The other fields describe the flag: a placeholder, the type of its text, its choices, and whether it takes several.
    """

    check: Callable[[str, Any], Any]
    placeholder: str | None = None
    parse: Callable[[str], Any] = str
    choices: tuple[Any, ...] | None = None
    several: bool = False


@dataclass(frozen=True, repr=False)
class Option:
    """Goes in a field's annotation. `none` says what None means, where None is allowed."""

    meaning: str
    values: Values | None = None
    none: str | None = None


def declared(options: type) -> dict[str, Option]:
    """The options of a dataclass, by name."""
    return {field.name: field.type.__metadata__[0] for field in fields(options)}  # type: ignore[union-attr]


def describe_options(options: Iterable[Field[Any]]) -> str:
    """A line for each option, with its default."""
    lines = []
    for field in options:
        option = field.type.__metadata__[0]  # type: ignore[union-attr]
        choices = option.values.choices if option.values and not isinstance(field.default, bool) else None
        notes = [", ".join(map(repr, choices))] if choices else []
        notes += [f"None: {option.none}"] if option.none else []
        lines.append(f"{field.name}={field.default!r}: {option.meaning}" + (f" ({'; '.join(notes)})" if notes else ""))
    return "\n".join(lines)


def check_all(options: Any) -> None:
    """Check each field of a dataclass, and put it into its plain form."""
    for name, option in declared(type(options)).items():
        value = getattr(options, name)
        if option.values is not None and not (value is None and option.none):
            object.__setattr__(options, name, option.values.check(name, value))


def whole(low: int, high: int) -> Values:
    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            refuse(name, value, f"a whole number from {low:,} to {high:,}")
        return int(value)

    return Values(check, "N", int)


def real(placeholder: str, allowed: Callable[[float], bool], cure: str) -> Values:
    def check(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not (math.isfinite(value) and allowed(value)):  # type: ignore[arg-type]
            refuse(name, value, cure)
        return float(value)

    return Values(check, placeholder, float)


def one_of(*choices: Any) -> Values:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            refuse(name, value, " or ".join(map(repr, choices)))
        return choices[choices.index(value)]

    return Values(check, choices=choices)


def as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def refuse(name: str, value: Any, cure: str) -> NoReturn:
    raise InputError(f"{name} is {value!r}. Give {cure}.")


def require_known(names: Iterable[str], known: Iterable[str], what: str) -> None:
    known = tuple(known)
    for name in names:
        if name not in known:
            raise InputError(f'There is no {what} "{name}". {suggestion(name, known)}')
