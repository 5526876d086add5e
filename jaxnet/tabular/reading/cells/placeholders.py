"""Dates that stand for a missing one, such as 1900-01-01."""

import numpy as np
import pandas as pd

from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.sentinels import note_missing

# Where the calendars of spreadsheets, databases and clocks begin and end.
_PLACEHOLDERS = np.array(
    [
        *["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1904-01-01"],
        *["1970-01-01", "2099-12-31", "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31"],
    ],
    "datetime64[D]",
)
_YEARS_APART = 10


def without_placeholders(dates: pd.Series, context: Context) -> pd.Series:
    """With NaT in their place, where they lie many years from all others."""
    name, years = str(dates.name), dates.dt.year
    days = pd.Series(dates.to_numpy("datetime64[D]").view("int64"), dates.index)
    suspects = days.isin(_PLACEHOLDERS.view("int64"))
    usual = np.unique(years[~suspects].dropna())
    bounds = context.learnt.ranges.get(name, []) if context.remembers else usual
    if not suspects.any() or not len(bounds):
        return dates
    reach = max(_YEARS_APART, 0 if context.remembers else 3 * np.diff(usual).max(initial=0))
    far = dates[suspects & ~years.between(bounds[0] - reach, bounds[-1] + reach)]
    spelt = far.dt.date.astype(str)
    if (spelt := spelt[~spelt.isin(context.not_missing)]).empty:
        return dates
    note_missing(spelt, name, context)
    return dates.mask(dates.index.isin(spelt.index))
