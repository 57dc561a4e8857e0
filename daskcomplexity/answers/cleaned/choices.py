"""Which rows a cleaned table has, and with which labels. Each family's vote is taken out of core."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...engine.executor import Executor
from ...engine.shuffle import Parcel, Route, Sent, deliver, receive, send
from ...engine.step import Task
from ...storage.label_sets import read_label_keys, read_sets, set_keys, unpacked
from ...storage.layout import Layout
from ...storage.reviews import dropped_rows, is_no_label, load_last_answers, reviewed_rows
from ...storage.store import Store
from ...storage.table import load_table
from ...storage.view import StoredRun
from ..families import read_families
from ..rounding import rounded_suggestions

# The rows of one chunk that have one family, the same keys and one label. `row` is the first of them.
# A label is a position in the classes or a quantity's value, and float64 holds both.
_VOTES = np.dtype(
    [*((name, "i4") for name in ("to", "family", "reviewed", "row", "rows")), ("keys", "u8"), ("label", "f8")]
)
_KEPT = np.dtype([("to", "i4"), ("row", "i4"), ("source", "i4"), ("label", "f8")])
# A chunk speaks for a family's values with at most this many of them.
_MOST_VALUES = 64
_SET = ["family", "keys"]


class Cleaning(NamedTuple):
    """What was asked for beyond the reviews."""

    drops_copies: bool
    suspects: str | None
    keys: list[dict[str, str]]
    """The carried columns in which two rows must agree to be copies."""


class Choices(NamedTuple):
    """For a chunk: whether each row stays, its label, and the numbers of rows that were changed, by the reason."""

    stays: np.ndarray
    labels: np.ndarray
    """Positions in the classes, the values of a quantity, or the keys of sets."""
    changes: Counter[str]
    members: np.ndarray | None
    """For sets, (rows, labels) bool."""


class Keepers(NamedTuple):
    """The rows of a chunk that stand for their families, as they wait in a scratch store."""

    scratch: Store
    route: Route
    parcel: Parcel


def choose(stored: StoredRun, cleaning: Cleaning, chunk: int, keepers: Keepers | None = None) -> Choices:
    """Reviews come first, then the suspects, and then the copies among the rows that are left."""
    span = stored.table.span(chunk)
    stays, reviewed = ~dropped_rows(stored.store, span), load_last_answers(stored.store).within(span)
    labels = (stored.values(span) if stored.target.is_quantity else read_label_keys(stored.store, span)).copy()
    members = read_sets(stored.store, span) if stored.target.is_sets else None
    changed = {"dropped_by_review": reviewed.is_dropped, "relabelled_by_review": reviewed.is_relabelled}
    if cleaning.suspects == "drop":
        changed["dropped_suspects"] = stored.read("suspect", span)
        stays &= ~changed["dropped_suspects"]
    elif cleaning.suspects == "relabel":
        suggested = stored.read("suggested", span)
        if members is not None:
            is_suspect = stored.read("suspect", span)[:, None]
            members = np.where(is_suspect, unpacked(suggested, members.shape[1]), members)
            suggested = set_keys(members)
        if stored.target.is_quantity:
            suggested = rounded_suggestions(stored.target, suggested, stored.read("spread", span))
        changed["relabelled_suspects"] = stored.read("suspect", span) & (suggested != labels)
        labels = np.where(changed["relabelled_suspects"], suggested, labels)
    if keepers:
        kept, (family, has_copy) = receive(*keepers), read_families(stored, span)
        positions = kept["row"] - span.start
        changed["dropped_copies"] = stays & has_copy
        changed["dropped_copies"][positions] = False
        changed["relabelled_copies"] = (labels[positions] != kept["label"]) & ~np.isnan(kept["label"])
        changed["kept_for_their_keys"] = (family[positions] != kept["row"]) & bool(cleaning.keys)
        stays &= ~changed["dropped_copies"]
        labels[positions] = kept["label"]
        if members is not None:
            outvoted = changed["relabelled_copies"]
            _copy_sets(stored, cleaning, kept["source"][outvoted], members, positions[outvoted])
    return Choices(stays, labels, Counter({reason: int(rows.sum()) for reason, rows in changed.items()}), members)


def _copy_sets(stored: StoredRun, cleaning: Cleaning, sources: np.ndarray, members: np.ndarray, to: np.ndarray) -> None:
    """A vote carries only the key of a set, so the set itself is taken from a row that voted for it."""
    chunks, within = np.divmod(sources, stored.table.chunk_rows)
    for chunk in np.unique(chunks).tolist():
        theirs = choose(stored, cleaning, chunk).members
        assert theirs is not None
        members[to[chunks == chunk]] = theirs[within[chunks == chunk]]


def find_keepers(executor: Executor, stored: StoredRun, scratch: Store, cleaning: Cleaning) -> list[Keepers]:
    """For each chunk. A chunk sends one vote for all its rows that vote alike, so a huge family makes no large task."""
    layout, chunks = Layout.configured(), stored.table.chunks
    out, back = (Route(record, len(chunks), layout.fan_out, layout.most_rows) for record in (_VOTES, _KEPT))
    sent = executor.step(scratch, "export.votes", _vote, [(stored, cleaning, out, chunk) for chunk in chunks])
    parcels = deliver(executor, scratch, out, "export.votes", sent)
    sent = executor.step(scratch, "export.elect", _elect, [(stored, out, back, parcel) for parcel in parcels])
    return [Keepers(scratch, back, parcel) for parcel in deliver(executor, scratch, back, "export.elect", sent)]


def _vote(task: Task, stored: StoredRun, cleaning: Cleaning, route: Route, chunk: int) -> Sent:
    span = stored.table.span(chunk)
    (stays, labels, *_), (family, has_copy) = choose(stored, cleaning, chunk), read_families(stored, span)
    columns = {"family": family, "label": labels, "reviewed": reviewed_rows(stored.store, span), "row": np.r_[span]}
    voters = pd.DataFrame(columns)[stays & has_copy].assign(keys=np.uint64(0))
    if cleaning.keys:
        keys = {key["array"]: stored.read(key["array"], span)[stays & has_copy].astype(object) for key in cleaning.keys}
        voters["keys"] = pd.util.hash_pandas_object(pd.DataFrame(keys), index=False).to_numpy()
    votes = voters.groupby([*_SET, "reviewed", "label"], dropna=False)["row"].agg(row="min", rows="size").reset_index()
    if stored.target.is_quantity:
        votes = _thinned(votes)
    votes["to"] = pd.util.hash_pandas_object(votes[_SET], index=False) % route.destinations
    return send(task, route, _records(votes, _VOTES))


def _thinned(votes: pd.DataFrame) -> pd.DataFrame:
    """Where a family has very many values, which are in order here, each run of them votes for its middle one."""
    family = [*_SET, "reviewed", votes["label"].isna().rename("unlabelled")]
    values = votes.groupby(family)["rows"]
    run = (values.cumcount() * _MOST_VALUES // values.transform("size")).rename("run")
    runs = votes.groupby([*family, run])
    is_middle = runs.cumcount() == runs["rows"].transform("size") // 2
    return votes.assign(row=runs["row"].transform("min"), rows=runs["rows"].transform("sum"))[is_middle].copy()


def _is_median(votes: pd.DataFrame) -> pd.Series:
    """Of each family's values, which are in order here. With an even number of rows, two may be."""
    rows = votes.groupby([*_SET, "reviewed", "labelled"])["rows"]
    up_to, half = rows.cumsum(), rows.transform("sum") / 2
    return (up_to >= half) & (up_to - votes["rows"] <= half)


def _elect(task: Task, stored: StoredRun, out: Route, back: Route, parcel: Parcel) -> Sent:
    """A set keeps its first row. Reviewed labels outrank all others, and a tie goes to the earlier row."""
    votes = pd.DataFrame(receive(task.store, out, parcel))
    votes = votes.groupby([*_SET, "label", "reviewed"], dropna=False).agg({"row": "min", "rows": "sum"}).reset_index()
    votes["first"] = votes.groupby(_SET)["row"].transform("min")
    votes["settled"] = (votes["reviewed"] == 1) & (votes["row"] == votes["first"])
    is_quantity = stored.target.is_quantity
    votes["labelled"] = ~is_no_label(votes["label"].to_numpy(np.float64 if is_quantity else np.int32))
    votes["merit"] = _is_median(votes) if is_quantity else votes["rows"]
    ranked = votes.sort_values(["settled", "reviewed", "labelled", "merit", "row"], ascending=[False] * 4 + [True])
    kept = ranked.drop_duplicates(_SET)
    kept = kept.assign(source=kept["row"], row=kept["first"], to=kept["first"] // load_table(task.store).chunk_rows)
    return send(task, back, _records(kept, _KEPT))


def _records(frame: pd.DataFrame, record: np.dtype) -> np.ndarray:
    records = np.empty(len(frame), record)
    for name in record.names or ():
        records[name] = frame[name].to_numpy()
    return records
