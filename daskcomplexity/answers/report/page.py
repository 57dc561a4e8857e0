"""The report as one HTML file, and the notebook's summary."""

import base64
import io
import warnings
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...measures.verdict import band as verdict
from ...storage.view import StoredRun
from ...version import __version__
from ..evaluation import evaluate
from ..rows import frame_of, hardest_rows, own_name
from ..rules import find_rules
from ..targets import Path, check_target, writing
from .figures import CLASS_COLOURS, Plots

_ROWS_LISTED, _CLASSES_LISTED, _FEATURES_LISTED = 15, 12, 30


def write_report(
    executor: Executor, stored: StoredRun, path: Path, predictions: Any, summary: dict | None = None
) -> None:
    """Write the page. `summary` replaces the stored one, to add a comparison with a baseline and the gates."""
    check_target(path, [predictions] if isinstance(predictions, str) else [], stored)
    evaluation = None if predictions is None else evaluate(executor, stored, predictions)
    plots, summary = Plots(executor, stored), summary or stored.summary
    mistaken = None
    if evaluation and evaluation["easy_errors"]["rows"]:
        rows = np.array(evaluation["easy_errors"]["rows"][:_ROWS_LISTED])
        mistaken = _listing(stored, frame_of(executor, stored, rows, features=True))
    page = _template("page.html").render(
        summary=summary,
        settings=stored.header["settings"],
        version=__version__,
        images={name: _image(plots, name) for name in plots.painters},
        mixes=[_mix(plots.class_names, rows) for rows in plots.totals.mix] if summary["regions"] else [],
        classes=sorted(summary["classes"], key=lambda own: -own.get("hardness", own.get("variation")))[
            :_CLASSES_LISTED
        ],
        rules=find_rules(executor, stored, plots.sample),
        hardest=_listing(stored, frame_of(executor, stored, hardest_rows(executor, stored, _ROWS_LISTED))),
        evaluation=evaluation,
        mistaken=mistaken,
        verdict=verdict,
    )
    with writing(path) as file:
        file.write(page.encode())


def notebook_summary(stored: StoredRun) -> str:
    return _template("notebook.html").render(summary=stored.summary)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    environment.filters |= {
        "score": lambda value: f"{value:.3f}" if isinstance(value, int | float) else "–",
        "count": lambda value: f"{value:,}",
        "share": lambda value: f"{value:.1%}",
    }
    return environment.get_template(name)


def _image(plots: Plots, name: str) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The tables spell such labels out.
        plots.draw(name).savefig(buffer, format="png", dpi=170, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _mix(names: list[str], rows: np.ndarray) -> list[dict[str, Any]]:
    parts = [
        {"name": name, "share": own / rows.sum(), "colour": colour}
        for name, own, colour in zip(names, rows, CLASS_COLOURS)
        if own
    ]
    return sorted(parts, key=lambda part: -part["share"])


def _listing(stored: StoredRun, frame: pd.DataFrame) -> dict[str, Any]:
    """Rows as text: their ids, labels and scores, then their first features."""
    table = stored.table
    ids = [own_name(column["name"]) for column in table.carried if column["role"] == "id"]
    scores = ["hardness", "mri"] if "hardness" in frame else ["variation"]
    features = [own_name(column["name"]) for column in table.features[:_FEATURES_LISTED] if column["kind"] != "vector"]
    columns = [("row", list(frame["row"]))]
    if len(table.carried) > len(ids):
        columns.append((frame.index.name or "index", list(frame.index)))
    columns += [(name, list(frame[name])) for name in (*ids, "label")]
    columns += [(name, [f"{value:.3f}" for value in frame[name]]) for name in scores]
    columns += [
        (name, [f"{v:.6g}" if isinstance(v, float) and v == v else v for v in frame[name]]) for name in features
    ]
    cells = [["missing" if pd.isna(value) is True else str(value)[:200] for value in values] for _, values in columns]
    return {
        "header": [name for name, _ in columns],
        "rows": list(zip(*cells)),
        "more": len(table.features) - len(features),
    }
