import io
import re
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.formatting import Rule
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.styles.numbers import NumberFormat

from jaxnet.tabular.reading.files.limits import LIMITS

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
    return saved(book)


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


def percentages(name, formats):
    book = openpyxl.Workbook()
    book.active["B2"] = name
    for row, (value, shown) in enumerate(zip([0.25, 0.075], formats, strict=True), 3):
        book.active.cell(row, 2, value).number_format = shown
    return saved(book)


@pytest.mark.parametrize(("name", "values"), [("RH (%)", [25, 7.5]), ("RH", [0.25, 0.075])])
def test_percentages_equal_the_csv(read, name, values):
    sheet, csv = percentages(name, ["0%", "0.0%"]), f"{name}\n25%\n7.5%\n"
    for training, new in ((sheet, csv), (csv, sheet)):
        assert read(new, after=read(training)).frame[name].tolist() == values


@pytest.mark.parametrize("formats", [['0.00"%"'] * 2, ["0%", "General"]])
def test_a_sign_that_is_only_shown_or_seldom_there_changes_nothing(read, formats):
    assert read(percentages("RH (%)", formats)).frame["RH (%)"].tolist() == [0.25, 0.075]


def test_a_conditional_format_does_not_change_a_cells_own(read):
    book = openpyxl.load_workbook(io.BytesIO(percentages("RH (%)", ["0.0%", "0.0%"])))
    style = DifferentialStyle(numFmt=NumberFormat(164, "0.00"))
    book.active.conditional_formatting.add("B3", Rule("expression", formula=["0"], dxf=style))
    assert read(saved(book)).frame["RH (%)"].tolist() == [25, 7.5]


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


def test_damaged_and_oversized_files(read, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes unpacked", 10)
    for content in [workbook(data=ROWS), parquet()]:
        with pytest.raises(ValueError, match="readable"):
            read(content[:200])
        with pytest.raises(ValueError, match="limit of 10 bytes unpacked"):
            read(content)


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def rewritten(content, change):
    """A workbook with a change to the XML of each part."""
    source, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            xml = source.read(name).decode()
            archive.writestr(name, change(xml) if "<sheetData" in xml else xml)
    return file.getvalue()


def prefixed(xml):
    return re.sub(r"<(/?)(\w)", r"<\1x:\2", xml).replace("xmlns=", "xmlns:x=")


@pytest.mark.parametrize(
    "change",
    [
        str,
        prefixed,
        lambda xml: re.sub(r'<c (r="\w+") (t="n")', r"<c\n\2 \1", xml).replace('"', "'"),
        lambda xml: xml.replace('<c r="ZZ400000"', "<c").replace('"A1"', '"ZZ1"'),
    ],
)
def test_one_far_cell_is_refused_before_the_grid_is_built(read, change, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ400000"] = 1
    monkeypatch.delattr("jaxnet.tabular.reading.files.workbook.CalamineWorkbook")
    with pytest.raises(ValueError, match=r"limit of [\d,]+ cells"):
        read(rewritten(saved(book), change))


def test_a_shared_string_counts_for_each_cell_that_has_it(read, monkeypatch):
    cells = '<row><c t="s"><v>0</v></c></row>' * 200
    content = io.BytesIO(workbook(data=[["x"]]))
    content = io.BytesIO(
        rewritten(content.read(), lambda xml: xml.replace("</row>", "</row>" + cells))
    )
    with zipfile.ZipFile(content, "a") as archive:
        archive.writestr("xl/SharedStrings.xml", f"<sst><si><t>{'a' * 10_000}</t></si></sst>")
    monkeypatch.setitem(LIMITS, "bytes unpacked", 1_000_000)
    with pytest.raises(ValueError, match="bytes unpacked"):
        read(content.getvalue())


@pytest.mark.parametrize("change", [str, prefixed])
def test_merged_cells_are_filled_and_hidden_rows_noted(read, change):
    book = openpyxl.Workbook()
    rows = [["Trial"], ["plot", "a", "b"], ["dry", 1, 2], [None, 3], [None, 5, 7], ["wet", 8, 2]]
    for row in rows:
        book.active.append([None, *row])
    for cells in ("B1:D1", "B3:B5", "C4:D4"):
        book.active.merge_cells(cells)
    book.active.row_dimensions[5].hidden = True
    book.create_sheet("other", 0).row_dimensions[3].hidden = True
    table = read(rewritten(saved(book), change))
    expected = {"plot": ["dry", "dry", "dry", "wet"], "a": [1, 3, 5, 8], "b": [2, 3, 7, 2]}
    assert table.frame.to_dict("list") == expected
    assert "hides 1 of its rows, from line 5" in " ".join(table.notes)


def test_times_and_durations_in_a_workbook(read):
    rows = [["at", "took"], [time(8, 30), timedelta(hours=54.5)], [time(0), timedelta(minutes=6)]]
    assert read(workbook(data=rows)).frame.to_dict("list") == {"at": [8.5, 0], "took": [54.5, 0.1]}


def test_the_types_of_parquet_hold(read):
    frame = pd.DataFrame(
        {
            "version": ["1.10", "1.1", "NA"],
            "digits": ["1", "2", "3"],
            "grade": pd.Categorical([1, 2, 1]),
            "long": [2**60, 2**60 + 1, 1],
            "single": np.float32([0.1, 2, 3]),
            "day": ["2024-01-31"] * 3,
            "at": [time(8, 30)] * 3,
            "list": [[1, 2], [3], None],
        }
    )
    table = read(frame.to_parquet())
    assert table.frame["version"].tolist() == ["1.10", "1.1", "NA"]
    day = pd.Timestamp("2024-01-31")
    assert table.frame.iloc[0].tolist() == ["1.10", "1", "1", str(2**60), 0.1, day, 8.5, "[1 2]"]
    assert read(frame.to_parquet(), number_columns=("digits",)).frame["digits"].sum() == 6


LONG = "a" * 10_000


@pytest.mark.parametrize(
    ("column", "options"),
    [
        (pa.array([LONG] * 200), {}),
        (pa.array([[LONG] * 100] * 2), {}),
        (pa.array([{"a": 1, "b": LONG}] * 200), {}),
        (pa.array([LONG.encode()] * 200, pa.binary(10_000)), {}),
        (pa.array([[0] * 200_000]), {}),
        (pa.array([LONG] * 200), {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
    ],
    ids=["text", "lists", "records", "bytes", "zeros", "prefixes"],
)
def test_parquet_that_unpacks_beyond_the_limit_is_refused(read, monkeypatch, column, options):
    pq.write_table(pa.table({"x": column}), file := io.BytesIO(), **options)
    assert len(read(file.getvalue()).frame) == len(column)
    monkeypatch.setitem(LIMITS, "bytes unpacked", 1_000_000)
    with pytest.raises(ValueError, match="bytes unpacked"):
        read(file.getvalue())


def test_parquet_keeps_far_int96_dates_and_long_negative_integers(read):
    dates = [datetime(1500, 1, 1), datetime(4000, 6, 1), datetime(9000, 12, 30)]
    table, file = pa.table({"when": dates, "key": [-(2**53) - 1, -(2**53), 5]}), io.BytesIO()
    pq.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=False)
    frame = read(file.getvalue()).frame
    assert list(frame["when"]) == dates
    assert list(frame["key"]) == ["-9007199254740993", "-9007199254740992", "5"]
