"""What did the reviews find?"""

from ...errors import counted
from .blocks import Block, Cell, Listing, Section, Text, share_cell
from .facts import Facts


def section(facts: Facts) -> Section | None:
    if not (reviews := facts.summary.get("reviews")):
        return None
    blocks: list[Block] = []
    if len(rounds := [found for found in reviews["rounds"] if found["rows"]]) > 1:
        rows = [
            [
                *(Cell(f"{count:,}", count) for count in (number, found["rows"], found["wrong"])),
                share_cell(found["wrong"] / found["rows"]),
            ]
            for number, found in enumerate(rounds, 1)
        ]
        blocks.append(Listing(["Round", "Labels reviewed", "Wrong", "Share wrong"], rows))
    note = (
        f"All other figures are for the table with the reviews of {counted(reviews['rows'], 'row')} applied, and no "
        "reviewed row is a suspect. daskcomplexity export --cleaned writes that table."
    )
    blocks += [Text(note, small=True), *facts.notices_for("reviews")]
    return Section("reviews", "What did the reviews find?", reviews["sentence"], blocks)
