import csv
import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from ingest.stored import cells, stored

from daskcomplexity import InputError
from daskcomplexity.ingest.readers import source

NAMES = ["age", "income", "city", "churn"]
ROWS = [[20.0 + k, 100.25 * k - 300.5, ["Zürich", "New York", "Oslo"][k % 3], ["no", "yes"][k % 2]] for k in range(24)]


def written(rows=ROWS, names=NAMES, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([names, *rows] if names else rows)
    return text.getvalue()


CLEAN, BARE = written(), written(names=None)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", label=-1, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return stored(tmp_path / name, label=label, **options)

    return read


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": written(delimiter=";"),
    "tabs": written(delimiter="\t"),
    "pipes": written(delimiter="|"),
    "spaces": written(delimiter=" "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": written(quoting=csv.QUOTE_ALL),
    "quoted with tabs": written(quoting=csv.QUOTE_ALL, delimiter="\t"),
    "quoted with spaces after commas": written(quoting=csv.QUOTE_NONNUMERIC).replace(",", ", "),
    "single quotes": written(quoting=csv.QUOTE_NONNUMERIC, quotechar="'"),
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "title": "Customers, 2024\n\n" + CLEAN,
    "padded title": "Customers;;;\n;;;\n" + written(delimiter=";"),
    "comment as wide as the table": "# one, two, three, four\n" + CLEAN,
    "comments above spaces": "# a comment of very many words\n# a short one\n" + written(delimiter=" "),
    "title above spaces": "Our best customers\n" + written(delimiter=" "),
    "commented header": "# " + CLEAN,
    "excel's separator line": "sep=;\n" + written(delimiter=";"),
    "a no-break space": CLEAN.replace("New York", "New\u00a0York", 1),
    "full-width digits": CLEAN.replace("21.0", "２１．０"),
    "one accent apart from its letter": CLEAN.replace("ü", "u\u0308", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_table(read, form):
    table = read(FORMS[form])
    assert (list(table), cells(table), table.attrs["warnings"]) == (NAMES, ROWS, [])


@pytest.mark.parametrize("above", ["", "Customers\n", "# exported on Monday, by us\n"])
def test_a_file_without_a_header_keeps_its_first_row(read, above):
    table = read(above + BARE)
    assert (list(table), cells(table)) == (["x0", "x1", "x2", "x3"], ROWS)
    assert any("Skipped" in note for note in table.attrs["notes"]) == bool(above)


@pytest.mark.parametrize("header", [None, False])
@pytest.mark.parametrize("title", ["", "Customers\n"])
def test_first_rows_with_many_gaps_are_data(read, header, title):
    rows = [["yes", None, None, None], ["no", "Oslo", None, None], *(row[::-1] for row in ROWS)]
    table = read(title + written(rows, None), label=0, header=header)
    assert cells(table[["x0", "x1", "x2", "x3"]]) == rows


def test_a_padded_first_row_is_held_to_its_columns(read):
    assert cells(read("Customers,,,\n" + BARE, header=False)) == ROWS
    text = "rare,,,\n" + written([row[::-1] for row in ROWS], None)
    with pytest.raises(InputError, match="may be a title or data"):
        read(text, label=0)
    assert read(text, label=0, header=False)["x0"][0] == "rare"


def test_a_header_with_many_gaps_is_no_title(read):
    table = read(written([row[::-1] for row in ROWS], ["churn", "", "", ""]), label="churn")
    assert cells(table[["x3", "x2", "x1", "churn"]]) == ROWS


@pytest.mark.parametrize("header", ["", "a,b,y"])
def test_numpy_savetxt(tmp_path, header):
    rows = np.c_[np.arange(12) / 4, np.arange(12) ** 2, np.arange(12) % 2]
    np.savetxt(tmp_path / "t.txt", rows, header=header.replace(",", " "))
    assert cells(stored(tmp_path / "t.txt", label=-1)) == rows.tolist()


def test_compressed_files(read):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("table.csv", CLEAN)
        packed.writestr("__MACOSX/._table.csv", "x")
    assert cells(read(archive.getvalue(), "t.zip")) == ROWS
    assert cells(read(gzip.compress(CLEAN.encode()), "t.data.gz")) == ROWS
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(gzip.compress(CLEAN.encode())[:-20], "cut.csv.gz")


@pytest.mark.parametrize("marker", ["?", "NA", "", "NaN"])
@pytest.mark.parametrize("names", [NAMES, None])
def test_missing_values(read, marker, names):
    def rows(gap):
        return [[gap, 1.0, "Oslo", "no"], [1.0, 2.0, gap, "no"], [1.0, 2.0, "Oslo", gap], *ROWS]

    assert cells(read(written(rows(marker), names))) == rows(None)


def test_na_values_name_other_markers_and_free_the_usual_ones(read):
    table = read(written([*ROWS, [-999, "-", "NA", "no"]]), na_values=["-999", "-"])
    assert cells(table) == [*ROWS, [None, None, "NA", "no"]]


@pytest.mark.parametrize("names", [["a", "b", "y"], None])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_decimal_commas_are_never_taken_for_separators(read, names, separator):
    rows = [[k + 0.5, k * 1.25 + 0.125, k % 2] for k in range(20)]
    text = written(rows, names, delimiter=separator).replace(".", ",")
    with pytest.raises(InputError, match="--decimal ,"):
        read(text)
    assert cells(read(text, decimal=",")) == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert cells(read(CLEAN.encode(encoding), encoding=encoding)) == ROWS


WORDS = [[["a", "b"][k % 2], ["u", "v", "w"][k % 3], ["cat", "dog"][k // 2 % 2]] for k in range(24)]
NUMBERS = [[k + 0.5, 2.0 * k, ["no", "yes"][k % 2]] for k in range(24)]


@pytest.mark.parametrize(
    "rows, names",
    [
        (WORDS, None),
        (NUMBERS, ["2023", "2024", "churn"]),
        ([[*row[:2], k % 2] for k, row in enumerate(NUMBERS)], ["0", "1", "2"]),
    ],
)
def test_a_doubtful_first_row_needs_the_header_flag(read, rows, names):
    with pytest.raises(InputError, match="--header"):
        read(written(rows, names))
    assert cells(read(written(rows, names), header=names is not None)) == rows


def test_a_stray_word_does_not_make_the_first_row_a_header(read):
    with pytest.raises(InputError, match="--header"):
        read(written([["oops", 1.0, "no"], *NUMBERS], None))


def test_a_named_label_shows_where_the_header_is(read):
    assert cells(read(written(NUMBERS, ["0", "1", "churn"]), label="churn")) == NUMBERS


def test_a_header_above_words(read):
    assert cells(read(written(WORDS, ["p", "q", "y"]))) == WORDS


def test_quoted_separators_and_line_breaks(read):
    rows = [*ROWS, [1.0, 2.0, 'Paris, "left"\nbank', "no"], [1.0, 2.0, "L'Aquila", "no"]]
    assert cells(read(written(rows))) == rows


@pytest.mark.parametrize(
    "text, message",
    [
        (CLEAN + "1,2,no\n", "Line 26 .* 3 values"),
        (CLEAN + "1,2,Paris, France,no\n", "Line 26 .* 5 values"),
        ("1,2\n" + BARE, "Line 2|first row"),
        ("Oslo,2\n" + BARE, "Line 2|first row"),
        (CLEAN + '1,2,Oslo,"no\n' + BARE, "not closed"),
        (CLEAN + '1,2,"Oslo,no\n1,2,Oslo,no\n1,2,"Oslo",no\n', "Line 26 .* not closed"),
        (CLEAN + '1,2,Oslo,"no\n', "Line 26 .* not closed"),
        (CLEAN + '1,2,Oslo,"no', "Line 26 .* not closed"),
        (CLEAN + CLEAN, "Line 26 .* repeats the header"),
        (written([["years", "EUR", "", ""], *ROWS]), '"years", "EUR" .* units'),
        (written([*ROWS, [1, "1,234.5", "Oslo", "no"]]), '"1,234.5" at row 24.*--decimal'),
        (written([*ROWS, [1, "12%", "Oslo", "no"]]), '"12%" at row 24'),
        (written([[f"0{k % 9 + 1}/02/2024", *row[1:]] for k, row in enumerate(ROWS)]), "two ways"),
        (written(names=["a", "a", "b", "y"]), 'Several columns are named "a"'),
        (written([]), "no rows"),
        ("", "no rows"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_damaged_or_ambiguous_file_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_booleans_and_dates_become_numbers(read):
    table = read("on,day,y\nTrue,1970-01-02,a\nFALSE,1970-01-01T01:00:00+01:00,b\nNA,NA,a\ntrue,1970-01-01 00:01,b\n")
    assert cells(table) == [[1, 86400, "a"], [0, 0, "b"], [None, None, "a"], [1, 60, "b"]]


def test_labels_keep_their_spelling(read):
    assert read('x,y\n1,"1,000"\n2,"2,000"\n3,"1,000"\n')["y"].tolist() == ["1,000", "2,000", "1,000"]
    assert read("x,y\n1,$10.00\n2,$25.00\n3,$10.00\n")["y"].tolist() == ["$10.00", "$25.00", "$10.00"]
    assert read("x,y\n1,1\n2,1.0\n3,-2\n")["y"].tolist() == [1, 1, -2]
    assert read("x,y\n1,01\n2,1\n3,01\n")["y"].tolist() == ["01", "1", "01"]


def test_a_late_change_of_type_is_seen(read, monkeypatch):
    monkeypatch.setattr(source, "_BATCH_ROWS", 1000)
    rows = [[k, k % 7, k % 2] for k in range(5000)]
    table = read(written([*rows, [0.5, "many", 1]], ["a", "b", "y"]))
    assert cells(table)[-2:] == [[4999, 1, 1], [0.5, None, 1]]
    table = read(written([*rows, *[[0.5, "many", 1]] * 300], ["a", "b", "y"]))
    assert cells(table)[4999:5001] == [[4999, "1", 1], [0.5, "many", 1]]
    assert '"many" at row 5,000' in table.attrs["warnings"][0]


def test_several_files_are_read_in_order_and_by_name(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame[:12].to_csv(tmp_path / "part2.csv", index=False)
    frame[:0].to_csv(tmp_path / "part3.csv", index=False)
    frame[12:][NAMES[::-1]].to_csv(tmp_path / "part10.csv", index=False)
    assert cells(stored(tmp_path / "*.csv", label="churn")) == ROWS
    frame.drop(columns="age").to_csv(tmp_path / "part11.csv", index=False)
    with pytest.raises(InputError, match='has "age"'):
        stored(tmp_path, label="churn")
