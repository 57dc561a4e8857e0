"""For sets of labels: can they be predicted, which of them are hard, and where?"""

from collections.abc import Iterator
from typing import Any, cast

from ...errors import counted
from ...measures.model.label_sets.findings import SetFindings
from ..label_sets.lines import commonest, headline
from . import holdouts, near, predictable
from .blocks import (
    Advice,
    Block,
    Cell,
    Listing,
    Section,
    Text,
    Urgency,
    count_cell,
    score_cell,
    share_cell,
    with_margin,
)
from .facts import Facts
from .where import QUESTION, caveat, rule_of, time_zone_note
from .words import CLASS_COLOURS, listed, named, share, short

_OURS, _GUESS = CLASS_COLOURS[0], CLASS_COLOURS[-1]
_LABELS_LISTED, _LABELS_NAMED, _FEWEST_ROWS = 60, 3, 20
_WEAK_AUC = 0.65


def model_of(facts: Facts) -> SetFindings:
    return cast(SetFindings, facts.model)


def verdict(facts: Facts) -> Section | None:
    if not facts.labelled or facts.word is None:
        return predictable.section(facts)
    blocks = [list(_against_guessing(facts)), list(holdouts.side_by_side(facts))]
    if blocks[1]:
        blocks[1].append(Text("“Right” counts the answers to “has this row this label?”.", small=True))
    if facts.doubts.flattered or facts.doubts.leak:
        blocks.reverse()
    shown = [*blocks[0], *blocks[1], *predictable.leading_columns(facts), *near.best_accuracy(facts)]
    answer = f"{predictable.opening(facts)} {facts.summary['verdict']['sentence']}".strip()
    return Section("verdict", "Can this be predicted?", answer, shown, list(verdict_advice(facts)))


def _against_guessing(facts: Facts) -> Iterator[Block]:
    model = model_of(facts)
    yield Text(headline(facts.summary))
    rows = []
    if model["auc"] is not None:
        auc = with_margin(score_cell(model["auc"], 3, _OURS), model["auc_error"] or 0, as_share=False)
        meaning = "How often a row that has a label is rated likelier to have it than a row that does not."
        rows.append([Cell("Mean ROC AUC", aside=meaning), auc, score_cell(0.5, 3, _GUESS)])
        meaning = "How many of the rows that are rated likeliest to have a label do have it."
        figures = (model["average_precision"], _OURS), (model["baseline_average_precision"], _GUESS)
        rows.append([Cell("Mean average precision", aside=meaning), *(score_cell(x, 3, tint) for x, tint in figures)])
    meaning = "The share of right answers to “has this row this label?”. It is high for any model if labels are rare."
    accuracy = with_margin(share_cell(model["accuracy"], _OURS), model["accuracy_error"] or 0, as_share=True)
    rows.append(
        [Cell("Accuracy, label by label", aside=meaning), accuracy, share_cell(model["baseline_accuracy"], _GUESS)]
    )
    whose = "Your model" if model["given_probabilities"] else "Quick model"
    yield Listing(["Measure", f"{whose}, on mixed rows" if facts.doubts.flattered else whose, "Always guessing"], rows)
    note = "These figures are not what to expect in use. " if facts.doubts.flattered else ""
    note += "A label is predicted where its probability passes ½. Micro F1 is 1 if all labels are found and no others. "
    yield Text(f"{note}± is two standard errors.", small=True)


def verdict_advice(facts: Facts) -> Iterator[Advice]:
    yield from predictable.advice_on_signal(facts)
    if facts.word is None or facts.stored.scored or model_of(facts)["given_probabilities"]:
        return
    if not model_of(facts)["enough_rows"]:
        yield Advice(Urgency.SIGNAL, "Collect more labelled rows.", "No label has enough to be sure of anything.")
    elif facts.word == "easy" and not facts.notices_for("data") and not facts.doubts.failed:
        yield Advice(Urgency.TRAIN, "Go ahead and build a model.", headline(facts.summary))


def _names(labels: list[Any]) -> str:
    more = [counted(len(labels) - _LABELS_NAMED, "other label")] if labels[_LABELS_NAMED:] else []
    return listed([*(named(label["label"]) for label in labels[:_LABELS_NAMED]), *more])


def _with_rows_enough(facts: Facts) -> list[Any]:
    """Easiest first."""
    labels = [x for x in model_of(facts)["labels"] if min(x["rows"], facts.labelled - x["rows"]) >= _FEWEST_ROWS]
    return sorted((label for label in labels if label["auc"] is not None), key=lambda label: -(label["auc"] or 0))


def each_label(facts: Facts) -> Section | None:
    if not facts.labelled:
        return None
    model, ranked = model_of(facts), _with_rows_enough(facts)
    if not facts.has_signal:
        answer = "None of them can be predicted from these columns, as far as these rows show."
    elif len(ranked) < 2:
        answer = f"Too few labels have {_FEWEST_ROWS} rows to compare them."
    else:
        answer = (
            f"{named(ranked[-1]['label'])} is the hardest, with a ROC AUC of {ranked[-1]['auc']:.3f}, and "
            f"{named(ranked[0]['label'])} the easiest, with {ranked[0]['auc']:.3f}."
        )
        if len(ranked) < len(model["labels"]):
            answer = f"Of the labels with at least {_FEWEST_ROWS} rows, {answer}"
    rows = [
        [
            Cell(short(str(label["label"]), 60)),
            count_cell(label["rows"], facts.labelled),
            with_margin(score_cell(label["auc"], 3, _OURS), label["auc_error"] or 0, as_share=False),
            score_cell(label["average_precision"]),
            share_cell(label["precision"]),
            share_cell(label["recall"]),
        ]
        for label in commonest(model, _LABELS_LISTED)
    ]
    note = (
        "Precision is the share of the rows predicted to have a label that do, and recall the share of the label's "
        "rows that are found. Guessing has an average precision equal to the label's share."
    )
    if more := len(model["labels"]) - len(rows):
        note += f" The summary has {counted(more, 'rarer label')} too."
    listing = Listing(["Label", "Rows", "ROC AUC", "Average precision", "Precision", "Recall"], rows, wide=True)
    return Section(
        "each", "Which labels are hard?", answer, [listing, Text(note, small=True)], list(label_advice(facts))
    )


def label_advice(facts: Facts) -> Iterator[Advice]:
    if not facts.labelled or not facts.has_signal or facts.stored.scored or facts.doubts.flattered:
        return
    ranked = _with_rows_enough(facts)
    if weak := [label for label in ranked[::-1] if label["auc"] < _WEAK_AUC]:
        reason = f"The quick model's ROC AUC is under {_WEAK_AUC} for {_names(weak)}. Guessing has 0.5."
        yield Advice(
            Urgency.CLASSES, "Check the meaning of the hardest labels, or look for columns that show them.", reason
        )
    if rare := [label for label in model_of(facts)["labels"] if label["rows"] < _FEWEST_ROWS]:
        reason = f"There are under {_FEWEST_ROWS} rows of {_names(rare)}, which is too few to learn from or to check."
        yield Advice(Urgency.MORE_ROWS, "Label more rows of the rarest labels, or join them to others.", reason)
    if missed := [label for label in ranked if label["auc"] >= 0.8 and label["recall"] < 0.25]:
        reason = f"The quick model ranks the rows well for {_names(missed)}, yet at ½ it finds under a quarter of them."
        yield Advice(Urgency.METRIC, "Choose a threshold for each label.", reason)


def where(facts: Facts) -> Section:
    if not facts.has_signal:
        answer = "No part of the table is known to be safe, since the quick model shows no signal that holds."
        return Section("where", QUESTION, answer)
    slicing = facts.plots.set_slicing
    if not (slices := slicing.slices):
        return Section("where", QUESTION, caveat(facts) + (slicing.note or ""))
    worst, best = slices[0], slices[-1]
    right = [
        "" if part.exact_match is None else f", where it predicts the whole set of {share(part.exact_match)}"
        for part in (worst, best)
    ]
    answer = (
        f"The quick model is least sure in a slice with {share(worst.share)} of the rows{right[0]}. It is surest in "
        f"one with {share(best.share)}{right[1]}."
    )
    header = ["Slice", "Rows", "Ambiguity", "Whole set right", "Micro F1", "Commonest labels"][
        : 6 if facts.labelled else 3
    ]
    rows = [
        [
            Cell(rule_of(part)),
            count_cell(part.rows, facts.stored.table.rows),
            score_cell(part.ambiguity, colour=CLASS_COLOURS[5]),
            share_cell(part.exact_match),
            score_cell(part.micro_f1),
            Cell(
                ", ".join(f"{named(x)} {share(part.label_shares[x])}" for x in list(part.label_shares)[:_LABELS_NAMED])
            ),
        ][: len(header)]
        for part in slices
    ]
    note = (
        "Each row is in one slice. Ambiguity is 0 where the columns settle every label, and 1 where they leave the "
        "labels at least as open as their overall shares do. It is measured on rows that the rules were not fitted on. "
        "The rules use no row's own labels, so they apply to new rows too."
    )
    blocks: list[Block] = [Listing(header, rows, wide=True), Text(note + time_zone_note(*slices), small=True)]
    return Section("where", QUESTION, caveat(facts) + answer, blocks)


def own_model(facts: Facts, evaluation: dict[str, Any]) -> Section:
    figure, name = ("auc", "ROC AUC") if evaluation["lead"]["figure"] == "auc" else ("f1", "F1")
    labels = sorted(evaluation["labels"], key=lambda label: -label["rows"])[:_LABELS_LISTED]
    rows = [
        [Cell(short(str(label["label"]), 60)), count_cell(label["rows"])]
        + [score_cell(label[side][figure], 3, colour) for side, colour in (("model", _OURS), ("learner", _GUESS))]
        for label in labels
    ]
    blocks: list[Block] = [Listing(["Label", "Rows", f"Your {name}", "Quick model's"], rows, wide=True)]
    if evaluation["slices"]:
        rows = [
            [Cell(short(part["rule"], 300)), count_cell(part["rows"])]
            + [score_cell(part[key], 3) for key in ("micro_f1", "learner_micro_f1")]
            for part in evaluation["slices"]
        ]
        blocks.append(Listing(["Slice", "Rows", "Your micro F1", "Quick model's"], rows, wide=True))
    word, sentence = evaluation["verdict"].values()
    advice = [Advice(Urgency.OWN_MODEL, "Improve your model before the data.", sentence)] if word == "behind" else []
    return Section("model", "Your model: how good is it?", sentence, blocks, advice)
