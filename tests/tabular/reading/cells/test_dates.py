from datetime import date

import pandas as pd
import pytest

NOW = date.today().year


@pytest.mark.parametrize("form", ["15/03/{}", "15-Mar-{}", "15.03.{}", "Mar-{}", "3/15/{} 8:00"])
@pytest.mark.parametrize("ago", [(72, 43), (95, 1), (5, -4), (40, 20), (110, 85)])
def test_two_digit_years_stay_together_and_out_of_the_future(read_cells, form, ago):
    years = [*range(NOW - ago[0], NOW - ago[1] + 1, 3)]
    table = read_cells([form.format(str(year)[2:]) for year in years])
    assert table.frame["x"].dt.year.tolist() == years
    assert f"{years[0]} to {years[-1]}" in table.notes[-1]


def test_new_two_digit_years_lie_nearest_to_those_of_training(read_cells):
    def years(cells, **options):
        return read_cells(cells, **options).frame["x"].dt.year.tolist()

    assert years(["15/03/20", "15/03/05"], first_year=1900) == [1920, 1905]
    training = read_cells(["15/03/1905", "15/03/1940"])
    assert years(["15/03/20", "15/03/99", "15/03/56"], after=training) == [1920, 1899, 1956]


@pytest.mark.parametrize(
    "cell", ["1960-04", "1960/4", "4/1960", "1960M04", "Apr 1960", "1960Q2", "Q2 1960"]
)
def test_months_and_quarters_are_their_first_days(read_column, cell):
    assert read_column([cell, "1961-12"]) == [pd.Timestamp("1960-04"), pd.Timestamp("1961-12")]


@pytest.mark.parametrize(
    "cell",
    ["Sun 03 Jan 2021", "Sunday, January 3, 2021", "03JAN2021", "2021年01月03日", "3. 1. 2021"],
)
def test_other_ways_to_write_a_day(read_column, cell):
    assert read_column([cell]) == [pd.Timestamp("2021-01-03")]


@pytest.mark.parametrize("levels", [["1:10", "1:20", "1:50"], ["10-10-10", "20-10-10", "5-10-10"]])
def test_a_few_proportions_are_labels(read_column, levels):
    assert read_column(levels * 4) == levels * 4


def test_a_week_is_its_monday(read_column):
    assert read_column(["2021-W01", "2020-W53"]) == [*pd.to_datetime(["2021-01-04", "2020-12-28"])]


@pytest.mark.parametrize(
    "cells", [["Marketing-10", "Decor-11"], ["10001", "94110", "02134", "2134-01"] * 3, ["1:100"]]
)
def test_labels_that_only_resemble_dates_or_times(read_column, cells):
    assert read_column(cells) == cells


def test_numbers_in_a_column_of_dates_are_a_spreadsheets_dates(read_cells, read_column):
    training = read_cells(["2024-01-01", "2024-03-01"])
    expected = [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-01-31 12:00")]
    assert read_column([45322, 45322.5], after=training) == expected
    assert read_column([20240131], after=training) == expected[:1]
    assert read_column(["2024-01-31", 45322.5]) == expected
    assert read_column([45322, 45323]) == [45322, 45323]
    with pytest.raises(ValueError, match="'2024' in column 'x' is not a date"):
        read_column([2024], after=training)
