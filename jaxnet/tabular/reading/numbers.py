"""Numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, $5, 5 kg and 5%."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxnet.tabular.reading.labels import quote

_CURRENCY = "[$€£¥₹]"
_UNIT = rf"^{_CURRENCY} ?| ?(?:{_CURRENCY}|%|°[CF]?)$| [A-Za-zµ][A-Za-z/²³]*$"
_SIGNS_AND_WIDE_DIGITS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2019": "'"}
    | {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789+-.,"}
)


def _grammar(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    return rf"[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
NUMBER = "|".join(GRAMMARS.values())


@dataclass(frozen=True)
class Numerals:
    """A column's cells, split into the would-be number and its unit."""

    digits: pd.Series
    unit: str
    fits: dict[str, pd.Series]  # by decimal mark: the cells that are numbers when read with it

    @classmethod
    def of(cls, cells: pd.Series) -> Self:
        digits, unit = cells, ""
        if cells.str.contains(r"[^\d.,eE+-]|-$").any():
            digits, unit = _undress(cells)
        return cls(digits, unit, {mark: digits.str.fullmatch(GRAMMARS[mark]) for mark in ".,"})

    @property
    def valid(self) -> pd.Series:
        return self.fits["."] | self.fits[","]

    @property
    def evident_decimal(self) -> str | None:
        """The decimal mark that more cells need, if either is needed."""
        if self.fits["."].equals(self.fits[","]):
            return None
        return max(self.fits, key=lambda mark: self.fits[mark].sum())

    @property
    def are_codes(self) -> bool:
        """Whether these are whole numbers that would lose leading zeros or their last digits."""
        digits = self.digits.str
        return bool(digits.isdigit().all() and digits.fullmatch(r"0\d+|9\d{15}|\d{17,}").any())

    def values(self, decimal: str) -> pd.Series:
        """Floats, with NaN for what isn't a finite number under this decimal mark."""
        thousands = "," if decimal == "." else "."
        digits = self.digits.where(self.fits[decimal]).str
        plain = digits.replace(f"[{thousands} ']", "", regex=True).str.replace(decimal, ".")
        values = plain.astype("float64[pyarrow]").astype("float64")
        return values.where(np.isfinite(values)) / (100 if self.unit == "%" else 1)


def _undress(cells: pd.Series) -> tuple[pd.Series, str]:
    """Put signs in front, and take off the unit if the column has only one."""
    if not cells.str.isascii().all():
        cells = cells.str.translate(_SIGNS_AND_WIDE_DIGITS).astype("str")
    cells = cells.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
    cells = cells.str.replace(r"^([\d.,' ]+)-$", r"-\1", regex=True)
    cells = cells.str.replace(rf"^-({_CURRENCY}) ?", r"\1-", regex=True)
    bare = cells.str.replace(_UNIT, "", regex=True)
    has_unit = (bare != cells) & bare.str.fullmatch(NUMBER)
    units = cells[has_unit].str.extract(f"({_UNIT})")[0].str.strip().unique()
    if len(units) != 1:
        return cells, ""
    # Beside 5%, a bare 5 may be 500%; among bare numbers, "3 million" is no 3.
    if not re.fullmatch(_CURRENCY, units[0]) and cells.str.fullmatch(NUMBER).any():
        return cells, ""
    return bare.where(has_unit, cells), units[0]


def settle_decimal(numerals: Numerals, elsewhere: set[str], points_are_decimal: bool) -> str:
    """The column's decimal mark, given the marks that the file's other columns need."""
    if numerals.evident_decimal:
        return numerals.evident_decimal
    digits = numerals.digits
    doubtful = digits[numerals.valid & digits.str.contains("[.,]")]
    if doubtful.empty:
        return "."
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    if points_are_decimal and not doubtful.str.contains(",").any():
        return "."
    raise ValueError(
        f"line {doubtful.index[0]}: {quote(doubtful.iloc[0])} in column {quote(str(digits.name))} "
        "may have decimals or thousands; pass --decimal . or --decimal ,"
    )
