"""Warnings that keep MRCA's figures from being misread."""

from collections.abc import Iterator

from ...engine.run import Run
from ...errors import Notice, quoted
from ...spaces.choice import is_automatic
from ...storage.target import load_target
from ..base import Summary
from .weighting import is_one_rare_class

_MOST_ISOLATED = 0.05


def advise(run: Run, summary: Summary) -> list[Notice]:
    return [
        *_isolated_rows(summary),
        *_small_classes(run, summary),
        *_projection_too_good(summary),
        *_few_regions(run, summary),
        *_hard_region_is_a_class(run, summary),
    ]


def advise_on_scored_rows(run: Run, summary: Summary) -> list[Notice]:
    """The space and the regions are the stored run's, which has had its warnings."""
    return list(_isolated_rows(summary))


def _isolated_rows(summary: Summary) -> Iterator[Notice]:
    classes = [figures for figures in summary["classes"] if figures["isolated"] > _MOST_ISOLATED * figures["rows"]]
    # In the learned space, an isolated row's hardness comes from the quick model, and so does mean something.
    if classes and summary.get("space") != "learned":
        noun = "band" if "bands" in summary["reading"] else "class"
        worst = max(classes, key=lambda figures: figures["isolated"] / figures["rows"])
        yield Notice(
            "isolated_rows",
            f"Over {_MOST_ISOLATED:.0%} of the rows are isolated in {noun} "
            f"{quoted(figures['label'] for figures in classes)} "
            f"({'at most ' if len(classes) > 1 else ''}{worst['isolated']:,} of {worst['rows']:,}). They have no "
            "neighbour in the largest sphere, so their MRI and hardness say nothing about their labels, and their "
            'region is named "isolated". Judge them by the model\'s suspicion, or raise coverage.',
        )


def _small_classes(run: Run, summary: Summary) -> Iterator[Notice]:
    """space="auto" narrows the spheres itself wherever the quick model can tell the classes apart."""
    share, coverage = load_target(run.store).typical_class_share, summary.get("coverage", run.settings.coverage)
    if coverage > 2 * share and not is_automatic(run.settings):
        yield Notice(
            "small_classes",
            f"Spheres hold {coverage:.0%} of the rows, but a typical row's class only {share:.2%}, so even "
            f"separate classes look mixed. Try coverage {share:.2g}.",
        )


def _projection_too_good(summary: Summary) -> Iterator[Notice]:
    loss_left = summary.get("model_loss_left")
    if loss_left is not None and summary["mri_ratio"] < min(0.7 * loss_left, loss_left - 0.25):
        yield Notice(
            "projection_too_good",
            f"In the projection MRI is {summary['mri_ratio']:.2f} of chance, while models that have not seen a row's "
            f"label reach only {loss_left:.2f}. A projection that was fitted on these rows' labels makes even "
            'random ones look separated. Fit it on other rows, or use space="learned".',
        )


def _few_regions(run: Run, summary: Summary) -> Iterator[Notice]:
    if (found := len(summary["regions"])) < run.settings.n_regions:
        yield Notice(
            "few_regions",
            f"There are too few distinct profiles for {run.settings.n_regions} regions, so there "
            f"{'is only one' if found == 1 else 'are fewer'}.",
        )


def _hard_region_is_a_class(run: Run, summary: Summary) -> Iterator[Notice]:
    regions = summary["regions"]
    if run.settings.class_weight is not None or len(regions) < 2 or not (largest := regions[-1].get("largest_class")):
        return
    rows = next(figures["rows"] for figures in summary["classes"] if figures["label"] == largest["label"])
    if is_one_rare_class(largest["share"], share := rows / summary["labelled_rows"]):
        yield Notice(
            "hard_region_is_a_class",
            f"The hard region is little more than a class: {largest['share']:.0%} of its rows are "
            f"{quoted([largest['label']])}, which is {share:.1%} of the table. A small class has many rivals wherever "
            'it lies. Use --class-weight balanced (class_weight="balanced") to find the hard rows of every class.',
        )
