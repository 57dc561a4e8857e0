"""A warning for a label that was read as classes, and may still be a quantity such as age."""

from collections.abc import Iterator

import numpy as np

from ..errors import Notice
from ..ingest.quantities import sizes_form_a_hill
from ..storage.table import Rows
from ..storage.target import Target

_FEWEST_CLASSES = 13
_MOST_COLUMNS = 200


def quantity_notices(target: Target, sample: Rows) -> Iterator[Notice]:
    classes = target.classes
    if len(classes) < _FEWEST_CLASSES or any(type(label) is not int for label in classes):
        return
    # Codes count from 0 or 1, or are scattered. A quantity fills a range that may start anywhere.
    fills_a_range = classes[0] not in (0, 1) and classes[-1] - classes[0] < 1.2 * len(classes)
    if fills_a_range or sizes_form_a_hill(np.array(target.class_rows)) or _follows_a_column(sample):
        yield Notice(
            "label_is_quantity",
            f'The label "{target.name}" looks like a quantity, with {len(classes):,} values from {classes[0]} to '
            f"{classes[-1]}. Each is taken as a class, so a near miss counts as wholly wrong. If it is one, give "
            "--task regression.",
        )


def _follows_a_column(sample: Rows) -> bool:
    """Some column rises or falls with the label, and yet neighbouring values overlap in it."""
    numeric = sample.numeric[:, :_MOST_COLUMNS]
    known = ~np.isnan(numeric).any(axis=0) & (np.ptp(numeric, axis=0) > 0)
    order = sample.label - sample.label.mean()
    centred = numeric[:, known] - numeric[:, known].mean(axis=0)
    centred /= np.maximum(np.abs(centred).max(axis=0), 1e-300)
    correlation = np.abs(order @ centred) / np.maximum(np.linalg.norm(centred, axis=0) * np.linalg.norm(order), 1e-300)
    # What the line leaves unexplained, in steps from one label to the next.
    scatter = order.std() * np.sqrt(np.maximum(1 - correlation**2, 0))
    return bool(((correlation > max(0.4, 5 / np.sqrt(len(order)))) & (scatter > 1)).any() and scatter.min() > 1)
