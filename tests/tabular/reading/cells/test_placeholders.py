import pandas as pd
import pytest

DAYS = [*pd.date_range("2022-01-01", periods=40).strftime("%Y-%m-%d")]


@pytest.mark.parametrize("day", ["1900-01-01", "9999-12-31", "1970-01-01 01:00", "30/12/1899"])
def test_a_placeholder_far_from_the_other_dates_is_missing(read_cells, read_column, day):
    table = read_cells([*DAYS, day])
    assert table.frame["x"].isna().tolist() == [False] * 40 + [True]
    assert "as missing, 1 in all" in table.notes[-1]
    assert read_column([day], after=read_cells(DAYS)) == [None]


def test_true_dates_stay(read_column):
    for years in (range(1900, 2021, 20), range(1970, 2000)):
        assert None not in read_column([f"{year}-01-01" for year in years])
    assert None not in read_column([*DAYS, "1900-01-01"], not_missing=("1900-01-01",))
