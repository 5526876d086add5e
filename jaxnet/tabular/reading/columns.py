"""From columns of cells to numbers, dates and text."""

from collections.abc import Mapping
from typing import TypeVar

import pandas as pd

from jaxnet.tabular.reading.dates import DATE, parse_dates, settle_order
from jaxnet.tabular.reading.labels import flag, quote, tidy, usual_spellings
from jaxnet.tabular.reading.numbers import Numerals, settle_decimal
from jaxnet.tabular.reading.options import DateOrder, Kind, ReadOptions

Convention = TypeVar("Convention")

# "Na" is sodium and "Nan" is a name, so letter case counts here.
_MISSING = {"", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "<NA>", "\\N"}
_MISSING |= {"NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"}
_MISSING |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Labels in a column of text, but gaps among numbers or dates.
GAPS = {"none", "nil", "missing", "unknown", ".", "..", "-", "--", "---", "\u2013", "\u2014"}
GAPS |= {spelling.lower() for spelling in _MISSING}


class Column:
    """One column's cells, indexed by line: its `labels` as text, or its `entries` as values."""

    def __init__(self, cells: pd.Series) -> None:
        self.name = str(cells.name)
        untidy = cells.str.contains(r"[^ -~]|^ | $|  ")
        self.cells = cells.mask(untidy, cells[untidy].map(tidy)) if untidy.any() else cells
        self.labels = self.cells[~self.cells.isin(_MISSING)]
        self.entries = self.labels[~self.labels.str.lower().isin(GAPS)]
        self.numerals = Numerals.of(self.entries)

    def apparent_kind(self) -> Kind:
        if self.entries.empty:
            return "number" if self.labels.empty else "text"
        if self._is_nearly_all(self.numerals.valid):
            return "text" if self.numerals.are_codes else "number"
        return "date" if self._is_nearly_all(self.entries.str.fullmatch(DATE)) else "text"

    def _is_nearly_all(self, valid: pd.Series) -> bool:
        """Whether the cells that aren't valid are slips, rather than a sign of codes or labels."""
        good, odd = self.entries[valid], self.entries[~valid]
        few_odd = len(odd) <= len(good) and len(odd) <= max(2, len(valid) // 10)
        return few_odd or (odd.nunique() <= 5 and good.nunique() > 10)


class ColumnTyper:
    """Types the columns of one file, which share their conventions, and notes what it decides."""

    def __init__(
        self,
        options: ReadOptions,
        separator: str | None,
        usual_decimal: str | None,
        notes: list[str],
    ) -> None:
        self.options = options
        self.separator = separator
        self.notes = notes
        self.units: dict[str, str] = {}
        self._usual_decimal = usual_decimal
        self._decimals: set[str] = set()
        self._date_orders: set[DateOrder] = set()

    @property
    def decimal(self) -> str | None:
        return self.options.decimal or _only(self._decimals)

    @property
    def date_order(self) -> DateOrder | None:
        return self.options.date_order or _only(self._date_orders)

    def convert(self, cells: pd.DataFrame, kinds: Mapping[str, Kind]) -> pd.DataFrame:
        columns = [Column(cells[name]) for name in cells]
        # Workbooks and Parquet store numbers with no locale, so they say nothing of other cells.
        if self.separator is not None:
            marks = (c.numerals.evident_decimal for c in columns if c.numerals.valid.all())
            self._decimals = {mark for mark in marks if mark}
        typed = {column.name: self._convert(column, kinds.get(column.name)) for column in columns}
        frame = pd.DataFrame(typed, index=cells.index)
        gaps = {gap for c in columns for gap in c.cells[frame[c.name].isna()].unique()} - {""}
        if gaps:
            self.notes.append(f"Read as missing: {quote(sorted(gaps), most=20)}.")
        return frame

    def _convert(self, column: Column, given: Kind | None) -> pd.Series:
        kind = given or column.apparent_kind()
        if kind == "number":
            return self._numbers(column, may_be_text=given is None)
        if kind == "date":
            return self._dates(column, may_be_text=given is None)
        if given is None:
            self._note_numbers_among_text(column)
        return self._text(column)

    def _numbers(self, column: Column, may_be_text: bool) -> pd.Series:
        numerals = column.numerals
        decimal = self.options.decimal or self._settle_decimal(numerals)
        values = numerals.values(decimal)
        other = "," if decimal == "." else "."
        misfits = numerals.fits[other] & ~numerals.fits[decimal]
        _refuse(column, misfits, f"doesn't go with {flag('decimal', decimal)}", may_be_text)
        _refuse(column, values.isna(), "is not a number", may_be_text)
        if numerals.unit:
            self.units[column.name] = numerals.unit
            how = "fractions (5% is 0.05)" if numerals.unit == "%" else quote(numerals.unit)
            self.notes.append(f"Column {quote(column.name)} is read as numbers, in {how}.")
        return values

    def _settle_decimal(self, numerals: Numerals) -> str:
        usual = self._usual_decimal if self.separator else None
        if usual == self.separator == ",":
            # Typed by hand, or saved in the usual way? Either is likely.
            return settle_decimal(numerals, self._decimals, points_are_decimal=False)
        marks = self._decimals or ({usual} if usual else set())
        return settle_decimal(numerals, marks, points_are_decimal=self.separator != ";")

    def _dates(self, column: Column, may_be_text: bool) -> pd.Series:
        order = self.options.date_order or settle_order(column.entries)
        self._date_orders |= {order} if order else set()
        dates = parse_dates(column.entries, order)
        under = f" under {flag('date-order', order)}" if order else ""
        _refuse(column, dates.isna(), f"is not a date{under}", may_be_text)
        if order and not self.options.date_order:
            first = "day" if order == "dmy" else "month"
            self.notes.append(f"Dates in column {quote(column.name)} have the {first} first.")
        return dates

    def _text(self, column: Column) -> pd.Series:
        usual = usual_spellings(column.labels)
        if merged := [label for label in usual if usual[label] != label]:
            self.notes.append(
                f"In column {quote(column.name)}, read {quote(merged)} "
                f"as {quote(usual[label] for label in merged)}."
            )
        return column.labels.map(usual).astype("str")

    def _note_numbers_among_text(self, column: Column) -> None:
        entries, valid = column.entries, column.numerals.valid
        if not (valid.mean() >= 0.1 or entries.str.match(r"\W{0,2}\d").mean() >= 0.5):
            return
        if valid.all():
            why = f"its cells look like codes; {flag('number-columns', column.name)} makes numbers"
        else:
            why = f"{quote(entries[~valid].iloc[0])} on line {valid.idxmin()} is not a plain number"
        self.notes.append(f"Column {quote(column.name)} is read as text: {why}.")


def _only(found: set[Convention]) -> Convention | None:
    """What the columns show, unless they disagree."""
    return next(iter(found)) if len(found) == 1 else None


def _refuse(column: Column, odd: pd.Series, complaint: str, may_be_text: bool) -> None:
    if not odd.any():
        return
    line = odd.index[odd][0]
    others = f" ({odd.sum()} such cells)" if odd.sum() > 1 else ""
    as_text = f", or {flag('text-columns', column.name)} for labels" if may_be_text else ""
    raise ValueError(
        f"line {line}: {quote(column.entries.loc[line])} in column {quote(column.name)} "
        f"{complaint}{others}; correct or empty the cell, or pass --skip-lines {line}{as_text}"
    )
