import io
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from jaxnet.tabular.reading.limits import LIMITS

CSV = "code,size,seen,ripe,n\n007,1.234,2024-01-31,True,3\n012,,2024-02-01 08:30,False,4\n"
NAMES = ["code", "size", "seen", "ripe", "n"]
ROWS = [
    ["007", 1.234, datetime(2024, 1, 31), True, 3],
    ["012", None, datetime(2024, 2, 1, 8, 30), False, 4],
]


def workbook(**sheets):
    book = openpyxl.Workbook()  # its own first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet():
    return pd.DataFrame(ROWS, columns=NAMES, index=["a", "b"]).to_parquet()


@pytest.mark.parametrize("decimal", [None, ","])
def test_workbooks_and_parquet_equal_the_csv(read, decimal):
    for content in [workbook(data=[NAMES, *ROWS]), parquet()]:
        pd.testing.assert_frame_equal(read(content, decimal=decimal).frame, read(CSV).frame)


def test_a_table_in_the_middle_of_a_sheet(read):
    rows = [[], ["Harvest"], [], *([None, *row] for row in [NAMES, *ROWS])]
    table = read(workbook(data=rows))
    pd.testing.assert_frame_equal(table.frame, read(CSV).frame)
    assert table.lines == (5, 6)


def test_whole_numbers_as_labels_gain_no_decimals(read):
    for content in [workbook(data=[NAMES, *ROWS]), parquet()]:
        assert read(content, {"N": "text"}).frame["N"].tolist() == ["3", "4"]


def test_choosing_a_sheet(read):
    content = workbook(cover=[["Sales"]], old=[["x"], [1]], new=[["x"], [2]])
    assert read(content).frame["x"].tolist() == [1]
    assert "--sheet" in read(content).notes[0]
    assert read(content, sheet="NEW").frame["x"].tolist() == [2]
    with pytest.raises(ValueError, match=r"no sheet 'other'.*'old', 'new'"):
        read(content, sheet="other")


def test_one_far_cell_is_refused_before_the_grid_is_built(read):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ400000"] = 1
    book.save(file := io.BytesIO())
    with pytest.raises(ValueError, match=r"limit of [\d,]+ cells"):
        read(file.getvalue())


def test_damaged_and_oversized_files(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes unpacked", 10)
    for content in [workbook(data=ROWS), parquet()]:
        with pytest.raises(ValueError, match="readable"):
            read(content[:200])
        with pytest.raises(ValueError, match="limit of 10 bytes unpacked"):
            read(content)
