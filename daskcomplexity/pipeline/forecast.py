"""How long a run's steps should take in relation to each other, for the time left that progress shows."""

from ..settings import Settings

# Seconds for a million rows of five columns, on one core.
_INGEST = {"ingest.source": 0.5, "ingest.chunks": 0.5, "spaces.survey": 0.5, "summary": 0.3}
_SPACE = {"index.scatter": 1.0, "index.pages": 0.6, "index.order": 0.9, "measures": 1.5}
_PREDICTING = {"learning.predict": 15.0}
_MEASURES = {
    "mrca": {f"{step}.probe": own for step, own in _SPACE.items()} | {"measures.mrca": 3.0, "regions.rank": 2.0},
    "variation": {f"{step}.shell": own for step, own in _SPACE.items()},
    "model": _PREDICTING,
    "duplicates": {"duplicates": 1.5},
    "nearest": {"nearest": 60.0},
}
_COUNTING = {"mrca": "count.probe", "variation": "count.shell"}
_FITTED_ROWS = 100_000


def forecast(rows: int, width: int, settings: Settings) -> dict[str, float]:
    """Seconds by the start of a step's name. Counting gives its own figure, once its pilot has run."""
    millions, wide = rows / 1e6, max(1.0, width / 5)
    seconds = {step: own * millions * wide for step, own in _INGEST.items()}
    for measure in settings.measures:
        # MRCA works in five dimensions, however wide the table is.
        scale = millions * (1 if measure == "mrca" else wide**0.5)
        seconds |= {step: own * scale for step, own in _MEASURES.get(measure, {}).items()}
        seconds |= {_COUNTING[measure]: 15 * scale} if measure in _COUNTING else {}
    if "model" in settings.measures or ("mrca" in settings.measures and settings.space != "pca"):
        seconds["learning.fit"] = 2e-4 * min(rows, _FITTED_ROWS) * wide**0.5
    return seconds
