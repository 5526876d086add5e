import pandas as pd
import pytest

from jaxnet.tabular.reading import find_column, read_frame
from jaxnet.tabular.reading.labels import label_key


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", " +2. ", ".5", "1e-12", "1700000099"], [1, 2, 0.5, 1e-12, 1700000099]),
        (["1,234.5", "1,000", "7"], [1234.5, 1000, 7]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1\xa0234,5", "1'000"], [1234.5, 1000]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["\u22125", "(6.5)", "7-", "\uff11\uff12"], [-5, -6.5, -7, 12]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["5 kg", "6.5 kg"], [5, 6.5]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1", "", "NA", "?", "n/a", "#DIV/0!", "-", "None"], [1] + [None] * 7),
    ],
)
def test_numbers(read_column, cells, numbers):
    assert read_column(cells) == numbers


def test_three_digits_after_a_mark_need_a_flag_or_another_column(read):
    for text in ["a;b\n1.234;5\n", 'a,b\n"1,234",5\n']:
        with pytest.raises(ValueError, match=r"line 2: '1.234'.*--decimal \. or --decimal ,"):
            read(text)
    assert read("a;b\n1.234;5\n", decimal=".").frame["a"][0] == 1.234
    assert read("a;b\n1.234;5\n", decimal=",").frame["a"][0] == 1234
    assert read("a;b\n1.234;5,5\n").frame["a"][0] == 1234
    assert read("a;b\n1.234;5.5\n").frame["a"][0] == 1.234


@pytest.mark.parametrize("odd", ["about 5", "1O", "inf", "1e999", "2,5", "5%", "3 million"])
def test_an_odd_cell_among_numbers_is_an_error(read_column, odd):
    cells = ["1.5", "2.5", odd, "4"]
    with pytest.raises(ValueError, match=f"line 4: '{odd}' in column 'x'.*--text-columns x"):
        read_column(cells)
    assert read_column(cells, text_columns=(" X",)) == cells


def test_a_frequent_placeholder_among_numbers_is_an_error(read_column):
    with pytest.raises(ValueError, match=r"'tbd'.*30 such cells"):
        read_column([*range(20), *["tbd"] * 30])


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(1, 23)), "X", "Y"] * 3,
        ["1", "2", "3"] * 10 + ["3a"],
        ["0", "1", "2"] * 10 + ["3+"],
        ["01/02/2024", "01/03/2024"] * 3,
    ],
)
def test_a_dataframes_levels_are_labels_where_they_are_not_all_values(cells):
    table = read_frame(pd.DataFrame({"x": cells}))
    assert table.frame["x"].tolist() == cells
    assert "read as text" in table.notes[0]


def test_a_dataframes_measurements_never_become_labels():
    with pytest.raises(ValueError, match=r"'tbd'.*is not a number"):
        read_frame(pd.DataFrame({"x": [*map(str, range(99)), "tbd"]}))


def test_numbers_among_text_get_a_note(read):
    table = read("doors,y\n" + "2,1\n4,1\n5more,1\n" * 3)
    assert table.kinds["doors"] == "text"
    assert "'5more' on line 4" in table.notes[0]


@pytest.mark.parametrize("codes", [["007", "12"], ["12345678901234567890", "12345678901234567891"]])
def test_codes_stay_as_written(read_column, codes):
    assert read_column(codes) == codes
    assert read_column(codes, number_columns=("x",)) == [float(code) for code in codes]


@pytest.mark.parametrize(
    "cell",
    [
        *["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "1/31/24", "31.01.2024"],
        *["31 Jan 2024", "31-JAN-24", "January 31st, 2024", "2024-01-31T02:00:00+02:00"],
        *["1/31/2024 12:00 am", "2024-01-31 00:00:00.000000Z"],
    ],
)
def test_dates(read_column, cell):
    assert read_column([cell, "", "2023-05-06"]) == [
        pd.Timestamp("2024-01-31"),
        None,
        pd.Timestamp("2023-05-06"),
    ]


def test_day_or_month_first(read, read_column):
    with pytest.raises(ValueError, match=r"line 2: '01/02/2024'.*--date-order dmy"):
        read_column(["01/02/2024"])
    assert read_column(["01/02/2024"], date_order="mdy") == [pd.Timestamp("2024-01-02")]
    table = read("when,y\n01/02/2024,1\n13/02/99,2\n")
    assert table.frame["when"].tolist() == [pd.Timestamp("2024-02-01"), pd.Timestamp("1999-02-13")]
    assert table.date_order == "dmy"


@pytest.mark.parametrize("odd", ["30/02/2024", "01/13/2024", "2024-13-01", "soon"])
def test_an_odd_cell_among_dates_is_an_error(read_column, odd):
    with pytest.raises(ValueError, match=f"line 4: '{odd}' in column 'x' is not a date"):
        read_column(["13/01/2024", "14/01/2024", odd])


def test_labels_that_look_missing_are_kept(read_column):
    labels = ["None", "Na", "-", "+", "unknown"]
    assert read_column([*labels, "NA", "?"]) == [*labels, None, None]


def test_spellings_merge_into_the_usual_one(read):
    table = read("city,y\nSÃO PAULO,1\n São  Paulo ,2\nSa\u0303o\xa0Paulo,3\nRio,4\nrio,5\n")
    assert table.frame["city"].tolist() == ["São Paulo"] * 3 + ["Rio"] * 2
    assert "'SÃO PAULO', 'rio' as 'São Paulo', 'Rio'" in table.notes[0]


def test_label_key():
    assert label_key("  Große\xa0 STRASSE ") == label_key("grosse straße") == "grosse strasse"


def test_find_column():
    columns = ["Body Mass", "ab", "AB"]
    assert find_column(columns, " body  MASS ") == "Body Mass"
    assert find_column(columns, "AB") == "AB"
    with pytest.raises(ValueError, match="any of 'ab', 'AB'"):
        find_column(columns, "Ab")
    with pytest.raises(ValueError, match="no column 'mass'; the columns are 'Body Mass', 'ab'"):
        find_column(columns, "mass")


def test_columns_that_disagree_leave_no_date_order_for_later_files(read):
    assert read("sent,paid\n31/01/2024,01/31/2024\n").date_order is None
