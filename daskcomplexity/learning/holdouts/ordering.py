"""Cut a file into parts. Sorting does not make rows related, so what a file is sorted by is spread over all parts."""

import numpy as np

from ...storage.label_sets import set_keys, unpacked
from ...storage.table import Table
from .sample import HoldoutSample

_SORTED, _FEWEST_TO_SEE_SORTING, _ROWS_TO_SEE_SORTING = 0.95, 30, 2000
_BLOCKS_PER_PART, _LABELS_TRIED = 5, 16
_ONE_WAY, _BLOCKS_IF_SORTED_BY_VALUE = 0.6, 40
_MOST_RUNS_PER_CODE = 5
# In a sorted file the middle half of a code's rows spans half their number. In a shuffled one it spans half the file.
_SPAN_IF_SORTED, _SHARE_IF_SORTED = 0.75, 0.8


def parts_of_file(table: Table, sample: HoldoutSample, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place in the order, and a key whose ranges are the parts. Both are (rows,), from 0 to 1.

    A file that is sorted by its label or a nominal column is cut within each of their values. One that is sorted by a
    number is cut into more blocks, which are dealt to the parts in turn.
    """
    places = places_in_order(order)
    by_place = np.argsort(places)
    if sample.answers.ndim == 1 and _is_sorted_in_stretches(sample.answers[by_place]):
        return places, places * _BLOCKS_IF_SORTED_BY_VALUE % 1
    if numbers := _sorting_numbers(table, sample, by_place):
        return places, places if any(is_time for _, is_time in numbers) else _dealt_in_turn(places)
    for codes in (*_labels(sample), *sample.rows.nominal.T):
        codes = np.unique(codes, return_inverse=True)[1]
        if _lies_in_few_runs(codes[by_place]):
            largest = by_place[codes[by_place] == np.bincount(codes).argmax()]
            if numbers := _sorting_numbers(table, sample, largest):
                # A part of each class would be a range of the number, in which training had only the other classes.
                values, is_time = max(numbers, key=lambda number: number[1])
                places = places_in_order(values)
                return places, places if is_time else _dealt_in_turn(places)
            places = places_in_order(order, codes)
            return places, places
        if (stretches := _stretches(codes[by_place])) is not None:
            places = places_in_order(order, stretches[np.argsort(by_place)])
            return places, _dealt_in_turn(places)
    return places, places


def _labels(sample: HoldoutSample) -> list[np.ndarray]:
    """What a file may be sorted by: its classes, or else its sets of labels or one of those labels."""
    if sample.answers.dtype != np.uint8:
        return [sample.rows.label]
    members = unpacked(sample.answers, 8 * sample.answers.shape[1])
    return [set_keys(members), *members.T[np.argsort(-members.sum(axis=0), kind="stable")[:_LABELS_TRIED]]]


def _is_sorted_in_stretches(values: np.ndarray) -> bool:
    """Whether a quantity nearly always moves one way along the file. A part of it would be a range of the values."""
    for lag in (1, 8):
        steps = np.sign(values[lag:] - values[:-lag])
        if abs(steps.sum()) > _ONE_WAY * max(int(np.count_nonzero(steps)), _FEWEST_TO_SEE_SORTING):
            return True
    return False


def _sorting_numbers(table: Table, sample: HoldoutSample, rows: np.ndarray) -> list[tuple[np.ndarray, bool]]:
    """The values of each numeric column that rises or falls along these rows, and whether it is a time."""
    rows = rows[:: max(len(rows) // _ROWS_TO_SEE_SORTING, 1)]
    return [
        (values, column["kind"] == "date" or column["name"] == table.time)
        for column, values in zip(table.numeric, sample.rows.numeric.T)
        if np.count_nonzero(~np.isnan(values[rows])) >= max(_FEWEST_TO_SEE_SORTING, len(rows) / 2)
        and abs(rank_correlation(values[rows], np.arange(len(rows), dtype=float))) > _SORTED
    ]


def places_in_order(values: np.ndarray, strata: np.ndarray | None = None) -> np.ndarray:
    """(rows,) in (0, 1): each row's place in the order of the values, among the rows of its stratum."""
    strata = np.zeros(len(values), int) if strata is None else strata
    sizes, places = np.bincount(strata), np.empty(len(values))
    places[np.lexsort((values, strata))] = np.arange(len(values)) + 0.5
    return (places - (np.cumsum(sizes) - sizes)[strata]) / sizes[strata]


def rank_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Spearman's, over the rows that have both values. It is 0 where either does not vary."""
    known = ~(np.isnan(first) | np.isnan(second))
    centred = []
    for values in (first[known], second[known]):
        _, inverse, sizes = np.unique(values, return_inverse=True, return_counts=True)
        centred.append((np.cumsum(sizes) - sizes / 2)[inverse] - len(values) / 2)
    spread = np.sqrt((centred[0] @ centred[0]) * (centred[1] @ centred[1]))
    return float(centred[0] @ centred[1] / spread) if spread else 0.0


def _dealt_in_turn(places: np.ndarray) -> np.ndarray:
    return places * _BLOCKS_PER_PART % 1


def _lies_in_few_runs(codes: np.ndarray) -> bool:
    sizes = np.bincount(codes)
    return bool(
        np.count_nonzero(np.diff(codes)) < min(_MOST_RUNS_PER_CODE * len(sizes), (len(codes) - sizes.max()) / 4)
    )


def _stretches(codes: np.ndarray) -> np.ndarray | None:
    """Where each code's rows lie together but for strays, such as wrong labels, the stretch that each row lies in."""
    sizes = np.bincount(codes)
    positions, starts = np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes
    spans = positions[starts + 3 * sizes // 4] - positions[starts + sizes // 4]
    # The largest code lies together in any file that it nearly fills, and so does a code of one row.
    telling = (np.arange(len(sizes)) != sizes.argmax()) & (sizes > 1)
    if sizes[telling & (spans <= _SPAN_IF_SORTED * sizes)].sum() <= _SHARE_IF_SORTED * (len(codes) - sizes.max()):
        return None
    return np.repeat(np.arange(len(sizes)), sizes[np.argsort(positions[starts + sizes // 2])])
