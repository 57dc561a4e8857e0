"""A finished store as the input of a run with other settings or further reviews. Its source is not needed."""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from ..engine.executor import Executor
from ..engine.product import Workload
from ..engine.requirements import to_read, to_read_store
from ..engine.run import Run
from ..errors import InputError
from ..ingest.encoders import encoder_name
from ..ingest.fingerprint import Fingerprint
from ..ingest.probabilities import open_probabilities
from ..measures import products_of, require_label_for
from ..measures.base import Summary
from ..settings import READING_NAMES, SETTING_NAMES, Settings, split_options
from ..storage.files import locate
from ..storage.store import FORMAT, read_header
from ..storage.view import StoredRun
from .costs import resources_of
from .fallback import refusal_of, require_small
from .given import named_by_digest
from .output import Output
from .request import Request, projection_name
from .reuse import take_table
from .reviewing import Reviews
from .running import FinishedRun, complete, explained, prefer_threads_if_small
from .stages import Extras, measure_table


def stored_input(data: Any) -> StoredRun | None:
    """The finished run at a path, if a store of ours is there."""
    if not isinstance(data, str | os.PathLike):
        return None
    url = locate(data)
    # Any other table is left to the readers, which have better words for what is wrong with a path.
    try:
        is_store = read_header(url) is not None
    except OSError:
        return None
    return StoredRun.open(url) if is_store else None


def settings_over(stored: StoredRun, options: Mapping[str, Any]) -> Settings:
    """The stored settings, with those that were given in their place."""
    inherited = {name: getattr(stored.settings, name) for name in SETTING_NAMES}
    measures = Settings(measures=options.get("measures", stored.settings.measures)).measures
    for name, measure in (("near_distance", "nearest"), ("probabilities", "model")):
        if measure not in measures:
            inherited[name] = None
    return split_options(inherited | dict(options))[0]


def rerun(executor: Executor, stored: StoredRun, y: Any, options: Mapping[str, Any], output: Output) -> FinishedRun:
    _require_usable(stored, y, options)
    settings, table = settings_over(stored, options), stored.table
    if stored.target.kind == "none":
        require_label_for(settings.measures)
    if output.url != stored.url:
        output.require_apart_from([stored.url])
    reviews = Reviews.read(options.get("reviews"), stored.target.name, stored)
    given = None if options.get("probabilities") is None else open_probabilities(options["probabilities"])
    prefer_threads_if_small(executor, table.rows, table.width)
    with explained(output.url):
        inputs = [to_read_store(stored.store), *map(to_read, given.files[:1] if given else [])]
        if refusal := refusal_of(executor, output, inputs):
            require_small(refusal, table.rows, table.width)
            executor.use_threads()
        settings = named_by_digest(executor, given, replace(settings, reviews=reviews.name), lasting=True)
        projection = stored.stored_settings["projection"]
        if "projection" in options:
            projection = projection_name(settings.projection)
        identity = Fingerprint(stored.header["input"], "")
        request = Request(settings, stored.header["reading"], identity, projection_name=projection)
        _require_what_no_store_holds(stored, request, options)
        claim = output.claim(request)
        resources = resources_of(Workload(table.rows, table.width, settings))
        # Overwriting a store from itself is how its settings are changed in place, so that reuses what it can too.
        extras = Extras(reviews, given, earlier=stored)

        def attempt(run: Run) -> Summary:
            executor.tracker.expect(resources.seconds)
            with executor.stage("ingest"):
                gaps = take_table(executor, stored, run)
            return measure_table(executor, run, gaps, extras)

        return complete(executor, output, claim, settings, None, inputs, int(resources.task_bytes), attempt)


def _require_usable(stored: StoredRun, y: Any, options: Mapping[str, Any]) -> None:
    stored.require_own_rows("analyse again")
    if stored.header["format"] < FORMAT:
        raise InputError(
            f"{stored.url} is in store format {stored.header['format']}, from an earlier release that read tables "
            "differently, so it cannot be an input. Analyse its source again."
        )
    if y is not None:
        raise InputError("y was given with a store, which has its labels. Give changes to them as reviews.")
    _, reading = split_options({name: options[name] for name in READING_NAMES if name in options})
    reading = replace(reading, encoder=encoder_name(reading.encoder))
    usual, before = asdict(type(reading)()), stored.header["reading"]
    for name, value in asdict(reading).items():
        as_stored = list(value) if isinstance(value, tuple) else value
        if value != usual[name] and as_stored != before.get(name) and name != "format":
            raise InputError(
                f"{name} is {value!r}, but {stored.url} holds a table that was read with {name}={before.get(name)!r}. "
                "Leave the option out, or analyse the source again."
            )


def _require_what_no_store_holds(stored: StoredRun, request: Request, options: Mapping[str, Any]) -> None:
    """A store has only names for a projection and for probabilities. They are needed again if their products change."""
    header = request.header()
    for name in ("projection", "probabilities"):
        for product in products_of(request.settings):
            is_kept = stored.header["products"].get(product.name) == header["products"][product.name]
            if name in product.settings and header["settings"][name] and name not in options and not is_kept:
                raise InputError(
                    f"The run in {stored.url} used your own {name}, which a store does not keep, and this change "
                    f"needs it again. Give {name}=, or {name}=None to do without."
                )
