"""The 22 standard complexity measures, each with its meaning."""

from ...measures.ho_basu import MEANINGS
from .blocks import Block, Cell, Listing, Section, Text, count_cell
from .facts import Facts
from .words import share, significant


def section(facts: Facts) -> Section | None:
    measures = facts.summary.get("ho_basu")
    if not measures or not facts.labelled:
        return None
    rows = []
    for name, entry in measures.items():
        if entry["value"] is None:
            value = Cell("–", -1.0, aside=f"Undefined: {entry['reason']}.")
        else:
            value = Cell(
                significant(entry["value"]),
                entry["value"],
                aside=f"± {2 * entry['error']:.2g}" if entry["error"] else "",
            )
        rows.append([Cell(name), value, Cell(MEANINGS[name]), count_cell(entry["rows_used"])])
    nearest, linear = measures["N3"]["value"], measures["L2"]["value"]
    answer = "Most of them are undefined for this table."
    if nearest is not None:
        answer = f"For {share(nearest)} of rows, the nearest other row has another label (N3)."
        answer += "" if linear is None else f" A linear boundary between two classes gets {share(linear)} wrong (L2)."
    note = (
        "These are Ho and Basu's measures, as Lorena et al. restate them. Higher is harder. ± is two standard errors."
    )
    blocks: list[Block] = [Listing(["Measure", "Value", "What it is", "Rows used"], rows), Text(note, small=True)]
    return Section("standard", "What do the standard measures say?", answer, [*blocks, *facts.notices_for("standard")])
