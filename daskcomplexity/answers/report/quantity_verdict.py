"""Can this quantity be predicted? The verdict, and a quick model's errors against those of guessing."""

from collections.abc import Iterator
from typing import cast

from ...errors import amount, r2_text
from ...measures.model.quantity.findings import QuantityFindings
from ..quantity import how_far_off
from . import holdouts, predictable
from .blocks import Advice, Block, Cell, Listing, Pictures, Section, Text, Urgency, amount_cell, r2_cell
from .facts import Facts
from .words import CLASS_COLOURS

_OURS, _GUESS = CLASS_COLOURS[0], CLASS_COLOURS[-1]
_NEARLY_PERFECT = 0.98


def section(facts: Facts) -> Section | None:
    if not facts.labelled or not facts.model:
        return predictable.section(facts)
    parts = [list(_against_guessing(facts)), list(holdouts.side_by_side(facts))]
    if facts.doubts.flattered or facts.doubts.leak:
        parts.reverse()
    blocks = [*parts[0], *parts[1], *predictable.rows_and_columns(facts), *facts.notices_for("verdict")]
    answer = f"{predictable.opening(facts)} {facts.summary['verdict']['sentence']}".strip()
    return Section("verdict", predictable.QUESTION, answer, blocks, list(advice(facts)))


def _against_guessing(facts: Facts) -> Iterator[Block]:
    model, median = cast(QuantityFindings, facts.model), facts.stored.target.median or 0.0
    yield Text(how_far_off(facts.summary))
    largest = max(model["mae"] or 0, model["baseline_mae"] or 0)
    mae = amount_cell(model["mae"], largest, _OURS)._replace(
        aside=f"±\N{NO-BREAK SPACE}{amount(2 * (model['mae_error'] or 0), 2)}"
    )
    meaning = (
        f"In the label's units. The guess is the {'stored run’s ' * facts.stored.scored}median, about {amount(median)}."
    )
    rows = [[Cell("Mean absolute error", aside=meaning), mae, amount_cell(model["baseline_mae"], largest, _GUESS)]]
    if model["r2"] is not None:
        name = Cell("R²", aside="The share of the variance that is explained. The guess is the mean.")
        rows.append([name, r2_cell(model["r2"], _OURS, model["r2_error"]), r2_cell(0, _GUESS)])
    whose = "Your model" if model["given_probabilities"] else "Quick model"
    yield Listing(["Measure", f"{whose}, on mixed rows" if facts.doubts.flattered else whose, "Always guessing"], rows)
    yield Text(predictable.note_on_figures(facts), small=True)
    if facts.has_signal:
        caption = "A sample of rows. On the line, the given value is the suggested one."
        yield Pictures({"predictions": caption + " Crosses are suspects." * bool(model["suspects"])})


def advice(facts: Facts) -> Iterator[Advice]:
    yield from predictable.advice_on_signal(facts)
    model = cast(QuantityFindings, facts.model)
    if not model or facts.word is None or facts.stored.scored or model["used_copies"] or model["given_probabilities"]:
        return
    if not model["enough_rows"]:
        yield Advice(Urgency.SIGNAL, "Collect more labelled rows.", "There are too few to be sure of anything.")
    elif model["more_rows_help"] and (model["r2"] or 0) < _NEARLY_PERFECT and not facts.doubts.flattered:
        yield predictable.MORE_ROWS
    if facts.word == "easy" and not facts.notices_for("data") and not facts.doubts.failed:
        reason = f"A quick one already has an R² of {r2_text(model['r2'] or 0)}."
        yield Advice(Urgency.TRAIN, "Go ahead and build a model.", reason)
