"""The one place where columns get their kinds, whether from a file or a DataFrame."""

import numpy as np
import pandas as pd

from jaxnet.tabular.reading.cells import dates
from jaxnet.tabular.reading.cells.categories import note_numbers_among_text, to_labels
from jaxnet.tabular.reading.cells.column import NA_MARKERS, Column, as_text
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.dates import LONG_TIMES, SHORT_TIMES
from jaxnet.tabular.reading.cells.quantities import SECONDS, to_numbers
from jaxnet.tabular.reading.cells.sentinels import without_sentinels
from jaxnet.tabular.reading.labels import flag, quote
from jaxnet.tabular.reading.options import DateOrder, Kind

_FIRST_YEAR, _MOST_LEVELS = 1970, 40
# Squares of anything larger would overflow.
_LARGEST = 1e150
# Dilutions such as 1:20 and blends such as 20-10-10, which could pass for times and dates.
_PROPORTIONS = r"1:[1-9]\d*|\d\d?-\d\d?-\d\d?"


def convert(frame: pd.DataFrame, context: Context) -> pd.DataFrame:
    """The frame as columns of float64, datetime64 and str."""
    typed, written = {}, {}
    for label, cells in frame.items():
        name = str(label)
        if context.is_new_data and name not in context.kinds:
            typed[name] = as_text(cells).replace("", np.nan)
        elif (values := _as_stored(cells, context)) is not None:
            typed[name] = values
        else:
            written[name] = context.columns.get(name) or context.column(cells)
    # A workbook stores numbers with no locale, so they don't show the decimal mark of its text.
    if context.separator or context.in_python:
        numeric = (column.numerals for column in written.values() if column.numerals.valid.all())
        context.decimals = {n.evident_decimal for n in numeric if n.evident_decimal}

    context.columns, missing = written, set[str]()
    for name, column in written.items():
        try:
            values = _parsed(column, frame[name].dtype, context)
        except ValueError as error:
            if not (context.is_new_data and name == context.target):
                raise
            # Prediction doesn't need the target.
            context.note(f"Left the target as text: {error}")
            values = column.cells[column.cells != ""]
        typed[name] = values.reindex(frame.index)
        missing.update(column.cells[typed[name].isna()].unique())
    if missing := missing - {""}:
        listed = quote(sorted(missing), most=20)
        context.note(f"Read as missing: {listed}", "--not-missing keeps a label")
    typed = without_sentinels(typed, context)
    return pd.DataFrame({name: typed[str(name)] for name in frame}, index=frame.index)


def _as_stored(cells: pd.Series, context: Context) -> pd.Series | None:
    """The values of a numeric or datetime dtype, or None if the cells must be parsed as text."""
    name, code, kind = str(cells.name), cells.dtype.kind, context.kinds.get(str(cells.name))
    if code == "c":
        raise TypeError(f"column {quote(name)} holds {cells.dtype}, not real numbers")
    if code == "M" and kind in (None, "date"):
        return pd.Series(pd.to_datetime(cells, utc=True).dt.tz_localize(None).dt.as_unit("us"))
    if kind not in (None, "number") or context.learnt.units.get(name) in (SHORT_TIMES, LONG_TIMES):
        return None
    if code == "m":
        context.units[name] = SECONDS
        return pd.Series(cells.dt.total_seconds())
    return _finite(cells.astype("float64"), context) if code in "biuf" else None


def _parsed(column: Column, dtype: object, context: Context) -> pd.Series:
    given = context.kinds.get(column.name, "text" if dtype == "category" else None)
    kind = given or _apparent_kind(column, isinstance(dtype, pd.StringDtype), context)
    try:
        if kind == "number":
            return _finite(to_numbers(column, context), context)
        if kind == "date":
            return _to_dates(column, context)
    except ValueError:
        # A DataFrame's text with few levels, such as chromosomes 1 to 22 and X, becomes labels.
        is_input = context.in_python and column.name != context.target
        if given or not (is_input and column.has_levels(_MOST_LEVELS)):
            raise
    if given is None:
        note_numbers_among_text(column, context)
    return to_labels(column, context)


def _apparent_kind(column: Column, is_stored_as_text: bool, context: Context) -> Kind:
    if is_stored_as_text and context.has_nulls and not context.in_python:
        # Parquet stores types, so its text stays text unless it is all ISO dates.
        are_dates = column.cells.str.match(r"\d{4}-\d\d-\d\d|$").all() and column.holds_dates
        return "date" if are_dates else "text"
    if column.entries.empty:
        return "number" if column.cells.isin({*NA_MARKERS, *context.missing}).all() else "text"
    numerals = column.numerals
    if context.censored and numerals.valid.all() and not numerals.are_codes:
        return "number"
    if column.entries.str.fullmatch(_PROPORTIONS).all() and column.has_levels(most=8):
        return "text"
    plain = numerals.valid & ~numerals.below & ~numerals.above
    if not plain.all() and column.holds_dates:
        return "date"
    # Among many values, <5 is a measurement. Among a few, it is the name of a band.
    if column.is_nearly_all(plain if column.entries[plain].nunique() <= 10 else numerals.valid):
        return "text" if numerals.are_codes else "number"
    return "number" if column.holds_durations else "text"


def _to_dates(column: Column, context: Context) -> pd.Series:
    cells, name = dates.respelt(column.entries), quote(column.name)
    given = context.options.date_order or context.learnt.date_order
    order = given or _date_order(cells, context)
    context.date_orders |= {order} if order else set()
    years = dates.short_years(cells)
    first_year = context.options.first_year or _first_year(column.name, years, context)
    values = dates.parse_dates(cells, order, first_year)
    under = f" under {flag('date-order', order)}" if order and not context.in_python else ""
    context.refuse_misfits(column.entries[values.isna()], f"is not a date{under}")
    if order and not given:
        first = "day" if order == "dmy" else "month"
        context.note(f"Dates in column {name} have the {first} first")
    if not years.empty:
        full = values.loc[years.index].dt.year
        how = f"Two-digit years in column {name} are read as {full.min()} to {full.max()}"
        context.note(how, "--first-year sets the earliest")
    if (serial := cells.str.fullmatch(dates.SERIAL)).any():
        example = f"{cells[serial].iloc[0]} is {values[serial].iloc[0]:%Y-%m-%d}"
        context.note(f"Numbers in column {name} are read as a spreadsheet's dates: {example}")
    return values


def _date_order(cells: pd.Series, context: Context) -> DateOrder | None:
    """Whether days or months come first, or None if it makes no difference to the cells."""
    parts = dates.year_last_parts(cells[cells.str.fullmatch(dates.DATE)])
    first, second = parts["first"].astype(int), parts["second"].astype(int)
    if (first > 12).any() or (second > 12).any():
        return "dmy" if (first > 12).sum() >= (second > 12).sum() else "mdy"
    ambiguous = parts[first != second]
    if (ambiguous["mark"] != ".").any():
        flags = "pass --date-order dmy or --date-order mdy"
        python = "convert the column with pd.to_datetime and its format"
        context.refuse(cells[ambiguous.index], "may have the day or the month first", flags, python)
    return None if ambiguous.empty else "dmy"


def _first_year(name: str, years: pd.Series, context: Context) -> int:
    if learnt := context.learnt.ranges.get(name):
        return int(sum(learnt) // 2) - 49
    return _FIRST_YEAR if context.training or years.empty else dates.infer_century(years)


def _finite(values: pd.Series, context: Context) -> pd.Series:
    flags, python = "empty the cell if it is unknown", "use NaN where it is unknown"
    context.refuse(values[values.abs() > _LARGEST], "is infinite or too large", flags, python)
    return values
