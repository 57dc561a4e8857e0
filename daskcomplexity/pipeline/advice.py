"""Warnings that keep a summary's figures from being misread."""

import math
from typing import Any

import numpy as np

from ..engine.run import PROBE, Run
from ..errors import counted, quoted
from ..storage.table import load_table

_MOST_ISOLATED = 0.05


def ladder_warning(space: str, share: float, pairs_for_all: float | None) -> str:
    bias = "MRI is biased low" if space == PROBE else "variation is biased high (cohesiveness is not)"
    enough = f"to {math.ceil(pairs_for_all / 1000) * 1000}" if pairs_for_all else "in the stored run"
    return (
        f"The ladder in the {space} space was cut short at {share:.2%} of the rows, so {bias}, which mri_error does "
        f"not cover. Raise max_rung_pairs {enough}, or use method exact."
    )


def class_warnings(run: Run, summary: dict[str, Any]) -> list[str]:
    settings, stored, warnings = run.settings, load_table(run.reference), []
    if unlabelled := summary["unlabelled_rows"]:
        warnings.append(
            f"{counted(unlabelled, 'row')} without a label: they are no one's neighbours, and have NaN scores and "
            "region -1. If a class is spelled like a missing value (NA, ?), set --na-values."
        )
    if unseen := load_table(run.store).classes[len(stored.classes) :]:
        warnings.append(
            f"The stored rows lack the labels {quoted(unseen)}, so all neighbours of those rows are rivals."
        )
    if PROBE not in run.spaces:
        return warnings
    if lonely := [own for own in summary["classes"] if own["isolated"] > _MOST_ISOLATED * own["rows"]]:
        worst = max(lonely, key=lambda own: own["isolated"] / own["rows"])
        warnings.append(
            f"Over {_MOST_ISOLATED:.0%} of the rows are isolated in class {quoted(own['label'] for own in lonely)} "
            f"({'at most ' * (len(lonely) > 1)}{worst['isolated']:,} of {worst['rows']:,}). With no neighbour in the "
            "largest sphere their MRI is 0, so go by hardness, or raise coverage."
        )
    if run.scoring:
        return warnings
    sizes = np.sort(stored.class_rows)
    share = sizes[np.searchsorted(np.cumsum(sizes), stored.labelled / 2)] / stored.labelled
    if settings.coverage > 2 * share:
        warnings.append(
            f"Spheres hold {settings.coverage:.0%} of the rows, but a typical row's class only {share:.2%}, so even "
            f"separate classes look mixed. Try coverage {share:.2g}."
        )
    if len(summary["regions"]) < settings.n_regions:
        warnings.append(
            f"There are too few distinct profiles for {settings.n_regions} regions, so there "
            f"{'is only one' if len(summary['regions']) == 1 else 'are fewer'}."
        )
    return warnings
