"""The state that the columns of one table share while they are parsed."""

from dataclasses import dataclass, field

import pandas as pd

from jaxnet.tabular.reading.cells.column import Column, as_text
from jaxnet.tabular.reading.cells.units import unit_in_name
from jaxnet.tabular.reading.labels import flag, quote, tidy
from jaxnet.tabular.reading.options import Censored, Conventions, DateOrder, ReadOptions


@dataclass
class Context:
    """An option overrides the training table's conventions, which override what the cells show."""

    options: ReadOptions
    learnt: Conventions
    is_new_data: bool  # whether the columns' kinds are given by a model
    has_conventions: bool  # whether `learnt` comes from a training table
    target: str | None = None
    in_python: bool = False  # whether the source is a DataFrame, not a file
    separator: str | None = None
    encoding: str | None = None
    has_nulls: bool = False  # whether the source has its own way to say that a value is missing
    # Collected while reading.
    notes: list[str] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)  # those that are parsed as text
    decimals: set[str] = field(default_factory=set)
    date_orders: set[DateOrder] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)
    codes: dict[str, list[float]] = field(default_factory=dict)

    @property
    def censored(self) -> Censored | None:
        return self.options.censored or self.learnt.censored

    @property
    def missing(self) -> list[str]:
        """The cells that --missing listed, now or in training."""
        listed = {*(self.learnt.missing or ()), *map(tidy, map(str, self.options.missing or ()))}
        return sorted(listed - {*self.not_missing})

    @property
    def not_missing(self) -> list[str]:
        return [tidy(str(cell)) for cell in self.options.not_missing]

    def column(self, cells: pd.Series) -> Column:
        unit = self.learnt.units.get(str(cells.name)) or unit_in_name(str(cells.name))
        return Column(as_text(cells), self.missing, unit)

    def conventions(self) -> Conventions:
        orders, decimals = self.date_orders, self.decimals
        return Conventions(
            date_order=self.options.date_order or (min(orders) if len(orders) == 1 else None),
            decimal=self.options.decimal or (min(decimals) if len(decimals) == 1 else None),
            encoding=self.encoding,
            censored=self.censored,
            missing=self.missing or None,
            codes=self.codes,
            units=self.units,
        )

    def place(self, index: object) -> str:
        return f"{'row' if self.in_python else 'line'} {index}"

    def note(self, decision: str, flags: str = "", python: str = "") -> None:
        """Record a decision, with the advice in `flags` for a file or `python` for a DataFrame."""
        self.notes.append(f"{self._advised(decision, flags, python)}.")

    def error(self, cells: pd.Series, complaint: str, flags: str, python: str = "") -> ValueError:
        """An error about the first of a column's `cells`, with advice as for `note`."""
        where = f"{self.place(cells.index[0])}: {quote(str(cells.iloc[0]))}"
        fault = f"{where} in column {quote(str(cells.name))} {complaint}"
        return ValueError(self._advised(fault, flags, python))

    def reject(self, cells: pd.Series, complaint: str, may_be_text: bool) -> None:
        """Raise an error if there are any `cells`, which don't fit their column's kind."""
        if cells.empty:
            return
        # The remedies are in order of how much data they lose, the least first.
        flags = (
            f"correct the cell, or pass {flag('missing', cells.iloc[0][:60])} to empty it, "
            f"or --skip-lines {cells.index[0]} to drop its row"
        )
        python = "correct it, or replace it with NaN"
        if may_be_text:
            flags = f"pass {flag('text-columns', cells.name)} if it holds labels, or else {flags}"
            python = f"give the column the dtype 'category' if it holds labels, or else {python}"
        others = f" ({len(cells)} such cells)" if len(cells) > 1 else ""
        raise self.error(cells, complaint + others, flags, python)

    def _advised(self, text: str, flags: str, python: str) -> str:
        advice = python if self.in_python else flags
        return f"{text}; {advice}" if advice else text
