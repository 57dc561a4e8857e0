"""From the option `reviews` to the run's target, and what the summary says of them. See docs/reference/reviews.md."""

from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from ..engine.executor import Executor
from ..engine.run import Run
from ..engine.step import Task
from ..errors import InputError, Notice, amount, counted, quoted
from ..ingest.review_matching import match_reviews
from ..ingest.reviews import ReviewFile, read_reviews
from ..measures.base import Summary
from ..storage.label_sets import as_lists, sets_in_answers
from ..storage.reviews import ANSWERS, Reviewed, in_classes, is_no_label, load_last_answers, load_reviewed, read_answers
from ..storage.store import Store
from ..storage.table import load_table
from ..storage.target import NO_LABEL, REVIEWS, Target, load_given_target, load_target
from ..storage.view import StoredRun
from . import reviewed_sets

# Another round is worth it while this share of the last one was wrong, and enough are left for another such round.
_WORTHWHILE_SHARE = 0.1


class Reviews(NamedTuple):
    """Each file by its digest, oldest first. One that a stored run has matched to the table is its array of answers."""

    files: dict[str, ReviewFile | np.ndarray]

    @classmethod
    def read(cls, option: Any, label: str | None, stored: StoredRun | None = None) -> "Reviews":
        """Those of the `stored` run come first. A file that is given again takes its later place."""
        files: dict[str, ReviewFile | np.ndarray] = {}
        if stored is not None and stored.settings.reviews:
            answers = read_answers(stored.store)
            files = {name: answers[answers[:, 0] == k, 1:] for k, name in enumerate(stored.settings.reviews.split())}
        for file in read_reviews(option, label):
            files.pop(file.digest, None)
            files[file.digest] = file
        return cls(files)

    @property
    def name(self) -> str | None:
        """What stands for them in the settings."""
        return " ".join(self.files) or None

    @property
    def paths(self) -> list[str]:
        return [path for file in self.files.values() if isinstance(file, ReviewFile) for path in file.files]


class ReviewRound(TypedDict):
    rows: int
    wrong: int


class ReviewFindings(TypedDict):
    """summary["reviews"]."""

    rows: int
    confirmed: int
    corrected: int
    dropped: int
    newly_labelled: int
    wrong_share: float | None
    """Of the confirmed and the corrected rows."""
    rounds: list[ReviewRound]
    """For each file that brought new rows: the labels that were confirmed or corrected, and the corrected ones."""
    worth_another_round: bool | None
    sentence: str


def apply_reviews(executor: Executor, run: Run, reviews: Reviews) -> None:
    """Write the answers, and the target that results from them."""
    store, table, given = run.store, load_table(run.store), load_given_target(run.store)
    if given.kind == "none":
        raise InputError("reviews were given, but the table has no label. Name its column with --label (label=).")
    matched = [
        match_reviews(executor, store, file) if isinstance(file, ReviewFile) else file
        for file in reviews.files.values()
    ]
    answers = np.vstack([np.insert(lines, 0, position, axis=1) for position, lines in enumerate(matched)])
    target = (
        reviewed_sets.reviewed_target(given, answers)
        if given.is_sets
        else _reviewed_target(store, Reviewed.of(answers))
    )
    target.save(store, table.rows, table.chunk_rows)
    store.put(ANSWERS, answers, "answer", "answer_field")
    executor.step(store, "ingest.reviews", _write_labels, [(chunk,) for chunk in table.chunks])
    # With these, no export ever replaces someone's answers.
    files = dict.fromkeys([*StoredRun(store).source_files, *reviews.paths])
    store.write_attributes(StoredRun.SOURCE, {"files": list(files)})


def require_earlier_reviews(earlier: StoredRun, store: Store) -> None:
    """A run takes the place of another unasked only if it loses none of that one's work."""
    if len(lost := np.setdiff1d(load_reviewed(earlier.store).row, load_reviewed(store).row)):
        raise InputError(
            f"{earlier.url} holds reviews of {counted(len(lost), 'row')} that the given reviews lack. Give the earlier "
            "files too, or give that store as the input, which keeps them. --overwrite (overwrite=True) forgets them."
        )


def _reviewed_target(store: Store, last_answers: Reviewed) -> Target:
    given, reviewed = load_given_target(store), in_classes(store, last_answers)

    def class_rows(labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels[labels != NO_LABEL], minlength=len(given.classes))

    rows = given.class_rows + class_rows(reviewed.answer) - class_rows(reviewed.given)
    if np.count_nonzero(rows) < 2:
        left = "too few different values" if given.is_quantity else "rows of fewer than two classes"
        raise InputError(f"The reviews leave {left}. Check their labels and their drops.")
    values = f"{REVIEWS}/value" if given.is_quantity else None
    whole = given.whole and not ((last_answers.answer % 1 > 0) | (abs(last_answers.answer) > 2**53)).any()
    return replace(given, class_rows=rows.tolist(), array=f"{REVIEWS}/label", values=values, whole=whole)


def _write_labels(task: Task, chunk: int) -> None:
    store, span = task.store, load_table(task.store).span(chunk)
    given, target = load_given_target(store), load_target(store)
    if given.is_sets:
        return store.write_chunk(span.start, reviewed_sets.reviewed_arrays(store, span))
    arrays = {target.array: load_reviewed(store).as_answered(np.r_[span], store.read(given.array, span))}
    if given.values and target.values:
        arrays[target.values] = load_last_answers(store).as_answered(np.r_[span], store.read(given.values, span))
    store.write_chunk(span.start, arrays)


def review_findings(store: Store, summary: Summary) -> ReviewFindings:
    answers, reviewed = read_answers(store), load_last_answers(store)
    judged, corrected = reviewed.is_judged, reviewed.is_judged & reviewed.is_relabelled
    whole = _round(judged, corrected)
    # A file may repeat the rows of earlier ones, so a row counts in the round that first had it.
    first_file = answers[np.unique(answers[:, 1], return_index=True)[1], 0]
    rounds = [_round(judged[first_file == file], corrected[first_file == file]) for file in np.unique(first_file)]
    dropped, newly_labelled = int(reviewed.is_dropped.sum()), int((reviewed.is_relabelled & ~judged).sum())
    is_worth_it, outlook = _outlook([found for found in rounds if found["rows"]], summary)
    sentences = []
    if whole["rows"]:
        sentences.append(
            f"Of {counted(whole['rows'], 'reviewed label')}, {whole['wrong']:,} "
            f"{'was' if whole['wrong'] == 1 else 'were'} wrong ({whole['wrong'] / whole['rows']:.0%})."
        )
    if whole["wrong"] and load_target(store).is_quantity:
        moved = float(np.median(np.abs(reviewed.answer - reviewed.given)[corrected]))
        sentences.append(f"{'It was' if whole['wrong'] == 1 else 'They were typically'} off by {amount(moved)}.")
    if dropped:
        sentences.append(f"Reviews leave out {counted(dropped, 'row')}.")
    if newly_labelled:
        sentences.append(f"Reviews give a first label to {counted(newly_labelled, 'row')}.")
    return ReviewFindings(
        rows=len(reviewed.row),
        confirmed=whole["rows"] - whole["wrong"],
        corrected=whole["wrong"],
        dropped=dropped,
        newly_labelled=newly_labelled,
        wrong_share=whole["wrong"] / whole["rows"] if whole["rows"] else None,
        rounds=rounds,
        worth_another_round=is_worth_it,
        sentence=" ".join([*sentences, *outlook]) or "The reviews hold no answer.",
    )


def _round(judged: np.ndarray, corrected: np.ndarray) -> ReviewRound:
    return ReviewRound(rows=int(judged.sum()), wrong=int(corrected.sum()))


def _outlook(rounds: list[ReviewRound], summary: Summary) -> tuple[bool | None, list[str]]:
    """Whether another round is worth it, and why."""
    if not rounds:
        return None, []
    rows, wrong = rounds[-1]["rows"], rounds[-1]["wrong"]
    last = f"the last round found {wrong:,} wrong in {rows:,}"
    if wrong < _WORTHWHILE_SHARE * rows:
        return False, [f"Another round is not worth it: {last}."]
    if (share := summary.get("model", {}).get("wrong_labels")) is None:
        return True, [f"Another round is worth it: {last}."]
    left = round(share * summary["labelled_rows"])
    if left < _WORTHWHILE_SHARE * rows:
        return False, [f"Another round is not worth it: {last}, but hardly any more look wrong."]
    return True, [
        f"Another round is worth it: {last}, and an estimated {left:,} more {'is' if left == 1 else 'are'} wrong."
    ]


def review_notices(store: Store) -> list[Notice]:
    answers, target = read_answers(store), load_target(store)
    # NaN, which drops a row of a quantity, would differ from itself.
    distinct = np.unique(np.nan_to_num(answers[:, [1, 3]], nan=np.inf), axis=0)
    rows, counts = np.unique(distinct[:, 0].astype(np.int64), return_counts=True)
    if not len(clashing := rows[counts > 1]):
        return _emptied_classes(store)

    def in_words(line: np.ndarray) -> str:
        if is_no_label(answer := line[3]):
            return "dropped"
        if target.is_sets:
            return quoted(as_lists(target.labels, sets_in_answers(line[None], len(target.labels))[1]))
        return f"{answer:.15g}" if target.is_quantity else f'"{target.classes[answer]}"'

    def described(row: int) -> str:
        said = map(in_words, answers[answers[:, 1] == row])
        return f"row {row:,}{_id_in_words(store, row)} is {', then '.join(said)}"

    text = (
        f"The reviews clash on {counted(len(clashing), 'row')}, and the last word stands: "
        f"{'; '.join(map(described, clashing[:5]))}{'; and more' if len(clashing) > 5 else ''}."
    )
    return [Notice("review_clash", text), *_emptied_classes(store)]


def _id_in_words(store: Store, row: int) -> str:
    ids = [column for column in load_table(store).carried if column["role"] == "id"]
    return f" ({ids[0]['name']} {store.read(ids[0]['array'], slice(row, row + 1))[0]})" if ids else ""


def _emptied_classes(store: Store) -> list[Notice]:
    target = load_target(store)
    sizes = zip(target.labels, target.label_rows) if target.is_sets else zip(target.classes, target.class_rows)
    emptied = [label for label, rows in sizes if not (rows or target.is_quantity)]
    return [Notice("emptied_classes", f"After the reviews, no row is labelled {quoted(emptied)}.")] if emptied else []
