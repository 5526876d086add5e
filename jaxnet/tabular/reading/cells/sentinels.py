"""Numbers and dates that stand for a missing value, such as -999 and 1900-01-01."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.labels import flag, label_text, quote

# Repeated digits such as 999 or -9998, the end of an integer type's range, or -1.
_CODE = re.compile(
    r"(?:-?(?:9+[789]|77+|88+|3276[78]|65535|214748364[78])|-9)(?:\.9+|\.25)?"
    r"|-?9\.9\d*e\+\d+|-127|-1"
)
_MOST_CODES = 4
_FEWEST_ROWS = _FEW_LEVELS = _YEARS_APART = 10
# Where the calendars of spreadsheets, databases and clocks begin and end.
_PLACEHOLDERS = [
    *["0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1904-01-01"],
    *["1970-01-01", "2099-12-31", "2999-12-31", "9999-01-01", "9999-09-09", "9999-12-31"],
]


def without_sentinels(columns: Mapping[str, pd.Series], context: Context) -> dict[str, pd.Series]:
    """The columns, with missing values in place of the codes and the placeholders."""
    listed, kept = _numbers(context.missing), _numbers(context.not_missing)
    numbers = {name: values for name, values in columns.items() if values.dtype.kind == "f"}
    far = {
        name: dict(_suspects(values.mask(values.isin(listed)), kept, context))
        for name, values in ({} if context.training else numbers).items()
    }
    sure = {name: [value for value in found if found[value]] for name, found in far.items()}
    context.codes = {name: codes for name, codes in sure.items() if codes}
    known = context.training.codes if context.training else context.codes
    shared = {code for codes in known.values() for code in codes if _is_unmistakable(code)}

    cleared = dict(columns)
    for name, values in numbers.items():
        codes = [*listed, *known.get(name, ())]
        if present := [code for code in shared if (values == code).any()]:
            # Another column's code counts here too, where it is out of range.
            others = values[~values.isin([*codes, *present])]
            low, high = context.learnt.ranges.get(name) or (others.min(), others.max())
            codes += [c for c in present if c < 0 <= low or max(low - c, c - high) > high - low]
        if codes:
            found = values[values.isin({*codes} - kept)]
            cleared[name] = _without(values, found.map(label_text), context)
        for value in (value for value in far.get(name, ()) if value not in codes):
            context.note(
                f"In column {quote(name)}, {value:g} lies far from all other values, "
                "and is taken as a true one",
                flags=f"{flag('missing', label_text(value))} makes it missing",
                python="replace it with NaN if it means missing",
            )
    dates = {name: values for name, values in columns.items() if values.dtype.kind == "M"}
    return cleared | {n: _without(v, _placeholders(v, context), context) for n, v in dates.items()}


def _without(values: pd.Series, cells: pd.Series, context: Context) -> pd.Series:
    if len(cells):
        what = f"read {quote(cells.unique())} as missing, {len(cells):,} in all"
        context.note(
            f"In column {quote(str(values.name))}, {what}", "--not-missing keeps a true value"
        )
    return values.mask(values.index.isin(cells.index))


def _numbers(cells: set[str]) -> set[float]:
    numbers = pd.to_numeric([cell.replace(",", ".") for cell in cells], "coerce")
    return {float(number) for number in numbers if not np.isnan(number)}


def _suspects(
    column: pd.Series, kept: set[float], context: Context
) -> Iterator[tuple[float, bool]]:
    """Each value that may be a code, and whether it surely is. In the target, doubt is an error."""
    is_target = column.name == context.target
    for value, is_code in (each for each in _outliers(column.to_numpy()) if each[0] not in kept):
        listing, keeping = (flag(which, label_text(value)) for which in ("missing", "not-missing"))
        # A mistake costs little in an input, but in the target it drops rows.
        is_sure = is_code and (not is_target or _is_unmistakable(value))
        # A DataFrame keeps every row and takes no flags, so there only a sure code is an error.
        if is_target and is_sure == context.in_python:
            context.refuse(
                column[column == value].map(label_text),
                "lies far from all other values, so it may be a code for a missing one",
                flags=f"pass {listing} if so, or {keeping} if it is a true value",
                python="leave out those rows",
            )
        yield value, is_sure


def _outliers(values: Float[np.ndarray, " rows"]) -> Iterator[tuple[float, bool]]:
    """Each value that lies far from the others, and whether it is almost surely a code.

    Zero never counts, nor does a cap that values run up to, nor the end of a long tail.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < _FEWEST_ROWS:
        return
    ends = {*distinct[:_MOST_CODES], *distinct[-_MOST_CODES:]}
    codes = np.isin(distinct, [end for end in ends if _looks_like_a_code(end)])
    others = distinct[~codes]
    are_levels = len(others) <= _FEW_LEVELS
    is_a_scale = are_levels and bool((np.diff(others) == 1).all())
    for value, count in zip(distinct[codes], counts[codes], strict=True):
        # A single 99 may well be a true value.
        if len(others) > 1 and (count > 1 or _is_unmistakable(value)) and _is_far(value, others):
            # Unlike the steps of a rating, prices and doses may be set at any level.
            yield float(value), value <= -99 or is_a_scale or not are_levels
    for end, rest in () if are_levels else ((0, others[1:]), (-1, others[:-1])):
        value = float(others[end])
        if value and counts[~codes][end] > 2 and _is_far(value, rest):
            yield value, False


def _looks_like_a_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{value:.12g}"))


def _is_unmistakable(value: float) -> bool:
    return _looks_like_a_code(value) and not -99 < value < 999


def _is_far(value: float, others: Float[np.ndarray, " others"]) -> bool:
    """Whether `value` is far from the sorted, distinct `others`, given their range and spacing."""
    distance = max(others[0] - value, value - others[-1])
    span, gaps = np.ptp(others), np.diff(others)
    is_only_negative = value < 0 <= others[0]
    if is_only_negative and _looks_like_a_code(value):
        # A long upper tail says nothing of how far below zero a column goes.
        return bool(value <= -99 or distance > 3 * gaps[:_FEWEST_ROWS].max())
    if value < 0 and _is_unmistakable(value):
        return bool(distance > max(span / 2, 3 * gaps.max()))
    return bool(distance > (5 * gaps.max() if is_only_negative else max(span, 10 * gaps.max())))


def _placeholders(dates: pd.Series, context: Context) -> pd.Series:
    """The placeholders that lie many years from all other dates, as text."""
    years, days = dates.dt.year, dates.to_numpy("datetime64[D]")
    suspects = np.isin(days, np.array(_PLACEHOLDERS, days.dtype))
    usual = np.unique(years[~suspects].dropna())
    bounds = context.learnt.ranges.get(str(dates.name), []) if context.training else usual
    reach = max(_YEARS_APART, 0 if context.training else 3 * np.diff(usual).max(initial=0))
    suspects &= bool(len(bounds)) and ~years.between(bounds[0] - reach, bounds[-1] + reach)
    spelt: pd.Series = dates[suspects].dt.date.astype(str)
    return spelt[~spelt.isin(context.not_missing)]
