"""Times of day and durations: 20:24, 20h24, 8:24 pm, 36:15:00, 2 days 03:00:00 and 1h 30m."""

import numpy as np
import pandas as pd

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
