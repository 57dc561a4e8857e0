"""Which words matter? Those that tell the classes apart in each text column."""

from collections.abc import Iterator

from ...errors import counted
from ..sampling import column_importance
from ..telling_words import MOST_SIDES, Telling, telling_words
from .blocks import Block, Cell, Heading, Listing, Section, Text, share_cell
from .facts import Facts
from .words import listed, named, share, short

_COLUMNS_SHOWN, _WORDS_OF_FEW, _WORDS_OF_MANY, _FEW_SIDES, _SIDES_NAMED = 3, 10, 5, 12, 4


def section(facts: Facts) -> Section | None:
    stored, importance = facts.stored, column_importance(facts.stored)
    if not stored.table.texts or sum(rows > 0 for rows in stored.target.class_rows) < 2:
        return None
    columns = sorted(stored.table.texts, key=lambda column: -importance.get(column["name"], 0))[:_COLUMNS_SHOWN]
    count = _WORDS_OF_FEW if len(stored.target.classes) <= _FEW_SIDES or stored.target.is_quantity else _WORDS_OF_MANY
    found = {column["name"]: telling_words(facts.executor, stored, column, count) for column in columns}
    question, label = "Which words matter?", short(stored.target.name, 40)
    best = [(words[0], side) for telling in found.values() for side, words in telling.words.items() if words]
    if not best:
        return Section(
            "words", question, f"No word in {listed(list(map(named, found)))} goes with the label beyond luck."
        )
    word, side = max(best, key=lambda pair: pair[0].inside - pair[0].outside)
    whose = f"whose {named(label)} is {side.lower()}" if stored.target.is_quantity else f"labelled {named(side)}"
    answer = (
        f"The clearest is {named(word.phrase)}: it is in {share(word.inside)} of the texts {whose}, and in "
        f"{share(word.outside)} of the others."
    )
    blocks: list[Block] = [
        Text(
            "Check that these words are about the subject. A template, a signature or the label's own name among them "
            "may be a shortcut that new texts will lack."
        )
    ]
    for name, telling in found.items():
        blocks += [Heading(f"In {named(name)}")] if len(stored.table.texts) > 1 else []
        blocks += _listing(label, telling)
    return Section("words", question, answer, blocks)


def _listing(label: str, telling: Telling) -> Iterator[Block]:
    rows = [
        [
            Cell(short(side, 60)),
            Cell(named(words[0].phrase)),
            share_cell(words[0].inside),
            share_cell(words[0].outside),
            Cell(", ".join(named(word.phrase) for word in words[1:])),
        ]
        for side, words in telling.words.items()
        if words
    ]
    if not rows:
        yield Text("No word goes with the label beyond luck.")
        return
    yield Listing([label, "Most telling", "In its texts", "In other texts", "Also telling"], rows, wide=True)
    counted_in = f"{'a sample of ' if telling.is_sample else ''}{counted(telling.texts, 'text')}"
    note = f"Counted in {counted_in}, with copies taken once. No word is listed that luck could explain."
    if len(telling.words) == MOST_SIDES:
        note += f" Only the {MOST_SIDES} commonest labels were looked at."
    if without := [named(side) for side, words in telling.words.items() if not words]:
        more = [f"{len(without) - _SIDES_NAMED:,} more"] if without[_SIDES_NAMED:] else []
        note += f" No word stands out for {listed([*without[:_SIDES_NAMED], *more])}."
    yield Text(note, small=True)
