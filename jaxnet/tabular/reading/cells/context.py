"""What the columns of one table share while they are typed."""

from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd

from jaxnet.tabular.reading.cells.column import Column, as_text
from jaxnet.tabular.reading.cells.units import unit_in_name
from jaxnet.tabular.reading.conventions import Conventions
from jaxnet.tabular.reading.labels import flag, tidy
from jaxnet.tabular.reading.options import Censored, DateOrder, ReadOptions
from jaxnet.tabular.reading.remarks import Remarks

Convention = TypeVar("Convention")


@dataclass
class Context:
    """A flag comes first, then what a model learnt from its table, then what these cells show."""

    options: ReadOptions
    learnt: Conventions
    remarks: Remarks
    is_later: bool  # whether these are new rows for columns whose kinds are known
    remembers: bool  # whether `learnt` tells of an earlier table
    target: str | None = None
    separator: str | None = None
    encoding: str | None = None
    has_nulls: bool = False  # whether the source has its own way to say that a value is missing
    # What the cells have shown so far.
    decimals: set[str] = field(default_factory=set)
    date_orders: set[DateOrder] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)
    codes: dict[str, list[float]] = field(default_factory=dict)

    @property
    def in_python(self) -> bool:
        return self.remarks.in_python

    @property
    def censored(self) -> Censored | None:
        return self.options.censored or self.learnt.censored

    @property
    def missing(self) -> list[str]:
        """What was said to mean missing, now or in training, besides what the reader finds."""
        listed = {*(self.learnt.missing or ()), *map(tidy, map(str, self.options.missing or ()))}
        return sorted(listed - {*self.not_missing})

    @property
    def not_missing(self) -> list[str]:
        return [tidy(str(cell)) for cell in self.options.not_missing]

    def column(self, cells: pd.Series) -> Column:
        unit = self.learnt.units.get(str(cells.name)) or unit_in_name(str(cells.name))
        return Column(as_text(cells), self.missing, unit)

    def conventions(self) -> Conventions:
        return Conventions(
            date_order=self.options.date_order or _only(self.date_orders),
            decimal=self.options.decimal or _only(self.decimals),
            encoding=self.encoding,
            censored=self.censored,
            missing=self.missing or None,
            codes=self.codes,
            units=self.units,
        )

    def refuse_odd(self, cells: pd.Series, complaint: str, may_be_text: bool) -> None:
        """Stop if there are any of these cells, which don't fit their column."""
        if cells.empty:
            return
        # The ways out go from the one that loses least to the one that loses most.
        flags = (
            f"correct the cell, or pass {flag('missing', cells.iloc[0][:60])} to empty it, "
            f"or --skip-lines {cells.index[0]} to drop its row"
        )
        python = "correct it, or replace it with NaN"
        if may_be_text:
            flags = f"pass {flag('text-columns', cells.name)} if it holds labels, or else {flags}"
            python = f"give the column the dtype 'category' if it holds labels, or else {python}"
        others = f" ({len(cells)} such cells)" if len(cells) > 1 else ""
        raise self.remarks.error(cells, complaint + others, flags, python)


def _only(found: set[Convention]) -> Convention | None:
    """What the columns show, unless they disagree."""
    return next(iter(found)) if len(found) == 1 else None
