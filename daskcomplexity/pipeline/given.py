"""The user's own probabilities, on their way from the settings to the stages."""

from dataclasses import replace

from ..engine.executor import Executor
from ..errors import InputError
from ..ingest.fingerprint import fingerprint_of
from ..ingest.probabilities import open_probabilities, require_row_for_row, wanted_of
from ..ingest.readers.source import Source
from ..ingest.selection import Selection
from ..settings import Settings
from ..storage.view import StoredRun


def with_probabilities(selection: Selection, settings: Settings) -> Selection:
    """Open them, and refuse a wrong number of rows at once where both numbers are known."""
    if settings.probabilities is None:
        return selection
    source = open_probabilities(settings.probabilities)
    if source.rows is not None and selection.source.rows is not None and not source.untyped:
        require_row_for_row(source.rows, selection.source.rows)
    return replace(selection, probabilities=source)


def named_by_digest(executor: Executor, source: Source | None, settings: Settings, lasting: bool) -> Settings:
    """Settings go to every task and into the store, so they hold only a name for the probabilities.

    In a `lasting` store, the name has a digest of their values, so that a run resumes only with the same ones.
    """
    if source is None:
        return settings
    digest = fingerprint_of(executor, [(source, wanted_of(source))]).content[:12] if lasting else ""
    return replace(settings, probabilities=f"given {digest}".strip())


def require_same_source(stored: StoredRun, probabilities: object) -> None:
    """Scored rows must be predicted as the stored rows were, or the stored noise rates and space would not fit them."""
    if stored.settings.probabilities is not None and probabilities is None:
        raise InputError(
            "The stored run used your own probabilities, so it holds no model that could predict new rows. Give your "
            "model's probabilities for them as probabilities= (--probabilities)."
        )
    if stored.settings.probabilities is None and probabilities is not None:
        raise InputError(
            "probabilities were given, but the stored run did not use your own. Score the rows without them and pass "
            "them to evaluate, or analyse the stored rows again with probabilities."
        )
