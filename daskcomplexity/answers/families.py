"""Each row's family of exact and near copies, in a finished run."""

import numpy as np

from ..errors import NotComputedError
from ..measures.duplicates.grouping import GROUP
from ..measures.nearest.families import FAMILY
from ..storage.view import StoredRun


def family_array(stored: StoredRun) -> str | None:
    """The array that holds each row's family, with −1 for a row without a copy. None if the run has no families."""
    measures = stored.settings.measures
    # The nearest rows of a scored row are stored ones, so among themselves scored rows have only exact copies.
    if "nearest" in measures and not stored.scored:
        return FAMILY if "families" in stored.summary["nearest"] else None
    return f"{GROUP}/first_row" if "duplicates" in measures else None


def require_families(stored: StoredRun) -> None:
    if family_array(stored) is not None:
        return
    if stored.scored or "nearest" not in stored.settings.measures:
        stored.require("duplicates", "families of copies")
    raise NotComputedError(
        "This run has no families of near copies, since an earlier release made it. Analyse it again."
    )


def read_families(stored: StoredRun, span: slice) -> tuple[np.ndarray, np.ndarray]:
    """For a run of rows, the first row of each one's family, and whether it has a copy. Any other is its own first."""
    require_families(stored)
    first = stored.read(str(family_array(stored)), span)
    return np.where(first < 0, np.r_[span], first), first >= 0
