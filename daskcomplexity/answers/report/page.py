"""The report as one HTML file, and the notebook's summary."""

import base64
import hashlib
import io
import warnings
from importlib.resources import files
from typing import Any

import jinja2

from ...engine.executor import Executor
from ...errors import Notice, amount, counted
from ...storage.view import StoredRun
from ...version import __version__
from ..evaluation import evaluate
from ..targets import Path, check_target, writing
from . import faults, holdouts, label_sets, own_model, own_values, reviews, sparse_columns, telling
from .advice import advice_on_changes, most_urgent
from .blocks import Pictures, Section
from .facts import Facts
from .figures import Plots
from .presentation import presentation_of_target, presentations_of
from .words import listed, share

_DOTS_PER_INCH = 170
_BY_MIXED_ROWS = ("confused", "papers", "standard")


def write_report(
    executor: Executor, stored: StoredRun, path: Path, predictions: Any, summary: dict | None = None
) -> None:
    """Write the page. `summary` replaces the stored one, to add a comparison with a baseline and the gates."""
    check_target(path, [predictions] if isinstance(predictions, str) else [], stored)
    facts = Facts(executor, stored, summary or stored.summary)
    sections = _sections(facts, predictions)
    blocks = [block for section in sections for block in section.blocks]
    shown = {block for block in blocks if isinstance(block, Notice)}
    advice = [(step, section.id) for section in sections for step in section.advice] + advice_on_changes(facts)
    if "drift" in facts.summary:  # changes.html says the same, at more length.
        shown |= {notice for notice in facts.notices if notice.code.startswith("drift_")}
    script = (files(__package__) / "sorting.js").read_text("utf-8")
    page = _template("page.html").render(
        summary=facts.summary,
        table=_describe(stored),
        advice=most_urgent(advice),
        sections=sections,
        other_warnings=[notice for notice in facts.notices if notice not in shown],
        images={
            name: _image(facts.plots, name)
            for block in blocks
            if isinstance(block, Pictures)
            for name in block.captions
        },
        settings=stored.header["settings"],
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with writing(path) as file:
        file.write(page.encode(errors="replace"))


def _sections(facts: Facts, predictions: Any) -> list[Section]:
    users_model = None if predictions is None else _users_model(facts, predictions)
    shown = presentations_of(facts.stored.settings.measures, facts.summary)
    sections = [
        presentation_of_target(facts.summary).verdict(facts),
        reviews.section(facts),
        *(make(facts) for presentation in shown for make in presentation.answers),
        telling.section(facts),
        sparse_columns.section(facts),
        faults.section(facts),
        users_model,
        *(make(facts) for make in dict.fromkeys(make for presentation in shown for make in presentation.details)),
    ]
    return [
        holdouts.with_reminder(facts, section) if section.id in _BY_MIXED_ROWS else section
        for section in sections
        if section
    ]


def _users_model(facts: Facts, predictions: Any) -> Section:
    slicing = facts.plots.slices if facts.model else None
    by_kind = {"regression": own_values.section, "multilabel": label_sets.own_model}
    section = by_kind.get(facts.stored.target.kind, own_model.section)
    return section(facts, evaluate(facts.executor, facts.stored, predictions, slicing))


def notebook_summary(stored: StoredRun) -> str:
    headline = presentation_of_target(stored.summary).headline(stored.summary) if "model" in stored.summary else ""
    return _template("notebook.html").render(summary=stored.summary, table=_describe(stored), headline=headline)


def _describe(stored: StoredRun) -> str:
    table, classes = stored.table, len(stored.summary["classes"])
    plain = len(table.numeric) + len(table.nominal)
    columns = [counted(plain, "column")] if plain else []
    columns += [counted(len(table.texts), "text column")] if table.texts else []
    if table.sparse_inputs:
        columns.append(counted(sum(column["sparse"]["columns"] for column in table.sparse_inputs), "sparse column"))
    vectors = [column for column in table.vectors if "text" not in column and "sparse" not in column]
    columns += [f"a vector of {column['width']:,} numbers" for column in vectors[:3]]
    columns += [counted(len(vectors) - 3, "more vector")] if vectors[3:] else []
    text = listed(
        [
            counted(table.rows, "row"),
            *([presentation_of_target(stored.summary).label(stored.summary)] if classes else []),
            *columns,
        ]
    )
    return f"{text}, scored against a stored run" if stored.scored else text


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "score": lambda value: f"{value:.3f}" if isinstance(value, int | float) else "–",
        "count": lambda value: f"{value:,}",
        "share": share,
        "amount": amount,
        "kind": lambda block: type(block).__name__,
    }
    return environment.get_template(name)


def _image(plots: Plots, name: str) -> dict[str, Any]:
    buffer, figure = io.BytesIO(), plots.draw(name)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The tables spell such labels out.
        figure.savefig(buffer, format="png", dpi=_DOTS_PER_INCH, metadata={"Software": None})
    width, height = (figure.get_size_inches() * _DOTS_PER_INCH).round().astype(int).tolist()
    return {"data": base64.b64encode(buffer.getvalue()).decode(), "width": width, "height": height}
