"""Warnings that keep MRCA's figures from being misread."""

import numpy as np

from ...engine.run import Run
from ...errors import Notice, quoted
from ...storage.table import load_table
from ..base import Summary

_MOST_ISOLATED = 0.05


def advise(run: Run, summary: Summary) -> list[Notice]:
    settings, stored, notices = run.settings, load_table(run.reference), []
    if lonely := [own for own in summary["classes"] if own["isolated"] > _MOST_ISOLATED * own["rows"]]:
        worst = max(lonely, key=lambda own: own["isolated"] / own["rows"])
        text = (
            f"Over {_MOST_ISOLATED:.0%} of the rows are isolated in class {quoted(own['label'] for own in lonely)} "
            f"({'at most ' * (len(lonely) > 1)}{worst['isolated']:,} of {worst['rows']:,}). They have no neighbour in "
            "the largest sphere, so their MRI of 0 and their hardness are not evidence either way. Raise coverage to "
            "reach them."
        )
        notices.append(Notice("isolated_rows", text))
    if run.scoring:
        return notices
    sizes = np.sort(stored.class_rows)
    share = sizes[np.searchsorted(np.cumsum(sizes), stored.labelled / 2)] / stored.labelled
    if settings.coverage > 2 * share:
        text = (
            f"Spheres hold {settings.coverage:.0%} of the rows, but a typical row's class only {share:.2%}, so even "
            f"separate classes look mixed. Try coverage {share:.2g}."
        )
        notices.append(Notice("small_classes", text))
    if len(summary["regions"]) < settings.n_regions:
        text = (
            f"There are too few distinct profiles for {settings.n_regions} regions, so there "
            f"{'is only one' if len(summary['regions']) == 1 else 'are fewer'}."
        )
        notices.append(Notice("few_regions", text))
    return notices
