"""One column of cells as text, and what its cells could be parsed as."""

from collections.abc import Collection
from datetime import timedelta
from functools import cached_property

import pandas as pd

from jaxnet.tabular.reading.cells.dates import DATE, SERIAL, are_durations, respelt
from jaxnet.tabular.reading.cells.numbers import Numerals
from jaxnet.tabular.reading.labels import label_text, tidy

# "Na" is sodium and "Nan" is a name, so letter case counts here.
NA_MARKERS = {"", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "\\N"}
NA_MARKERS |= {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"}
NA_MARKERS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Words that are labels in a column of text, but mean missing among numbers or dates.
MISSING_WORDS = {"none", "nil", "missing", "unknown", *map(str.lower, NA_MARKERS)}
MISSING_WORDS |= {".", "..", "-", "--", "---", "\u2013", "\u2014"}


class Column:
    """A column's tidied `cells`, indexed by line. `entries` are the cells that aren't missing."""

    def __init__(self, cells: pd.Series, missing: Collection[str], expected_unit: str) -> None:
        self.name, self.expected_unit = str(cells.name), expected_unit
        untidy = cells.str.contains(r"[^ -~]|^ | $|  ")
        self.cells = cells.mask(untidy, cells[untidy].map(tidy)) if untidy.any() else cells
        is_missing = self.cells.str.lower().isin(MISSING_WORDS) | self.cells.isin(missing)
        self.entries = self.cells[~is_missing]

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.entries, self.expected_unit)

    @cached_property
    def holds_durations(self) -> bool:
        return not self.numerals.valid.all() and self.is_nearly_all(are_durations(self.entries))

    @cached_property
    def holds_dates(self) -> bool:
        dates = respelt(self.entries).str.fullmatch(DATE)
        # A spreadsheet may have left some dates as serial numbers.
        serial = dates.mean() >= 0.5 and self.entries.str.fullmatch(SERIAL)
        return bool(dates.any()) and self.is_nearly_all(dates | serial)

    def has_levels(self, most: int) -> bool:
        """Whether the column has at most `most` distinct values, each twice on average."""
        return self.entries.nunique() <= min(most, len(self.entries) / 2)

    def is_nearly_all(self, valid: pd.Series) -> bool:
        """Whether the invalid cells are few enough to be typos, and not codes or labels."""
        good, odd = self.entries[valid], self.entries[~valid]
        few_odd = len(odd) <= len(good) and len(odd) <= max(2, len(valid) // 10)
        return few_odd or (odd.nunique() <= 5 and good.nunique() > 10)


def as_text(cells: pd.Series) -> pd.Series:
    """A column of any dtype as it would be written, with empty cells for missing values."""
    if not isinstance(cells.dtype, pd.StringDtype):
        cells = cells.astype(object).map(cell_text, na_action="ignore")
    return cells.astype("str").fillna("")


def cell_text(cell: object) -> str:
    if not isinstance(cell, timedelta):
        return label_text(cell)
    minutes, seconds = divmod(abs(cell.total_seconds()), 60)
    sign = "-" if cell < timedelta(0) else ""
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")
