"""Dates as people write them: 2024-01-31, 31/01/2024, 1/31/24, 31.01.2024, 31 Jan 2024."""

import pandas as pd

from jaxnet.tabular.reading.labels import quote
from jaxnet.tabular.reading.options import DateOrder

_TIME = (
    r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|[+-]\d\d:?\d{0,2}))?)?"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"\d\d(?:\d\d)?"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
# With points, 1.2.24 is more often a version than a date.
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d"
_NAMED = rf"{_DAY}[ -]{_MONTH},?[ -]{_YEAR}|{_MONTH} {_DAY},? {_YEAR}|{_MONTH} \d{{4}}"
DATE = rf"(?i:(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}){_TIME})"

_PARTS = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d+)(?P<time>.*)"


def settle_order(cells: pd.Series) -> DateOrder | None:
    """Whether days or months come first, or None if it makes no difference to these cells."""
    parts = _year_last_parts(cells)
    first, second = parts["first"].astype(int), parts["second"].astype(int)
    if (first > 12).any() or (second > 12).any():
        return "dmy" if (first > 12).sum() >= (second > 12).sum() else "mdy"
    doubtful = parts[first != second]
    if doubtful.empty:
        return None
    if (doubtful["mark"] == ".").all():
        return "dmy"
    line = doubtful.index[0]
    raise ValueError(
        f"line {line}: {quote(cells.loc[line])} in column {quote(str(cells.name))} may have "
        "the day or the month first; pass --date-order dmy or --date-order mdy"
    )


def parse_dates(cells: pd.Series, order: DateOrder | None) -> pd.Series:
    """Timestamps, in UTC where a zone is given, with NaT for what isn't a date."""
    written = cells.where(cells.str.fullmatch(DATE))
    parts = _year_last_parts(cells)
    day, month = ("second", "first") if order == "mdy" else ("first", "second")
    year = parts["year"].str.replace(r"^([0-6]\d)$", r"20\1", regex=True)
    year = year.str.replace(r"^(\d\d)$", r"19\1", regex=True)
    written.loc[parts.index] = year + "-" + parts[month] + "-" + parts[day] + parts["time"]
    # pandas would swap an impossible month with the day.
    written = written.mask(written.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)"))
    dates = pd.to_datetime(written.str.upper(), format="mixed", errors="coerce", utc=True)
    return dates.dt.tz_localize(None).dt.as_unit("us")


def _year_last_parts(cells: pd.Series) -> pd.DataFrame:
    return cells[cells.str.fullmatch(f"(?i:(?:{_YEAR_LAST}){_TIME})")].str.extract(_PARTS)
