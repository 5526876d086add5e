"""A column as numbers: its decimal mark, its unit, and censored values such as <5."""

import pandas as pd

from jaxnet.tabular.reading.cells import units
from jaxnet.tabular.reading.cells.column import Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.durations import LONG_TIMES, SHORT_TIMES, parse_durations
from jaxnet.tabular.reading.cells.numbers import Numerals
from jaxnet.tabular.reading.labels import flag, quote

# The unit of a column of timedeltas.
SECONDS = "seconds"
_MOST_CODES, _COMMON = 100, 3


def to_numbers(column: Column, context: Context, may_be_text: bool) -> pd.Series:
    learnt = context.learnt.units.get(column.name, "")
    may_be_times = learnt == SECONDS or not context.is_new_data
    if learnt in (SHORT_TIMES, LONG_TIMES) or (may_be_times and column.holds_durations):
        return _to_hours(column, context, may_be_text) * (3600 if learnt == SECONDS else 1)
    numerals = column.numerals
    decimal = context.options.decimal or _decimal(numerals, context)
    values, other = numerals.values(decimal), "," if decimal == "." else "."
    misfits = numerals.fits[other] & ~numerals.fits[decimal]
    mark = f"the decimal mark {decimal!r}" if context.in_python else flag("decimal", decimal)
    context.reject(column.entries[misfits], f"doesn't go with {mark}", may_be_text)
    context.reject(column.entries[values.isna()], "is not a number", may_be_text)
    ambiguous = numerals.ambiguous_thousands(decimal)
    if ambiguous.any() and not context.options.decimal:
        raise context.error(
            column.entries[ambiguous],
            f"may have thousands, or decimals like the others, which use {decimal!r}",
            flags=f"correct the cell, or pass --decimal {decimal} if it has thousands",
            python="correct it, or convert the column to numbers",
        )
    if may_be_text and column.has_levels(_MOST_CODES):
        _note_spellings(column.entries, values, context)
    return _in_learnt_unit(_uncensored(values, column, context), column, context)


def _note_spellings(cells: pd.Series, values: pd.Series, context: Context) -> None:
    """Note common cells such as 1.1 and 1.10 that parse to one number, as they may be codes."""
    common = values.groupby(cells).first()[cells.value_counts() >= _COMMON]
    if len(equal := common[common.duplicated(keep=False)].sort_values(kind="stable")):
        context.note(
            f"In column {quote(str(cells.name))}, {quote(equal.index[:2])} are read as one number",
            flags=f"{flag('text-columns', cells.name)} keeps them apart, as labels",
            python="the dtype 'category' keeps them apart, as labels",
        )


def _decimal(numerals: Numerals, context: Context) -> str:
    """The column's decimal mark: by its own cells, the other columns or the training table."""
    if numerals.evident_decimal:
        return numerals.evident_decimal
    ambiguous = numerals.digits[numerals.valid & numerals.digits.str.contains("[.,]")]
    if ambiguous.empty:
        return "."
    learnt = context.learnt.decimal if context.separator else None
    # After training on decimal commas, a comma-separated file is as likely to have either mark.
    is_open = learnt == context.separator == ","
    marks = context.decimals or ({learnt} if learnt and not is_open else set())
    if len(marks) == 1:
        return min(marks)
    if not (is_open or context.separator == ";" or ambiguous.str.contains(",").any()):
        return "."
    raise context.error(
        ambiguous,
        "may have decimals or thousands",
        flags="pass --decimal . or --decimal ,",
        python="convert the column to numbers",
    )


def _to_hours(column: Column, context: Context, may_be_text: bool) -> pd.Series:
    name, learnt = column.name, context.learnt
    form = LONG_TIMES if learnt.units.get(name) == SECONDS else learnt.units.get(name, "")
    bounds = learnt.ranges.get(name) if form == learnt.units.get(name) else None
    hours, context.units[name] = parse_durations(column.entries, form, bounds)
    context.reject(column.entries[hours.isna()], "is not a time like 13:30", may_be_text)
    if not context.in_python and not hours.empty:
        example = f"{quote(column.entries.iloc[0])} is {hours.iloc[0]:.4g}"
        context.note(f"Column {quote(name)} is read as times: {example}")
    return hours.rename(name)


def _uncensored(values: pd.Series, column: Column, context: Context) -> pd.Series:
    below, bounds = column.numerals.below, column.numerals.below | column.numerals.above
    if not bounds.any():
        return values
    if context.censored is None:
        raise context.error(
            column.entries[bounds],
            "is a limit, not a value",
            flags="--censored half reads <2 as 1, and --censored limit as 2; both read >2 as 2",
            python="replace such cells with numbers, such as half of a detection limit",
        )
    values = values.mask(below & (values > 0), values / 2) if context.censored == "half" else values
    example = f"{quote(column.entries[bounds].iloc[0])} is {values[bounds].iloc[0]:g}"
    context.note(
        f"Column {quote(column.name)} has a limit in {bounds.sum():,} of its rows: {example}"
    )
    return values


def _in_learnt_unit(values: pd.Series, column: Column, context: Context) -> pd.Series:
    name, numerals, unit = column.name, column.numerals, column.numerals.unit
    learnt, bounds = context.learnt.units.get(name, ""), context.learnt.ranges.get(name)
    with_unit, expected = column.entries[numerals.has_unit], column.expected_unit
    if unit and context.is_new_data and expected and not units.same_unit(unit, expected):
        complaint = f"is in {quote(unit)}, and the model learnt it in {quote(expected)}"
        raise context.error(with_unit, complaint, "convert its values", "convert its values")
    if learnt == units.FRACTIONS and bounds:
        large = ~numerals.has_unit & (values.abs() > max(1, 2 * max(map(abs, bounds))))
        if large.any():
            remedy = "write it with its sign, or as a fraction"
            complaint = "has no % sign, which it had in training"
            raise context.error(column.entries[large], complaint, remedy, remedy)
    if not unit:
        return values
    how = quote(unit)
    if unit == "%":
        if (divisor := units.percent_divisor(name, learnt, bounds)) is None:
            remedy = "write it as the training table did"
            complaint = "may be a percentage or a fraction to the model, which learnt bare numbers"
            raise context.error(with_unit, complaint, remedy, remedy)
        values = values.mask(numerals.has_unit, values / divisor)
        unit = units.PERCENT if divisor == 1 else units.FRACTIONS
        how = "percent (5% is 5)" if divisor == 1 else "fractions (5% is 0.05)"
    context.units[name] = unit
    context.note(f"Column {quote(name)} is read as numbers, in {how}")
    return values
