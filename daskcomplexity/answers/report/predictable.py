"""Can this be predicted? The verdict, a quick model against the baseline, and whether more rows would help."""

from collections.abc import Iterator

from ...measures.base import Summary
from ..holdouts import Doubts
from . import holdouts, near
from .blocks import Advice, Block, Cell, Listing, Section, Text, Urgency, score_cell, share_cell, with_margin
from .facts import Facts
from .words import CLASS_COLOURS, listed, named, share

_OPENINGS = {"easy": "Yes.", "moderate": "Largely, yes.", "hard": "Only in part.", "noise": "Not from these columns."}
_OURS, _GUESS = CLASS_COLOURS[0], CLASS_COLOURS[-1]
_COLUMNS_NAMED, _LEAST_IMPORTANCE = 4, 0.05
_LOPSIDED = 0.7
QUESTION = "Can this be predicted?"
MORE_ROWS = Advice(
    Urgency.MORE_ROWS,
    "Add labelled rows if they come cheaply.",
    "With a quarter of its rows, the quick model does measurably worse.",
)


def section(facts: Facts) -> Section | None:
    if not facts.labelled:
        answer = "These rows have no label, so how well they are predicted cannot be measured."
        return Section("verdict", QUESTION, answer, list(facts.notices_for("verdict")))
    if facts.word is None:
        return (
            Section("verdict", QUESTION, near.agreement(facts), list(near.best_accuracy(facts)))
            if facts.has("nearest")
            else None
        )
    answer = f"{opening(facts)} {facts.summary['verdict']['sentence']}".strip()
    if facts.word != "easy" or not facts.warned("copies_label"):
        shown = [*(_quick_model(facts) if facts.model else _counts_alone(facts)), *near.best_accuracy(facts)]
    else:
        answer, shown = "Only with a column that gives the label away, which proves nothing.", []
    return Section("verdict", QUESTION, answer, [*shown, *facts.notices_for("verdict")], list(advice(facts)))


def headline(summary: Summary) -> str:
    if (model := summary["model"])["accuracy"] is None:
        return ""
    condition = Doubts.of(summary, "drift" in summary).condition
    return (
        f"A quick model is right on {share(model['accuracy'])} of rows{condition}. "
        f"Always guessing the largest class is right on {share(model['baseline_accuracy'])}. "
        f"Suspect labels: {model['suspects']:,}."
    )


def opening(facts: Facts) -> str:
    if facts.doubts.leak and facts.word in ("easy", "moderate"):
        return "Only if this is no leak."
    return _OPENINGS.get(facts.word or "", "")


def _counts_alone(facts: Facts) -> Iterator[Block]:
    summary = facts.summary
    yield Text(
        "This goes by the multi-resolution index (MRI), a weighted share of each row's neighbours that have another "
        f"label. Its mean is {summary['mri']:.3f}, and shuffled labels would give {summary['mri_chance']:.3f}. So it "
        f"is {summary['mri_ratio']:.2f} of chance, where 0 is cleanly separated and 1 is noise."
    )


def _guess(facts: Facts) -> str:
    if facts.stored.scored:
        return "the stored run's largest class"
    return named(max(facts.summary["classes"], key=lambda label: label["rows"])["label"])


def _gains_accuracy(facts: Facts) -> bool:
    return facts.figure("accuracy") - facts.figure("baseline_accuracy") > 2 * facts.figure("accuracy_error")


def _quick_model(facts: Facts) -> Iterator[Block]:
    """Where the model's figures cannot be taken at their word, the tests that show it come first."""
    if facts.doubts.flattered or facts.doubts.leak:
        yield from holdouts.side_by_side(facts)
        yield from _against_guessing(facts)
    else:
        yield from _against_guessing(facts)
        yield from holdouts.side_by_side(facts)
    yield from rows_and_columns(facts)


def rows_and_columns(facts: Facts) -> Iterator[Block]:
    if more_rows := _more_rows(facts):
        yield Text(more_rows, "Would more rows help?")
    yield from leading_columns(facts)


def leading_columns(facts: Facts) -> Iterator[Block]:
    leading = [(name, part) for name, part in facts.model["importance"].items() if part >= _LEAST_IMPORTANCE]
    if facts.has_signal and leading and len(facts.stored.table.features) > 1:
        names = listed([f"{named(name)} ({part:.0%})" for name, part in leading[:_COLUMNS_NAMED]])
        subject = "On mixed rows, the quick model" if facts.doubts.flattered else "The quick model"
        yield Text(f"{subject} relies most on {names}.", "Which columns matter?")


def _against_guessing(facts: Facts) -> Iterator[Block]:
    model, classes = facts.model, len(facts.summary["classes"])
    subject = "A quick model, tested on labels that it had not seen,"
    if given := model.get("given_probabilities"):
        subject = "By your own probabilities, your model"
    elif facts.doubts.flattered:
        subject = "On mixed rows, which flatter it, a quick model"
    elif group := facts.summary["reading"].get("group"):
        subject = (
            subject if facts.stored.scored else f"A quick model, which keeps the rows of each {named(group)} together,"
        )
    text = (
        f"{subject} is right on {share(facts.figure('accuracy'))} of rows. "
        f"Always guessing {_guess(facts)} gets {share(facts.figure('baseline_accuracy'))}."
    )
    if facts.has_signal and not _gains_accuracy(facts) and (model["auc"] or 0) > 0.55:
        text += " The model seldom names a smaller class, but it does tell likelier rows from less likely ones."
    elif facts.has_signal and classes == 2 and facts.figure("baseline_accuracy") >= _LOPSIDED:
        text += _found(facts)
    yield Text(text)
    if given:
        yield Text(
            "On this page, “the quick model” means that model of yours. No holdout was tried, so its figures hold in "
            "use only if its folds kept later rows and related rows apart as that use will."
        )
    measures = [
        ("accuracy", "Accuracy", "The share of rows that are right.", facts.figure("baseline_accuracy")),
        ("balanced_accuracy", "Balanced accuracy", "The same, with every class counting equally.", 1 / classes),
        ("auc", "ROC AUC", "How often a row of a class is rated likelier to be in it than a row outside it.", 0.5),
    ]
    estimates = [
        (model["accuracy"], model["accuracy_error"]),
        (model["balanced_accuracy"], model["balanced_accuracy_error"]),
        (model["auc"], model["auc_error"]),
    ]
    rows = []
    for (key, name, meaning, guessed), (value, error) in zip(measures[: 3 if classes > 1 else 1], estimates):
        if value is not None:
            reached = with_margin(_cell(key, value, _OURS), error or 0.0, as_share=key != "auc")
            rows.append([Cell(name, aside=meaning), reached, _cell(key, guessed, _GUESS)])
    yield Listing(
        ["Measure", "Quick model, on mixed rows" if facts.doubts.flattered else "Quick model", "Always guessing"], rows
    )
    yield Text(note_on_figures(facts), small=True)


def note_on_figures(facts: Facts) -> str:
    note = "± is two standard errors."
    if facts.doubts.flattered:
        note = "These figures are not what to expect in use. " + note
    elif facts.doubts.leak:
        note = "These figures are with the possible leak. " + note
    elif facts.has_signal and not facts.model.get("given_probabilities"):
        note = "This is what a quick model reaches: a tuned one may do better. " + note
    return note


def _cell(key: str, value: float, colour: str) -> Cell:
    return score_cell(value, 3, colour) if key == "auc" else share_cell(value, colour)


def _found(facts: Facts) -> str:
    """Accuracy hides what becomes of the smaller of two classes."""
    pairs = facts.stored.read("confusion")
    rare = min(facts.summary["classes"], key=lambda label: label["rows"])
    missed = pairs[pairs[:, 0] == facts.stored.target.classes.index(rare["label"]), 2].sum()
    return (
        f" The model finds {share(1 - missed / rare['rows'])} of the {rare['rows']:,} rows of {named(rare['label'])}."
    )


def _more_rows(facts: Facts) -> str | None:
    model = facts.model
    if facts.stored.scored or model["used_copies"] or facts.doubts.leak or model.get("given_probabilities"):
        return None
    if facts.doubts.flattered:
        return "These rows cannot tell. On mixed rows, more of them may help only because more are related."
    if not model["enough_rows"]:
        where = "" if facts.stored.target.is_quantity else " outside the largest class"
        return f"Yes. There are too few{where} to be sure of anything."
    if model["more_rows_help"] is None:
        return _cannot_tell(facts)
    if not model["more_rows_help"]:
        return "Probably not much. With a quarter of its rows, the quick model does nearly as well."
    return "Probably, at least a little. With a quarter of its rows, the quick model does measurably worse."


def _cannot_tell(facts: Facts) -> str:
    model = facts.model
    if not facts.has_signal:
        return "Nothing suggests so: the quick model learned nothing from these."
    if model["sampled_rows"] < facts.labelled / 2 and not model.get("zoned_by"):
        return (
            f"The quick model cannot tell, since its learners took {model['sampled_rows']:,} of these rows. "
            "A model that learns from all of them may do better."
        )
    return "These rows cannot tell. They show no clear gain over a quarter as many, but are too few to rule one out."


def advice_on_signal(facts: Facts) -> Iterator[Advice]:
    """The steps that are the same for every kind of target."""
    if facts.word is None:
        return
    yield from holdouts.advice(facts)
    if facts.warned("copies_label"):
        return
    if facts.word == "noise" and facts.doubts.failed and not facts.stored.scored:
        reason = "What a model learns from these does not carry over, and tuning it is unlikely to change that."
        yield Advice(Urgency.SIGNAL, "Look for other columns before building a model.", reason)
    elif facts.warned("lost_signal", "projection_too_good"):
        yield Advice(Urgency.SIGNAL, "Run this again in another space.", facts.notices_for("verdict")[0].text)
    elif facts.word == "noise" and facts.stored.scored:
        reason = "The stored rows say nothing about these rows' labels."
        yield Advice(Urgency.SIGNAL, "Check that these labels belong to these rows.", reason)
    elif facts.word == "noise":
        reason = (
            "Nothing here predicts the label. A sort or a join that put labels on the wrong rows would look the same."
        )
        yield Advice(Urgency.SIGNAL, "Check that each label belongs to its row.", reason)
        reason = "If the labels are in place, tuning a model or reviewing single rows is unlikely to help."
        yield Advice(Urgency.SIGNAL, "Look for other columns before building a model.", reason)
    if facts.warned("probabilities_too_good", "probabilities_mismatch"):
        warning = next(notice.text for notice in facts.notices if notice.code.startswith("probabilities_"))
        yield Advice(Urgency.SIGNAL, "Check how your probabilities were made.", warning)


def advice(facts: Facts) -> Iterator[Advice]:
    yield from advice_on_signal(facts)
    if facts.word is None or facts.warned("copies_label", "probabilities_too_good", "probabilities_mismatch"):
        return
    model = facts.model
    if not model or facts.stored.scored or model["used_copies"]:
        return
    if not model["enough_rows"]:
        reason = "There are too few outside the largest class to be sure of anything."
        yield Advice(Urgency.SIGNAL, "Collect more labelled rows, of the smaller classes above all.", reason)
    elif model["more_rows_help"] and facts.figure("balanced_accuracy") < 0.98 and not facts.doubts.flattered:
        yield MORE_ROWS
    if (
        facts.has_signal
        and facts.figure("baseline_accuracy") >= _LOPSIDED
        and facts.figure("balanced_accuracy") < facts.figure("accuracy") - 0.1
    ):
        reason = (
            f"Always guessing {_guess(facts)} is already right on {share(facts.figure('baseline_accuracy'))} of rows. "
            "Go by balanced accuracy or ROC AUC."
        )
        yield Advice(Urgency.METRIC, "Do not judge a model by its accuracy alone.", reason)
    elif facts.has_signal and facts.word == "easy" and not facts.notices_for("data") and not facts.doubts.failed:
        if model.get("given_probabilities"):
            return
        reason = f"A quick one is already right on {share(facts.figure('accuracy'))} of rows."
        yield Advice(Urgency.TRAIN, "Go ahead and build a model.", reason)
