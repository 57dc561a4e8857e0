"""The row of totals below a spreadsheet's table."""

import pandas as pd
import pytest
from ingest.stored import raw

from daskcomplexity import InputError

ROWS = [["Part", 1.5, 0], ["Part", 3.5, 1], ["None", 2.5, 1], ["Part", 3.5, 1]]


def saved(rows, path):
    frame = pd.DataFrame(rows, columns=["loss", "cost", "y"])
    (frame.to_csv if path.suffix == ".csv" else frame.to_excel)(path, index=False)
    return path


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("totals", [["Total", 11, None], ["Grand total:", 11, 3]])
def test_a_row_of_totals_is_refused(tmp_path, name, totals):
    with pytest.raises(InputError, match=f'last row .* "{totals[0]}" and holds sums'):
        raw(saved([*ROWS, totals], tmp_path / name))


@pytest.mark.parametrize("last", [[["Total", 4, 1]], [["Total", 1, 0], ["Total", 90, 1]]])
def test_a_level_named_total_is_data(tmp_path, last):
    assert len(raw(saved([*ROWS, *last], tmp_path / "t.csv"))) == len(ROWS) + len(last)
