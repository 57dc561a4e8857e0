"""Quotes, line breaks and escapes in delimited text, whole and cut into parts."""

import csv
import io
import random

import pyarrow as pa
import pytest
from ingest.stored import cells, raw, stored

from daskcomplexity import InputError
from daskcomplexity.ingest.readers import lines, open_source, spread
from daskcomplexity.settings import Reading


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(spread, "PART_BYTES", 200)
    monkeypatch.setattr(lines, "BLOCK_CHARACTERS", 60)


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return tmp_path / "t.csv"

    return file


def with_notes(notes, **dialect):
    rows, text = [[str(k), note, "pq"[k % 2]] for k, note in enumerate(notes)], io.StringIO()
    csv.writer(text, **dialect).writerows([["n", "note", "y"], *rows])
    return text.getvalue(), rows


NOTES = {
    "a very long value": ["x" * 200_000, *"x" * 30],
    "one note like a row": [*[""] * 30, "Rang on Monday, no answer.\nLeft a message, then wrote, rang, and wrote."],
    "every row over two lines": [f"Good lamp {k}\nWould buy again" for k in range(30)],
    "folders": ["C:\\dir\\", "C:\\a, b\\", "D:\\"] * 10,
    "other separators": ["a;b|c\td"] * 30,
}


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("kind", NOTES)
def test_valid_csv_is_read_as_written(file, kind, quoting):
    text, rows = with_notes(NOTES[kind], quoting=quoting)
    assert raw(file(text), label="y") == rows


def test_the_csv_modules_limit_stays_as_the_user_set_it(file):
    text, rows = with_notes(NOTES["a very long value"])
    before = csv.field_size_limit(100)
    try:
        assert raw(file(text), label="y") == rows
        assert csv.field_size_limit() == 100
    finally:
        csv.field_size_limit(before)


@pytest.mark.parametrize("seed", range(25))
def test_any_cut_of_a_file_gives_its_rows(file, small_parts, seed):
    rng = random.Random(seed)
    bits = rng.sample(['"', '""', ",", "\n", "\r\n", '",', '\n"', "\\", "1,a,p\n", "é"], 4) + ["word"]
    notes = ["".join(rng.choices(bits, k=rng.randrange(8))) for _ in range(80)]
    text, rows = with_notes(notes, quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    assert raw(file(text), label="y") == rows


@pytest.mark.parametrize("note", ["plain", "two\nlines"])
def test_a_large_file_is_shared_among_parts(file, small_parts, note):
    source = open_source(file(with_notes([note] * 200)[0]), Reading())
    sizes = [sum(map(len, part(["y"]))) for part in source.parts]
    assert sum(sizes) == 200 and max(sizes) < 30


@pytest.mark.parametrize("fault, message", [("1,2", "has 2 values"), ('1,"open,p', "has a quote that is not closed")])
def test_a_fault_in_a_later_part_has_its_line(file, small_parts, fault, message):
    good = "1,a,p\n2,b,q\n" * 50
    with pytest.raises(InputError, match=f"Line 102 .* {message}"):
        raw(file(f"n,note,y\n{good}{fault}\n{good}"))


@pytest.mark.parametrize("above", [0, 40])
def test_sparks_escapes(file, small_parts, above):
    written = ['"say \\"hi\\""', '"a\\",b"', '"5\\""', '"C:\\\\a, \\"b\\""', "C:\\dir"]
    meant = ['say "hi"', 'a",b', '5"', 'C:\\a, "b"', "C:\\dir"]
    text = "n,note,y\n" + "".join(f"{k},{note},p\n" for k, note in enumerate(["x"] * above + written))
    assert [row[1] for row in raw(file(text))] == ["x"] * above + meant


def test_a_quote_inside_a_bare_value_is_text(file, small_parts):
    assert raw(file("n,size,y\n" + '1,5" pipe,p\n2,bolt,q\n' * 30)) == [["1", '5" pipe', "p"], ["2", "bolt", "q"]] * 30


@pytest.mark.parametrize(
    "header, row, separator",
    [
        (["p", "q", "y"], ["8;4", "1;3", "a"], ","),
        (None, ["True", "a|b|c", "1"], ","),
        (None, ["Bern, CH", "16:30", "1"], "|"),
        (None, ["1,5", "2,5", "3,5"], ";"),
    ],
)
def test_other_separators_in_every_row(file, header, row, separator):
    text = "".join(separator.join(values) + "\n" for values in filter(None, [header, *[row] * 9]))
    assert raw(file(text), header=bool(header)) == [row] * 9


def test_aligned_columns(file):
    assert raw(file("  a    b y\n  1  2.5 p\n 10 12.5 q\n")) == [["1", "2.5", "p"], ["10", "12.5", "q"]]


@pytest.mark.parametrize("separator", [":", "^", "\x01", "\\"])
def test_a_named_separator(file, separator):
    text, rows = with_notes(["a,b", f"c{separator}d"] * 5, delimiter=separator)
    assert raw(file(text), separator=separator) == rows


def test_zstandard(tmp_path):
    text, rows = with_notes(map(str, range(500)))
    with pa.output_stream(tmp_path / "t.csv.zst", compression="zstd") as packed:
        packed.write(text.encode())
    assert raw(tmp_path / "t.csv.zst") == rows
    (tmp_path / "t.csv.zst").write_bytes((tmp_path / "t.csv.zst").read_bytes()[:-30])
    with pytest.raises(InputError, match="cannot be unpacked"):
        raw(tmp_path / "t.csv.zst")


def test_numbers_keep_their_spelling_when_a_later_part_makes_them_categories(file, small_parts):
    text, rows = with_notes(["007", "1.50", "1.5", " 2 ", ""] * 12 + ["many"] * 4)
    assert stored(file(text), label="y")["note"].fillna("").tolist() == [row[1].strip() for row in rows]


DATES = {
    "3 Jan 1970": 2 * 86400,
    "03-JAN-1970 00:01": 2 * 86400 + 60,
    "February 1st, 1970 1:00 PM": 31 * 86400 + 13 * 3600,
    "Thu, 01 Jan 1970 12:30:00 AM +00:30": 0,
    "1970/02/01": 31 * 86400,
    "1970-1-2": 86400,
    "1970.01.02": 86400,
}


def test_dates_with_one_reading(file):
    assert stored(file(with_notes(DATES)[0]), label="y")["note"].tolist() == list(DATES.values())


def test_one_late_date_settles_the_order_of_day_and_month(file, small_parts):
    for last, first_day in (("13/01/1970", 31), ("01/13/1970", 1)):
        table = stored(file(with_notes(["01/02/1970"] * 20 + [last])[0]), label="y")
        assert [row[1] / 86400 for row in cells(table)] == [first_day] * 20 + [12]


@pytest.mark.parametrize("dates", [["13/01/1970", "01/13/1970"], ["3-Mar-23", "4-Mar-23"], ["2023/02/30"] * 2])
def test_other_dates_are_refused(file, dates):
    with pytest.raises(InputError, match="two ways, or not at all"):
        stored(file(with_notes(dates)[0]), label="y")
