"""Dates and times as people write them: 31/01/2024, 31 Jan 24, 2024Q1, 8:24 pm and 1h 30m."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd

from jaxnet.tabular.reading.options import DateOrder

_TIME = (
    r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|[+-]\d\d:?\d{0,2}))?)?"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:1[5-9]|2[01])\d\d"
_MONTH_NUMBER = r"0?[1-9]|1[0-2]"
_BEFORE_YEAR = rf"\d\d?[-/]\d\d?[-/]|{_DAY}[ -]{_MONTH},?[ -]|{_MONTH} {_DAY},? |{_MONTH}[-/]"
# With points, 1.2.24 is more often a version than a date.
_SHORT = rf"(?i:({_BEFORE_YEAR}|\d\d\.\d\d\.)(\d\d)({_TIME}))"
_YEAR_LAST = rf"(?:{_BEFORE_YEAR}|\d\d?\.\d\d?\.|{_MONTH} )\d{{4}}"
_LONG = rf"(?i:(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{_YEAR_LAST}){_TIME})"
# A week, a month or a quarter is its first day.
_PERIODS = {
    rf"({_YEAR})[-/Mm]({_MONTH_NUMBER})": r"\1-\2-01",
    rf"({_MONTH_NUMBER})[-/]({_YEAR})": r"\2-\1-01",
    **{rf"({_YEAR})[- ]?[Qq]{n + 1}": rf"\1-{3 * n + 1}-01" for n in range(4)},
    **{rf"[Qq]{n + 1}[-/ ]({_YEAR})": rf"\1-{3 * n + 1}-01" for n in range(4)},
}
_WEEK = rf"({_YEAR})-?W(0[1-9]|[1-4]\d|5[0-3])"
DATE = "|".join([_LONG, _SHORT, _WEEK, *_PERIODS])

# Patterns for rarer date formats, and their replacements in a common one.
_RESPELLINGS = {
    r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ": "",
    r"^(\d\d?)([A-Za-z]{3})(\d\d)": r"\1 \2 \3",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": r"\1-\2-\3",
    r"^(\d+)\. (\d\d?)\. (\d+)\.?": r"\1.\2.\3",
}

_PARTS = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d+)(?P<time>.*)"
# A spreadsheet's count of days, for the years 1927 to 2173.
SERIAL = r"\d{5}(?:[.,]\d+)?"
_SERIAL_ZERO = pd.Timestamp("1899-12-30")
_YEARS_AHEAD = 10
_CLOCK = (
    r"(?P<minus>-)?(?:(?P<days>\d+) days?,? )?(?P<hours>\d+)[:h]"
    r"(?P<minutes>[0-5]\d(?:\.\d+)?)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
)
_SPELT = (
    r"(?:pt)?(?:(?P<hours>\d+) ?h(?:ours?|rs?)? ?)?"
    r"(?:(?P<minutes>\d+) ?m(?:in(?:ute)?s?)? ?)?(?:(?P<seconds>\d+) ?s(?:ec(?:ond)?s?)?)?"
)
DURATION = rf"(?i:{_CLOCK})"
# The units that a model stores for a column of times with two parts, or with three.
SHORT_TIMES, LONG_TIMES = "h:mm", "h:mm:ss"


def respelt(cells: pd.Series) -> pd.Series:
    for written, usual in _RESPELLINGS.items():
        cells = cells.str.replace(written, usual, regex=True)
    return cells


def short_years(cells: pd.Series) -> pd.Series:
    """The years that are written with two digits."""
    short = cells[cells.str.fullmatch(_SHORT)]
    return short.str.replace(f"^{_SHORT}$", r"\2", regex=True).astype(int)


def infer_century(years: pd.Series) -> int:
    """The first year of the 100 that keep two-digit `years` close together and not far ahead."""
    now = date.today().year
    firsts = np.arange(now - 99, now + 1)[:, None]
    full = firsts + (years.unique() - firsts) % 100
    spans = np.ptp(full, axis=1)
    # Take the earliest that is nearly the most compact, as a gap among birth years may be chance.
    best = (spans <= spans.min() + 25).argmax()
    return int(firsts[best, 0] - 100 * (full[best].max() > now + _YEARS_AHEAD))


def parse_dates(cells: pd.Series, order: DateOrder | None, first_year: int) -> pd.Series:
    """Timestamps, in UTC where a zone is given, with NaT for what isn't a date."""
    written = _in_full(cells, first_year)
    written = written.where(written.str.fullmatch(_LONG))
    parts = year_last_parts(written.dropna())
    day, month = ("second", "first") if order == "mdy" else ("first", "second")
    written.loc[parts.index] = parts["year"] + "-" + parts[month] + "-" + parts[day] + parts["time"]
    # pandas would swap an impossible month with the day.
    written = written.mask(written.str.match(r"\d{4}[-/.](?:1[3-9]|[2-9]\d)"))
    dates = pd.to_datetime(written.str.upper(), format="mixed", errors="coerce", utc=True)
    dates = dates.dt.tz_localize(None).dt.as_unit("us")
    days = cells[cells.str.fullmatch(SERIAL)].str.replace(",", ".").astype(float)
    dates.loc[days.index] = _SERIAL_ZERO + pd.to_timedelta((days * 86_400).round(), unit="s")
    return dates


def _in_full(cells: pd.Series, first_year: int) -> pd.Series:
    """The cells with four-digit years, and with weeks, months and quarters as their first day."""

    def with_century(parts: re.Match[str]) -> str:
        return f"{parts[1]}{first_year + (int(parts[2]) - first_year) % 100}{parts[3]}"

    short = cells.str.fullmatch(_SHORT)
    cells = cells.mask(short, cells[short].str.replace(f"^{_SHORT}$", with_century, regex=True))
    if not cells.str.fullmatch(_LONG).all():
        for period, day in {**_PERIODS, rf"({_YEAR})(\d\d)(\d\d)": r"\1-\2-\3"}.items():
            cells = cells.str.replace(f"^{period}$", day, regex=True)
        cells = cells.str.replace(f"^{_WEEK}$", _monday, regex=True)
    return cells


def _monday(week: re.Match[str]) -> str:
    return str(date.fromisocalendar(int(week[1]), 1, 1) + timedelta(weeks=int(week[2]) - 1))


def year_last_parts(dates: pd.Series) -> pd.DataFrame:
    return dates[dates.str.match(r"\d\d?[-/.]\d\d?[-/.]")].str.extract(_PARTS)


def are_durations(cells: pd.Series) -> pd.Series:
    """Which cells are times. As 5m may be a length, spelt times need two units in the column."""
    clocks = cells.str.fullmatch(DURATION)
    spelt = cells.str.fullmatch(f"(?i:{_SPELT})")
    units = sum(cells[spelt].str.contains(rf"(?i:\d ?{unit})").any() for unit in "hms")
    return clocks | spelt if units > 1 else clocks


def parse_durations(
    cells: pd.Series, learnt: str, learnt_range: list[float] | None
) -> tuple[pd.Series, str]:
    """Hours, with NaN for what isn't a time, and the column's form: h:mm or h:mm:ss.

    25:30 may be hours and minutes, or minutes and seconds. That matters only in a column that mixes
    the two forms, where the reading that is nearer in size to the other times wins.
    """
    lower = cells.str.lower()
    parts = lower.str.extract(f"^{_CLOCK}$")
    spelt = parts["hours"].isna()
    parts = parts.fillna(lower[spelt].str.extract(f"^{_SPELT}$"))
    numbers = parts[["days", "hours", "minutes", "seconds"]].astype(float)
    on_dial = numbers["hours"] % 12 + 12 * (parts["half"] == "p")
    numbers["hours"] = numbers["hours"].where(parts["half"].isna(), on_dial)
    hours = (numbers * [24, 1, 1 / 60, 1 / 3600]).sum(axis=1, min_count=1)
    hours = hours.where(parts["minus"].isna(), -hours)

    short = ~spelt & parts[["days", "seconds", "half"]].isna().all(axis=1)
    form = learnt or (SHORT_TIMES if short.all() else LONG_TIMES)
    other, factor = (~short, 60.0) if form == SHORT_TIMES else (short, 1 / 60)
    if other.any():
        bounds = learnt_range or [hours[~other].min(), hours[~other].max()]
        typical = hours[other].abs().median()
        if _times_outside(typical * factor, bounds) < _times_outside(typical, bounds):
            hours = hours.mask(other, hours * factor)
    return hours, form


def _times_outside(value: float, bounds: list[float]) -> float:
    """By what factor a value lies outside the bounds, or 1 within them."""
    value, (low, high) = max(value, 1e-9), np.maximum(bounds, 1e-9)
    return float(max(low / value, value / high, 1))
