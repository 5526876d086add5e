"""One column of cells as text, and the kind that they seem to be."""

from collections.abc import Collection
from datetime import timedelta
from functools import cached_property

import pandas as pd

from jaxnet.tabular.reading.cells.dates import DATE, are_serial, respelt
from jaxnet.tabular.reading.cells.durations import are_durations
from jaxnet.tabular.reading.cells.numbers import Numerals
from jaxnet.tabular.reading.labels import label_text, tidy
from jaxnet.tabular.reading.options import Kind

# "Na" is sodium and "Nan" is a name, so letter case counts here.
MARKERS = {"", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "\\N"}
MARKERS |= {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"}
MARKERS |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Labels in a column of text, but gaps among numbers or dates.
GAPS = {"none", "nil", "missing", "unknown", ".", "..", "-", "--", "---", "\u2013", "\u2014"}
GAPS |= {marker.lower() for marker in MARKERS}
# Dilutions such as 1:20 and blends such as 20-10-10, which could pass for times and dates.
_PROPORTIONS = r"1:[1-9]\d*|\d\d?-\d\d?-\d\d?"


class Column:
    """Its `cells` are indexed by line. Its `entries` are those that could be values."""

    def __init__(self, cells: pd.Series, missing: Collection[str], expected_unit: str) -> None:
        self.name, self.expected_unit = str(cells.name), expected_unit
        untidy = cells.str.contains(r"[^ -~]|^ | $|  ")
        self.cells = cells.mask(untidy, cells[untidy].map(tidy)) if untidy.any() else cells
        self.entries = self.cells[~(self.cells.str.lower().isin(GAPS) | self.cells.isin(missing))]

    @cached_property
    def numerals(self) -> Numerals:
        return Numerals(self.entries, self.expected_unit)

    @cached_property
    def holds_durations(self) -> bool:
        return not self.numerals.valid.all() and self._is_nearly_all(are_durations(self.entries))

    @cached_property
    def holds_dates(self) -> bool:
        dates = respelt(self.entries).str.fullmatch(DATE)
        # A spreadsheet may have left some of them as numbers.
        serial = dates.mean() >= 0.5 and are_serial(self.entries)
        return bool(dates.any()) and self._is_nearly_all(dates | serial)

    def has_levels(self, most: int) -> bool:
        """Whether it repeats a few values."""
        return self.entries.nunique() <= min(most, len(self.entries) / 2)

    def apparent_kind(self) -> Kind:
        if self.entries.str.fullmatch(_PROPORTIONS).all() and self.has_levels(most=8):
            return "text"
        numerals = self.numerals
        plain = numerals.valid & ~numerals.below & ~numerals.above
        if not plain.all() and self.holds_dates:
            return "date"
        # Among many values, <5 is a measurement. Among a few, it is the name of a band.
        if self._is_nearly_all(plain if self.entries[plain].nunique() <= 10 else numerals.valid):
            return "text" if numerals.are_codes else "number"
        return "number" if self.holds_durations else "text"

    def _is_nearly_all(self, valid: pd.Series) -> bool:
        """Whether the cells that aren't valid are slips, rather than a sign of codes or labels."""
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
