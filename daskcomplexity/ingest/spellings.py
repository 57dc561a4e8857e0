"""Spellings of one class or level, such as "Yes" and "yes "."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np
from scipy.special import chdtrc, xlogy

FEW_LEVELS = 256
"""In a column of more levels, values that differ only by case are likely to be codes that happen to look alike."""
_CLEARLY_DIFFERENT = 1e-3
_WHOLE_WITH_ZEROS = re.compile(r"-?(?:0|[1-9]\d*)(?:\.0+|,0)|-?\d(?:\.\d+)?e\+\d\d")
_NEEDLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)")

Spelling = Callable[[str], str]


def as_code(spelling: str) -> str:
    """2.0 as 2. A column of whole numbers turns into floats as soon as one of them is missing."""
    if _WHOLE_WITH_ZEROS.fullmatch(spelling):
        number = Decimal(spelling.replace(",", "."))
        return str(int(number)) if number == int(number) else spelling
    return spelling


def tidied(spelling: str) -> str:
    """Without a final full stop, and without spaces other than those that part two digits."""
    # NFKC would also turn 10² into 102.
    text = unicodedata.normalize("NFC" if any(map(str.isdigit, spelling)) else "NFKC", spelling)
    text = _NEEDLESS_SPACE.sub("", " ".join(text.split()))
    return as_code(text.rstrip(".") or text)


def folded(spelling: str) -> str:
    """`tidied`, and in one case. A single letter keeps its case, which is all that tells "a" from "A"."""
    tidy = tidied(spelling)
    return tidy if len(tidy) == 1 else tidy.casefold()


def alike(spellings: Iterable[str], form: Spelling = folded) -> list[list[str]]:
    """The sets of spellings that share a form, those of a single spelling included."""
    by_form = defaultdict(list)
    for spelling in sorted(spellings):
        by_form[form(spelling)].append(spelling)
    return list(by_form.values())


def commonest(sets: Iterable[Sequence[str]], rows: Mapping[str, int]) -> dict[str, str]:
    """For each spelling that gives way, the one that names its set: the commonest without stray spaces."""
    renamed: dict[str, str] = {}
    for spellings in sets:
        name = max(spellings, key=lambda spelling: (spelling == " ".join(spelling.split()), rows[spelling]))
        renamed |= {spelling: name for spelling in spellings if spelling != name}
    return renamed


def matched(spellings: Iterable[str], known: Iterable[str], forms: Sequence[Spelling]) -> dict[str, str]:
    """For each new spelling, the known one that it stands for: the only one that shares a form with it."""
    known = set(known)
    unmatched = set(spellings) - known
    renamed: dict[str, str] = {}
    for form in forms:
        if unmatched:
            single = {form(found[0]): found[0] for found in alike(known, form) if len(found) == 1}
            renamed |= {spelling: single[form(spelling)] for spelling in unmatched if form(spelling) in single}
            unmatched -= set(renamed)
    return renamed


def forms_for(known_levels: int, keep_spellings: bool) -> list[Spelling]:
    """The forms by which new spellings are matched to known ones, strictest first."""
    return [as_code] if keep_spellings or known_levels > FEW_LEVELS else [as_code, tidied, folded]


def labels_differ(class_rows: np.ndarray) -> bool:
    """A G-test of independence on the (spellings, classes) counts of rows."""
    observed = class_rows[class_rows.any(axis=1)][:, class_rows.any(axis=0)]
    if min(observed.shape) < 2:
        return False
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0) / observed.sum())
    freedom = (observed.shape[0] - 1) * (observed.shape[1] - 1)
    return bool(chdtrc(freedom, 2 * xlogy(observed, observed / expected).sum()) < _CLEARLY_DIFFERENT)


def described(renamed: Mapping[str, str]) -> str:
    """Such as: "YES" as "yes", "no " as "no"."""
    shown = [f'"{spelling}" as "{name}"' for spelling, name in sorted(renamed.items())]
    return ", ".join(shown[:4]) + (f" and {len(shown) - 4:,} more" if shown[4:] else "")
