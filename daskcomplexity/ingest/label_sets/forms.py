"""Whether a label's text holds sets or classes, and how the sets are written, from a sample of its distinct spellings.

The parts of sets recombine: Comedy stands alone in one row, and after Action in another. The parts of class names keep
their places, as in "Portland, OR" or "Home/Kitchen".
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from ...errors import InputError
from ..set_cells import Form, items_of, printed_items
from .flags import is_flag

# The names of classes seldom hold the first two. Text that is split at any of the last three is never guessed at.
_USUAL, _COMMA, _UNUSUAL = ("|", ";"), ",", ("/", "+", " ")
_FEWEST_COMBINATIONS = 3
_FEWEST_PHRASES, _PHRASES_PER_WORD = 20, 3


class _Parts(NamedTuple):
    """What the spellings look like once they are split."""

    distinct: int
    combinations: int
    """The spellings that have several parts."""
    sizes: int
    """How many different numbers of parts the spellings have."""
    recombine: bool
    """Most parts that follow another also come first, or alone, in some spelling."""

    @classmethod
    def of(cls, lists: Sequence[Sequence[str]]) -> "_Parts":
        lists = [[part for part in parts if part] for parts in lists]
        leading, following = {parts[0] for parts in lists if parts}, [part for parts in lists for part in parts[1:]]
        return cls(
            len(leading.union(following)),
            sum(len(parts) > 1 for parts in lists),
            len(set(map(len, lists))),
            bool(following) and 2 * sum(part in leading for part in following) >= len(following),
        )


def form_of_lists(spellings: Sequence[str]) -> Form:
    return _by_position_if_flags(Form("lists"), spellings)


def form_of_text(name: str, spellings: Sequence[str], must_be_sets: bool, usual_separator: str = "") -> Form | None:
    """None for classes. `usual_separator` is that of a stored run."""
    printed = [items for items in map(printed_items, spellings) if items is not None]
    if 2 * len(printed) > len(spellings):
        form, parts = _by_position_if_flags(Form("printed"), spellings), _Parts.of(printed)
        # Intervals such as [0, 10] are classes, and have about as many ends as there are classes.
        are_sets = form.by_position or parts.sizes > 1 or parts.distinct < parts.combinations
        return form if must_be_sets or are_sets else None
    if usual_separator:
        return Form("delimited", usual_separator)
    split = {mark: _Parts.of(_items(spellings, Form("delimited", mark))) for mark in (*_USUAL, _COMMA, *_UNUSUAL)}
    mark = next((mark for mark, parts in split.items() if _are_sets(mark, parts)), None)
    if must_be_sets:
        present = (mark for mark in (*_USUAL, _COMMA) if split[mark].combinations)
        return Form("delimited", mark if mark in (*_USUAL, _COMMA) else next(present, mark or ""))
    if mark in _UNUSUAL:
        example = max(spellings, key=lambda spelling: spelling.count(mark))
        raise InputError(
            f'The label "{name}" has values such as "{example[:80]}", which may each be a class, or a set of labels '
            f'with "{mark}" between them. Say which with --task classification or --task multilabel (task=).'
        )
    return None if mark is None else Form("delimited", mark)


def note_on_classes(name: str, spellings: Sequence[str]) -> list[str]:
    """For text that is read as classes, although it has the commonest separator of sets."""
    examples = [spelling for spelling in spellings if "|" in spelling]
    return [
        f'Each value of the label "{name}", such as "{example[:80]}", is read as one class. If they are sets of '
        "labels, give --task multilabel (task=)."
        for example in examples[:1]
    ]


def _are_sets(mark: str, parts: _Parts) -> bool:
    if mark in _USUAL:
        return parts.recombine or parts.combinations > parts.distinct and parts.sizes > 1
    if not parts.recombine or parts.sizes == 1:
        return False
    if mark == " ":
        # Phrases such as "good" and "very good" recombine too, but in few ways.
        return parts.sizes > 2 and parts.combinations >= max(_FEWEST_PHRASES, _PHRASES_PER_WORD * parts.distinct)
    return parts.combinations >= _FEWEST_COMBINATIONS


def _by_position_if_flags(form: Form, spellings: Sequence[str]) -> Form:
    lists = _items(spellings, form)
    sizes = set(map(len, lists))
    are_flags = len(sizes) == 1 and min(sizes) > 1 and all(map(is_flag, {item for items in lists for item in items}))
    return form._replace(by_position=are_flags)


def _items(spellings: Sequence[str], form: Form) -> list[list[str]]:
    return items_of(pa.array(spellings, pa.large_string()), form).to_pylist()
