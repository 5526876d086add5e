import pandas as pd
import pytest

from jaxnet.tabular.reading import ReadOptions, read_table
from jaxnet.tabular.reading.files.limits import LIMITS

CLEAN = "city,size,count\nZürich,1.5,3\nNone,2.25,4\nZürich,-7,5\n"
EXPECTED = {"city": ["Zürich", "None", "Zürich"], "size": [1.5, 2.25, -7], "count": [3, 4, 5]}
SAVED_AS = {
    "clean": CLEAN,
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces and tabs": CLEAN.replace(",", "  \t"),
    "aligned": CLEAN.replace(",", "   "),
    "space after comma": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "stray commas": CLEAN.replace(",", ";").replace(".", ",").replace("\n", ",,\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "trailing commas below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "title": "Sales report\n\n" + CLEAN,
    "padded title": "Sales report,,\n,,\n" + CLEAN,
    "title with commas": "Sales, by city, this year\n" + CLEAN.replace(",", ";"),
    "export details": "# tool 2\nExported,2024-01-31\nRows,3\n" + CLEAN,
    "group names": "Where,What,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n , ,\n"),
    "totals": CLEAN + "Total,-3.25,12\n",
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(read, name):
    table = read(SAVED_AS[name])
    assert table.frame.to_dict("list") == EXPECTED
    assert list(map(str, table.frame.dtypes)) == ["str", "float64", "float64"]


@pytest.mark.parametrize(
    ("label", "encoding"), [("£", "utf-8"), ("北京", "utf-8"), ("½", "utf-8"), ("ÄÖÜ", "cp1252")]
)
def test_short_files_are_not_garbled(read, label, encoding):
    table = read(f"{label},n\n{label},1\n".encode(encoding))
    assert table.frame[label].tolist() == [label]


def test_lines_and_notes_account_for_every_row(read):
    table = read('Report\n\nname,x\n"two\nlines",1\n\nb,2\nc,3\nTotal,6\n')
    assert table.lines == (4, 7, 8)
    notes = " ".join(table.notes)
    assert "'4 to 5'" in notes
    assert "line 1 as a title" in notes
    assert "line 9 as totals" in notes


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("0.5,7,a\n1.5,8,b\n", [0.5, 7, "a"]),
        ("Title\n0.5,7,a\n1.5,8,b\n", [0.5, 7, "a"]),
        ("1,149;2,500\n1,5;2,25\n", [1.149, 2.5]),
        ('1.5  8\t"a b"\n2.5  6\t"c"\n', [1.5, 8, "a b"]),
        ("red,yes\nblue,no\nred,yes\n", ["red", "yes"]),
    ],
)
def test_a_file_with_no_header_keeps_its_first_row(read, text, first_row):
    table = read(text)
    assert table.frame.iloc[0].tolist() == first_row
    assert list(table.frame) == ["1", "2", "3"][: len(first_row)]
    assert "is data, not names" in table.notes[-1]


@pytest.mark.parametrize("first", ["5,,,", ",,,a", "?,?,?,a"])
def test_a_first_row_with_gaps_is_no_title(read, first):
    assert read(f"{first}\n1,5,3,a\n4,9,6,b\n").lines == (1, 2, 3)


def test_a_table_of_text_has_a_header(read):
    assert list(read("colour,ripe\nred,yes\nblue,no\n").frame) == ["colour", "ripe"]


def test_separators_inside_cells_do_not_split_them(read):
    table = read("tags,when,x\na;b,31 Jan 2024,1\nc;d,1 Feb 2024,2\n")
    assert table.frame["tags"].tolist() == ["a;b", "c;d"]


@pytest.mark.parametrize("names", ["land,2021,2022,2023", "land,400,410,fat"])
def test_numbers_as_names_need_a_flag(read, names):
    text = f"{names}\nPeru,1,5,3\nChad,4,9,6\n"
    with pytest.raises(ValueError, match=r"line 1: .*--header or --no-header"):
        read(text)
    assert list(read(text, header=True).frame) == names.split(",")


def test_flags_override_what_the_file_shows(read):
    text = "a:b\nx:y\nkg:m\n1:2\n"
    table = read(text, separator=":", header_line=2, skip_lines=(3,))
    assert table.frame.to_dict("list") == {"x": [1], "y": [2]}
    assert read(text, separator=":", header=False).lines == (1, 2, 3, 4)


def test_unnamed_and_repeated_columns_get_names(read):
    assert list(read(",x,x,,y\n0,1,2,,\n1,3,4,,\n").frame) == ["1", "x", "x (2)", "y"]


def test_total_may_be_a_label(read):
    assert len(read("firm,x\nTotal,1\nShell,2\nTotal,3\n").frame) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows below the header"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4: expected 3 cells but found 2.*--skip-lines 4"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: expected 2 cells but found 3"),
        ("a,b,\n1,2,\n3,4,5,\n6,7,\n", "line 3: expected 3 cells but found 4"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: expected 2 cells but found 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: a quoted cell"),
        ("a,b\nkg,m\n1,2\n3,4\n", "line 2: 'kg'.*--skip-lines 2"),
        (b"\x81\x8d\x8f", "not text"),
    ],
)
def test_faults_get_one_line_that_names_the_place(read, content, message):
    with pytest.raises(ValueError, match=rf"^table\[1\].csv: .*{message}") as error:
        read(content)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("unit", ["bytes", "rows", "columns", "cells"])
def test_limits(read, monkeypatch, unit):
    monkeypatch.setitem(LIMITS, unit, 2)
    with pytest.raises(ValueError, match=f"limit of 2 {unit}"):
        read(CLEAN)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    "options",
    [
        {"separator": "ab"},
        {"decimal": ";"},
        {"date_order": "x"},
        {"encoding": "russian-ish"},
        {"censored": "zero"},
        {"first_year": 30},
        {"header": False, "header_line": 2},
    ],
)
def test_impossible_options(options):
    with pytest.raises(ValueError, match="--"):
        ReadOptions(**options)


KINDS = {"Size": "number", "zone": "text", "seen": "date"}


@pytest.mark.parametrize(
    "text",
    [
        "Size,zone,seen\n1.5,7,2024-01-31",
        "seen; ZONE ;size\n31.01.2024;7;1,5",
        "note,seen,zone,size,other\n01/02/2024,31 Jan 2024,7,1.5,1x\n",
        "size,zone,seen,target\n1.5,7,2024-01-31\n",
        "New rows\nsize zone seen\n1.5 7 2024-01-31\n",
        "1.5,7,2024-01-31",
    ],
)
def test_one_typed_row_is_read_as_training_was(read, text):
    frame = read(text, KINDS).frame
    assert frame[list(KINDS)].to_numpy().tolist() == [[1.5, "7", pd.Timestamp("2024-01-31")]]


@pytest.mark.parametrize("text", ["size,zone,seen\n,a,\n", ",a,\n"])
def test_empty_columns_keep_their_kinds(read, text):
    table = read(text, KINDS)
    assert table.kinds == KINDS
    assert table.frame.isna().to_numpy().tolist() == [[True, False, True]]


@pytest.mark.parametrize(
    ("text", "kinds", "row"),
    [
        ("x\n1,5\n", {"x": "number"}, {"x": 1.5}),
        ("red,yes\n", {"a": "text", "b": "text"}, {"a": "red", "b": "yes"}),
        ("5,A1\n", {"a": "number", "b": "text"}, {"a": 5, "b": "A1"}),
        ("1,2\n", {"2": "number", "3": "number"}, {"2": 1, "3": 2}),
        ("a,2,3\n", {"2": "number", "3": "number"}, {"1": "a", "2": 2, "3": 3}),
    ],
)
def test_kinds_settle_what_one_row_cannot(read, text, kinds, row):
    assert read(text, kinds).frame.to_dict("records") == [row]


def test_rows_that_do_not_fit_the_kinds(read):
    with pytest.raises(ValueError, match="no header, and 2 columns instead of 3"):
        read("1.5,7\n", KINDS)
    with pytest.raises(ValueError, match="line 2: 'big' in column 'Size' is not a number"):
        read("size,zone,seen\nbig,a,\n", KINDS)
