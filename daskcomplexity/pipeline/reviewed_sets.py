"""The target that results from reviews of sets of labels."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..storage.label_sets import packed, read_sets, sets_in_answers, strata_of
from ..storage.reviews import last_lines, load_last_lines
from ..storage.store import Store
from ..storage.target import NO_LABEL, REVIEWS, Target, load_given_target, load_target


def reviewed_target(given: Target, answers: np.ndarray) -> Target:
    lines, class_rows, label_rows = last_lines(answers), np.array(given.class_rows), np.array(given.label_rows)
    for sign, keys, members in zip((-1, 1), lines[:, 2:4].T, sets_in_answers(lines, len(given.labels))):
        strata = strata_of(members, keys != NO_LABEL, given.rarest_first)
        class_rows += sign * np.bincount(strata[strata != NO_LABEL], minlength=len(class_rows))
        label_rows += sign * members.sum(axis=0)
    if not ((label_rows > 0) & (label_rows < class_rows.sum())).any():
        raise InputError("The reviews leave every row with the same set of labels. Check their labels and their drops.")
    counts = {"class_rows": class_rows.tolist(), "label_rows": label_rows.tolist()}
    return replace(given, array=f"{REVIEWS}/label", sets=f"{REVIEWS}/sets", blanks=None, **counts)  # type: ignore[arg-type]


def reviewed_arrays(store: Store, span: slice) -> dict[str, np.ndarray]:
    given, target, lines = load_given_target(store), load_target(store), load_last_lines(store)
    lines = lines[slice(*np.searchsorted(lines[:, 1], [span.start, span.stop]))]
    members, labelled = read_sets(store, span, given), store.read(given.array, span) != NO_LABEL
    members[lines[:, 1] - span.start] = sets_in_answers(lines, len(given.labels))[1]
    labelled[lines[:, 1] - span.start] = lines[:, 3] != NO_LABEL
    return {target.array: strata_of(members, labelled, given.rarest_first), str(target.sets): packed(members)}
