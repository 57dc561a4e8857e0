"""Warnings that keep MRCA's figures from being misread."""

from collections.abc import Iterator

from ...engine.run import Run
from ...errors import Notice, quoted
from ...storage.table import load_table
from ..base import Summary

_MOST_ISOLATED = 0.05
_RARE_SHARE, _NEARLY_ALL = 0.35, 0.9


def advise(run: Run, summary: Summary) -> list[Notice]:
    checks = [_isolated_rows] if run.scoring else [_isolated_rows, _small_classes, _projection_too_good, _regions]
    return [notice for check in checks for notice in check(run, summary)]


def _isolated_rows(run: Run, summary: Summary) -> Iterator[Notice]:
    lonely = [own for own in summary["classes"] if own["isolated"] > _MOST_ISOLATED * own["rows"]]
    # In the learned space their hardness is the learners' own judgement.
    if lonely and summary.get("space") != "learned":
        worst = max(lonely, key=lambda own: own["isolated"] / own["rows"])
        yield Notice(
            "isolated_rows",
            f"Over {_MOST_ISOLATED:.0%} of the rows are isolated in class {quoted(own['label'] for own in lonely)} "
            f"({'at most ' * (len(lonely) > 1)}{worst['isolated']:,} of {worst['rows']:,}). They have no neighbour in "
            "the largest sphere, so their MRI and hardness say nothing about their labels. Judge them by the model's "
            "suspicion, or raise coverage.",
        )


def _small_classes(run: Run, summary: Summary) -> Iterator[Notice]:
    share, coverage = load_table(run.store).typical_class_share, summary.get("coverage", run.settings.coverage)
    if coverage > 2 * share:
        yield Notice(
            "small_classes",
            f"Spheres hold {coverage:.0%} of the rows, but a typical row's class only {share:.2%}, so even "
            f"separate classes look mixed. Try coverage {share:.2g}.",
        )


def _projection_too_good(run: Run, summary: Summary) -> Iterator[Notice]:
    loss_left = summary.get("model_loss_left")
    if loss_left is not None and summary["mri_ratio"] < min(0.7 * loss_left, loss_left - 0.25):
        yield Notice(
            "projection_too_good",
            f"In the projection MRI is {summary['mri_ratio']:.2f} of chance, while models that have not seen a row's "
            f"label reach only {loss_left:.2f}. A projection that was fitted on these rows' labels makes even "
            'random ones look separated. Fit it on other rows, or use space="learned".',
        )


def _regions(run: Run, summary: Summary) -> Iterator[Notice]:
    regions, settings = summary["regions"], run.settings
    if len(regions) < settings.n_regions:
        yield Notice(
            "few_regions",
            f"There are too few distinct profiles for {settings.n_regions} regions, so there "
            f"{'is only one' if len(regions) == 1 else 'are fewer'}.",
        )
    if settings.class_weight or len(regions) < 2 or not (largest := regions[-1].get("largest_class")):
        return
    share = (
        next(own["rows"] for own in summary["classes"] if own["label"] == largest["label"]) / summary["labelled_rows"]
    )
    if share < _RARE_SHARE and largest["share"] >= _NEARLY_ALL:
        yield Notice(
            "hard_region_is_a_class",
            f"The hard region is little more than a class: {largest['share']:.0%} of its rows are "
            f"{quoted([largest['label']])}, which is {share:.1%} of the table. A small class has many rivals wherever "
            'it lies. Use --class-weight balanced (class_weight="balanced") to find the hard rows of every class.',
        )
