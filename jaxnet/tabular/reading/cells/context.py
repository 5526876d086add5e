"""The state that the columns of one table share while they are parsed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from jaxnet.tabular.reading.cells.column import Column, as_text
from jaxnet.tabular.reading.cells.numbers import unit_in_name
from jaxnet.tabular.reading.labels import flag, label_key, quote, tidy
from jaxnet.tabular.reading.options import Conventions, DateOrder, Kind, ReadOptions


@dataclass
class Context:
    """An option overrides the training table's conventions, which override what the cells show."""

    options: ReadOptions
    target: str | None
    kinds: Mapping[str, Kind]  # those that a model or the flags prescribe
    training: Conventions | None
    usual_decimal: str | None = None
    in_python: bool = False  # whether the source is a DataFrame, not a file
    has_nulls: bool = False  # whether the source has its own way to say that a value is missing
    # Collected while reading.
    separator: str | None = None
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)
    columns: dict[str, Column] = field(default_factory=dict)  # those that are parsed as text
    decimals: set[str] = field(default_factory=set)
    date_orders: set[DateOrder] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)
    codes: dict[str, list[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.is_new_data = bool(self.kinds)
        self.inputs = [name for name in self.kinds if name != self.target]
        # A header is recognized by these. Names such as 1 and 2 could as well be data.
        self.name_keys = {label_key(name) for name in self.inputs if not name.isdigit()}
        self.learnt = self.training or Conventions(decimal=self.usual_decimal)
        self.censored = self.options.censored or self.learnt.censored
        self.not_missing = {tidy(str(cell)) for cell in self.options.not_missing}
        listed = (*(self.learnt.missing or ()), *(self.options.missing or ()))
        self.missing = {tidy(str(cell)) for cell in listed} - self.not_missing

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
            missing=sorted(self.missing) or None,
            codes=self.codes,
            units=self.units,
        )

    def place(self, index: object) -> str:
        return f"{'row' if self.in_python else 'line'} {index}"

    def note(self, decision: str, flags: str = "", python: str = "") -> None:
        """Record a decision, with the advice in `flags` for a file or `python` for a DataFrame."""
        self.notes.append(f"{self._advised(decision, flags, python)}.")

    def refuse(self, cells: pd.Series, complaint: str, flags: str, python: str = "") -> None:
        """Raise an error about the first of a column's `cells`, if there are any."""
        if not cells.empty:
            where = f"{self.place(cells.index[0])}: {quote(str(cells.iloc[0]))}"
            fault = f"{where} in column {quote(str(cells.name))} {complaint}"
            raise ValueError(self._advised(fault, flags, python))

    def refuse_misfits(self, cells: pd.Series, complaint: str) -> None:
        """Refuse `cells` that don't fit their kind. The remedy that loses least comes first."""
        if cells.empty:
            return
        flags = (
            f"correct the cell, or pass {flag('missing', cells.iloc[0][:60])} to empty it, "
            f"or --skip-lines {cells.index[0]} to drop its row"
        )
        python = "correct it, or replace it with NaN"
        if cells.name not in self.kinds:
            flags = f"pass {flag('text-columns', cells.name)} if it holds labels, or else {flags}"
            python = f"give the column the dtype 'category' if it holds labels, or else {python}"
        others = f" ({len(cells)} such cells)" if len(cells) > 1 else ""
        self.refuse(cells, complaint + others, flags, python)

    def _advised(self, text: str, flags: str, python: str) -> str:
        advice = python if self.in_python else flags
        return f"{text}; {advice}" if advice else text
