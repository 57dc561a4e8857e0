"""The two papers' view: regions, profiles, shells, variation and cohesiveness, each explained at first use."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import counted
from ...measures.drift import doubt_about
from ..rows import frame_of, hardest_rows
from ..rules import find_rules
from .blocks import Block, Cell, Heading, Listing, Pictures, Section, Text, count_cell, mix_cell, score_cell, share_cell
from .facts import Facts
from .listings import ROWS_LISTED, row_listing
from .words import named, short, significant

_QUESTION = "What do the two papers' measures say?"
_CLASSES_LISTED = 8
_SPACES = {
    "pca": "the table's main directions of spread (principal components)",
    "learned": "a learned space, where rows lie close if the quick model gives them similar probabilities",
    "projection": "the projection that was given",
    "columns": "all columns",
}


def section(facts: Facts) -> Section | None:
    if not facts.labelled or not (facts.has("mrca") or facts.has("variation")):
        return None
    if doubt := doubt_about(facts.summary):
        return Section("papers", _QUESTION, f"Nothing that can be trusted, since {doubt}.", list(_warnings(facts)))
    summary, blocks = facts.summary, list(_bands(facts))
    if facts.has("mrca"):
        classes = "bands" if facts.stored.target.is_quantity else "classes"
        answer = (
            f"Near rows differ in label {summary['mri_ratio']:.2f} times as often as they would if the labels were "
            f"shuffled. At 0 the {classes} lie apart, and at 1 they are fully mixed."
        )
        blocks += [*_index(facts), *_regions(facts), *_profiles(facts)]
    else:
        answer = f"The mean variation, which is how much near rows differ in label, is {summary['variation']:.3f}."
    if facts.has("variation"):
        blocks += _variation(facts)
    blocks += [*_rules(facts), *_hardest(facts), *_warnings(facts)]
    return Section("papers", _QUESTION, answer, blocks)


def _noun(facts: Facts) -> str:
    return facts.stored.target.class_noun


def _bands(facts: Facts) -> Iterator[Block]:
    if bands := facts.summary["reading"].get("bands"):
        yield Text(
            f"These measures need classes, so here a row's class is its quantile band: {'; '.join(bands)}. Two rows "
            "on either side of an edge count as rivals however close their values are, so go by R² for the difficulty.",
            "Bands.",
        )


def _index(facts: Facts) -> Iterator[Block]:
    summary = facts.summary
    weighed = ""
    if facts.stored.class_weight == "balanced":
        weighed = " Each class counts equally."
        if facts.stored.settings.class_weight == "auto" and not facts.stored.scored:
            weighed = " Each class counts equally, since the hard region would otherwise be just one rare class."
    yield Text(
        "Armano and Tamponi draw growing spheres around each row. The other rows inside are its neighbours, and those "
        "with another label are its rivals. The multi-resolution index (MRI) is the share of rivals, with small "
        f"spheres counting most.{weighed} Its mean is {summary['mri']:.3f} here, against {summary['mri_chance']:.3f} "
        "by chance.",
        "MRI.",
    )
    reason = f" {summary.get('space_reason', '')}" if facts.stored.space == "learned" else ""
    yield Text(f"The spheres are drawn in {_SPACES[facts.stored.space or 'pca']}.{reason}", "The probe space.")


def _regions(facts: Facts) -> Iterator[Block]:
    regions, mix = facts.summary["regions"], facts.plots.totals.mix
    yield Heading("Regions")
    slices = "slices above" if facts.has_signal and facts.plots.slices.slices else "quick model's slices"
    yield Text(
        "A region is a group of rows whose spheres fill with rivals in a similar way. Regions are ranked by MRI, and "
        f"their names are only ranks. A row's region depends on its own label. So, unlike the {slices}, regions "
        "cannot be applied to a new row whose label is unknown."
    )
    if facts.stored.class_weight == "balanced":
        yield Text("The classes are balanced here, so a neighbour from a rare class counts as several.", small=True)
    rows = [
        [
            Cell(region["name"]),
            count_cell(region["rows"], facts.labelled),
            score_cell(region["mri"], 3),
            score_cell(region.get("mri_ratio")),
            mix_cell(facts.stored, class_rows),
            Cell(region_caption(facts, region, class_rows) + _isolated_in(region)),
        ]
        for region, class_rows in zip(regions, mix)
    ]
    yield Listing(["Region", "Rows", "MRI", "MRI ÷ chance", f"{_noun(facts).title()} mix", "In words"], rows, wide=True)
    ratios = [region["mri_ratio"] for region in regions if region["rows"]]
    if ratios != sorted(ratios):
        yield Text(
            f"Chance is higher for a small {_noun(facts)}, so MRI ÷ chance need not follow the ranks.", small=True
        )


def _isolated_in(region: dict[str, Any]) -> str:
    if not (count := region.get("isolated")):
        return ""
    return f" The count includes {counted(count, 'isolated row')}, with no neighbour to judge by."


def region_caption(facts: Facts, region: dict[str, Any], class_rows: np.ndarray) -> str:
    """It speaks of the region's rank and make-up. A verdict on its MRI ÷ chance could contradict its name."""
    last, target = len(facts.summary["regions"]) - 1, facts.stored.target
    if not region["rows"]:
        return "No row is here."
    if not last:
        return "All rows."
    ranks = {0: "The rows with the fewest rivals.", last: "The rows with the most rivals."}
    caption = ranks.get(region["region"], "More rivals than in easier regions, and fewer than in harder ones.")
    if facts.stored.scored:
        caption = f"Rows like those of the stored run's {region['name']} region."
    largest = int(class_rows.argmax())
    class_share = class_rows[largest] / region["rows"]
    if class_share >= 0.9 and target.class_rows[largest] / target.labelled < 0.35:
        how_many = "All" if class_share == 1 else "Nearly all"
        return f"{caption} {how_many} are of the small {_noun(facts)} {named(target.classes[largest])}."
    return (
        f"{caption} On noise, that shows only luck and {_noun(facts)} size."
        if facts.word == "noise" and region["region"] in ranks
        else caption
    )


def _shuffled(facts: Facts) -> str:
    shares = np.array(facts.stored.target.class_rows) / facts.labelled
    return "" if facts.stored.scored else f" Shuffled labels would give about {1 - shares @ shares:.3f}."


def _profiles(facts: Facts) -> Iterator[Block]:
    yield Pictures(
        {
            "profiles": "A row's profile is the balance of its own class against rivals, sphere by sphere. These are "
            "the regions' mean profiles, each with a band of one standard deviation.",
            "probe_shells": "A shell is the layer between one sphere and the next. The fewer rivals the inner shells "
            f"hold, the better near rows predict the label.{_shuffled(facts)}",
            "region_map": "A sample of rows by region, in a flat view of the probe space.",
            "class_map": f"The same rows by {_noun(facts)}. A flat view can hide a separation along other axes.",
            "hardness": "Hardness is like MRI, but weighs rivals by their rank in nearness, which suits single rows. "
            f"A {_noun(facts)}'s box holds the middle half of its rows, and its line nine tenths.",
        }
    )
    classes = sorted(facts.summary["classes"], key=lambda figures: -figures["hardness"])
    rows = [
        [
            Cell(short(str(figures["label"]), 60)),
            count_cell(figures["rows"]),
            score_cell(figures["hardness"]),
            score_cell(figures["mri_ratio"]),
            count_cell(figures["isolated"]),
        ]
        for figures in classes[:_CLASSES_LISTED]
    ]
    header = [_noun(facts).title(), "Rows", "Hardness", "MRI ÷ chance", "Isolated"]
    yield Listing(header, rows, any(row[0].is_long for row in rows))
    most = f"These are the {len(rows)} hardest of {len(classes):,} classes. " if len(classes) > len(rows) else ""
    yield Text(f"{most}An isolated row has no neighbour in its largest sphere, so its MRI says nothing.", small=True)


def _variation(facts: Facts) -> Iterator[Block]:
    summary, chance = facts.summary, _shuffled(facts) if facts.stored.settings.normalize_shells else ""
    yield Heading("Variation and cohesiveness")
    yield Text(
        "Vilalta and Drissi sort all other rows into shells, which are layers of growing distance over all columns. "
        "Variation is the share of them that have another label, with near shells counting most. Its mean is "
        f"{summary['variation']:.3f}.{chance}",
        "Variation.",
    )
    yield Text(
        "This counts a row's neighbours with the same weights, so it is high where the table is dense. Its mean is "
        f"{significant(summary['cohesiveness'])}. It grows with the size of the table, so use it only to compare "
        "rows of this one.",
        "Cohesiveness.",
    )
    captions = {
        "variation_shells": "The shells over all columns. The share of rivals, or neighbours with another label, is "
        "the mean over rows whose shell is not empty.",
        "variation": "A sample of rows. Towards the top left they are mixed and sparse, and towards the top right "
        "mixed and dense.",
    }
    if not facts.has("mrca"):
        captions["class_map"] = f"A sample of rows by {_noun(facts)}, in a flat view that can hide a separation."
    yield Pictures(captions)


def _rules(facts: Facts) -> Iterator[Block]:
    rules = find_rules(facts.executor, facts.stored, facts.plots.sample)
    if rules.empty and facts.model:  # The slices have said where it is hard.
        return
    yield Heading("Rules that find the hard rows")
    if rules.empty:
        yield Text(f"No short rule over the columns was found that picks out {rules.attrs['hard']}.")
        return
    rows = [
        [Cell(short(rule, 300)), Cell(f"about {size:,}", size), share_cell(precision), share_cell(recall)]
        for rule, size, precision, recall, _ in rules.itertuples(index=False)
    ]
    yield Listing(["Rule", "Rows", "Precision", "Recall"], rows)
    yield Text(
        f"Hard rows are {rules.attrs['hard']}. Precision is the share of a rule's rows that are hard, and recall the "
        "share of hard rows that it finds. Both are measured on rows that the rule was not fitted on.",
        small=True,
    )


def _hardest(facts: Facts) -> Iterator[Block]:
    if facts.model:  # Its suspects are the better list.
        return
    frame = frame_of(facts.executor, facts.stored, hardest_rows(facts.executor, facts.stored, ROWS_LISTED))
    scores = {"Hardness": "hardness", "MRI": "mri"} if facts.has("mrca") else {"Variation": "variation"}
    innocent = "a value near the edge of its band" if facts.stored.target.is_quantity else "a rare class"
    yield Heading("The hardest rows")
    yield Text(
        f"The {counted(len(frame), 'row')} with the highest {next(iter(scores.values()))}. A wrong label would put a "
        f"row here, and so would {innocent} or plain overlap."
    )
    yield from row_listing(
        facts, frame, {title: [score_cell(score, 3) for score in frame[key]] for title, key in scores.items()}
    )


def _warnings(facts: Facts) -> list[Block]:
    notices = facts.notices_for("papers")
    return [Heading("Cautions about these measures"), *notices] if notices else []
