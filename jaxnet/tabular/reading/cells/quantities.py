"""A column as numbers: its decimal mark, its unit, and censored values such as <5."""

import pandas as pd

from jaxnet.tabular.reading.cells import numbers
from jaxnet.tabular.reading.cells.column import Column
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.dates import LONG_TIMES, SHORT_TIMES, parse_durations
from jaxnet.tabular.reading.labels import flag, quote

# The unit of a column of timedeltas.
SECONDS = "seconds"
_MOST_CODES, _COMMON = 100, 3


def to_numbers(column: Column, context: Context) -> pd.Series:
    learnt, cells, numerals = context.learnt.units.get(column.name), column.entries, column.numerals
    may_be_times = learnt == SECONDS or not context.is_new_data
    if learnt in (SHORT_TIMES, LONG_TIMES) or (may_be_times and column.holds_durations):
        return _to_hours(column, context) * (3600 if learnt == SECONDS else 1)
    decimal = context.options.decimal or _decimal(numerals, context)
    values, misfits = numerals.values(decimal), numerals.valid & ~numerals.fits[decimal]
    mark = f"the decimal mark {decimal!r}" if context.in_python else flag("decimal", decimal)
    context.refuse_misfits(cells[misfits], f"doesn't go with {mark}")
    context.refuse_misfits(cells[values.isna()], "is not a number")
    context.refuse(
        cells[numerals.ambiguous_thousands(decimal) & (not context.options.decimal)],
        f"may have thousands, or decimals like the others, which use {decimal!r}",
        flags=f"correct the cell, or pass --decimal {decimal} if it has thousands",
        python="correct it, or convert the column to numbers",
    )
    if column.name not in context.kinds and column.has_levels(_MOST_CODES):
        _note_spellings(cells, values, context)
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


def _decimal(numerals: numbers.Numerals, context: Context) -> str:
    """The column's decimal mark: by its own cells, the other columns or the training table."""
    if numerals.evident_decimal:
        return numerals.evident_decimal
    ambiguous = numerals.digits[numerals.valid & numerals.digits.str.contains("[.,]")]
    learnt = context.learnt.decimal if context.separator else None
    # After training on decimal commas, a comma-separated file is as likely to have either mark.
    is_open = learnt == context.separator == ","
    marks = context.decimals or ({learnt} if learnt and not is_open else set())
    if len(marks) == 1 and not ambiguous.empty:
        return min(marks)
    if is_open or context.separator == ";" or ambiguous.str.contains(",").any():
        advice = "pass --decimal . or --decimal ,", "convert the column to numbers"
        context.refuse(ambiguous, "may have decimals or thousands", *advice)
    return "."


def _to_hours(column: Column, context: Context) -> pd.Series:
    name, learnt = column.name, context.learnt
    form = LONG_TIMES if learnt.units.get(name) == SECONDS else learnt.units.get(name, "")
    bounds = learnt.ranges.get(name) if form == learnt.units.get(name) else None
    hours, context.units[name] = parse_durations(column.entries, form, bounds)
    context.refuse_misfits(column.entries[hours.isna()], "is not a time like 13:30")
    if not context.in_python and not hours.empty:
        example = f"{quote(column.entries.iloc[0])} is {hours.iloc[0]:.4g}"
        context.note(f"Column {quote(name)} is read as times: {example}")
    return hours.rename(name)


def _uncensored(values: pd.Series, column: Column, context: Context) -> pd.Series:
    below = column.numerals.below
    limits = column.entries[below | column.numerals.above]
    if context.censored is None:
        flags = "--censored half reads <2 as 1, and --censored limit as 2; both read >2 as 2"
        python = "replace such cells with numbers, such as half of a detection limit"
        context.refuse(limits, "is a limit, not a value", flags, python)
    values = values.mask(below & (values > 0), values / 2) if context.censored == "half" else values
    if count := len(limits):
        example = f"{quote(limits.iloc[0])} is {values[limits.index[0]]:g}"
        context.note(f"Column {quote(column.name)} has a limit in {count:,} of its rows: {example}")
    return values


def _in_learnt_unit(values: pd.Series, column: Column, context: Context) -> pd.Series:
    def refuse(rows: pd.Series, complaint: str, remedy: str) -> None:
        context.refuse(column.entries[rows], complaint, remedy, remedy)

    name, has_unit, unit = column.name, column.numerals.has_unit, column.numerals.unit
    learnt, bounds = context.learnt.units.get(name, ""), context.learnt.ranges.get(name)
    expected = column.expected_unit
    if context.is_new_data and expected and not numbers.same_unit(unit, expected):
        complaint = f"is in {quote(unit)}, and the model learnt it in {quote(expected)}"
        refuse(has_unit, complaint, "convert its values")
    if learnt == numbers.FRACTIONS and bounds:
        large = ~has_unit & (values.abs() > max(1, 2 * max(map(abs, bounds))))
        remedy = "write it with its sign, or as a fraction"
        refuse(large, "has no % sign, which it had in training", remedy)
    how = quote(unit)
    if unit == "%":
        if not (divisor := numbers.percent_divisor(name, learnt, bounds)):
            complaint = "may be a percentage or a fraction to the model, which learnt bare numbers"
            refuse(has_unit, complaint, "write it as the training table did")
        values = values.mask(has_unit, values / divisor)
        unit = numbers.PERCENT if divisor == 1 else numbers.FRACTIONS
        how = "percent (5% is 5)" if divisor == 1 else "fractions (5% is 0.05)"
    if unit:
        context.units[name] = unit
        context.note(f"Column {quote(name)} is read as numbers, in {how}")
    return values
