"""Numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, $5, 5 kg, 5% and <5."""

import re

import numpy as np
import pandas as pd

from jaxnet.tabular.reading.cells.units import CURRENCY, UNIT, same_unit

_SIGNS = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u066b": ".", "℃": "°C", "℉": "°F"}
    | {chr(ord(narrow) + 0xFEE0): narrow for narrow in "+-.,%<>"}
)
_FAR_BEYOND = 10
_BOUND = r"^[<>≤≥]=? ?"


def _grammar(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} ']\d{{3}})+"
    return rf"[+-]?(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?"


GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
NUMBER = "|".join(GRAMMARS.values())


class Numerals:
    """A column's cells, each split into its digits, its unit, and any < or > before it."""

    def __init__(self, cells: pd.Series, expected_unit: str = "") -> None:
        self.digits, self.unit = cells, ""
        self.has_unit = self.below = self.above = pd.Series(False, cells.index)
        if cells.str.contains(r"[^0-9.,eE+-]|-$").any():
            self._strip_affixes(expected_unit)
        # By decimal mark: the cells that are numbers when read with it.
        self.fits = {mark: self.digits.str.fullmatch(GRAMMARS[mark]) for mark in ".,"}
        self.valid = self.fits["."] | self.fits[","]
        self._values: dict[str, pd.Series] = {}

    @property
    def evident_decimal(self) -> str | None:
        """The decimal mark under which more cells parse, or None if both parse the same cells."""
        if self.fits["."].equals(self.fits[","]):
            return None
        return max(self.fits, key=lambda mark: self.fits[mark].sum())

    @property
    def are_codes(self) -> bool:
        """Whether the cells as numbers would lose zeros or digits, or merge 1E2 with 10E1."""
        digits = self.digits.str
        powers = self.digits[digits.fullmatch(r"[0-9]+[eE][0-9]+")].str.upper().drop_duplicates()
        if powers.map(float).duplicated().any():
            return True
        return bool(digits.isdigit().all() and digits.fullmatch(r"0\d+|9\d{15}|\d{17,}").any())

    def ambiguous_thousands(self, decimal: str) -> pd.Series:
        """True for a cell like 1,915 among decimals like 1.234, whose comma may be a typo."""
        values, digits = self.values(decimal).abs(), self.digits.str
        grouped = digits.contains("," if decimal == "." else ".", regex=False)
        either = self.fits["."] & self.fits[","]
        has_decimals = digits.contains(decimal, regex=False)
        # A cell like 1,234.5 shows that the column does group its thousands.
        if (grouped & ~either).any() or not has_decimals.any():
            return grouped & False
        largest = values[~grouped].max()
        all_alike = either[has_decimals].all()
        return grouped & bool(all_alike or values[grouped].min() > _FAR_BEYOND * largest)

    def values(self, decimal: str) -> pd.Series:
        """Floats, with NaN for what isn't a finite number under this decimal mark."""
        if decimal not in self._values:
            thousands = "," if decimal == "." else "."
            digits = self.digits.where(self.fits[decimal]).str
            plain = digits.replace(f"[{thousands} ']", "", regex=True).str.replace(decimal, ".")
            values = plain.astype("float64[pyarrow]").astype("float64")
            self._values[decimal] = values.where(np.isfinite(values))
        return self._values[decimal]

    def steps(self, decimal: str) -> pd.Series:
        """The place value of each number's last digit, such as 0.01 for 1.25."""
        mark = self.digits.str.find(decimal)
        return 10.0 ** (mark + 1 - self.digits.str.len()).where(mark >= 0, 0)

    def _strip_affixes(self, expected_unit: str) -> None:
        """Put signs in front, and take off bounds, and the unit if the column has only one."""
        cells = self.digits
        if (foreign := ~cells.str.isascii()).any():
            cells = cells.mask(foreign, cells.map({c: _plain(c) for c in cells[foreign].unique()}))
        self.below, self.above = cells.str.match("[<≤]"), cells.str.match("[>≥]")
        cells = cells.str.replace(_BOUND, "", regex=True)
        cells = cells.str.replace(r"^\((.+)\)$", r"-\1", regex=True)
        cells = cells.str.replace(r"^([\d.,' ]+)-$", r"-\1", regex=True)
        self.digits = cells = cells.str.replace(rf"^-({CURRENCY}) ?", r"\1-", regex=True)
        bare = cells.str.replace(UNIT, "", regex=True)
        has_unit = (bare != cells) & bare.str.fullmatch(NUMBER)
        units = cells[has_unit].drop_duplicates().str.extract(f"({UNIT})")[0].str.strip().unique()
        if not len(units) or not all(same_unit(unit, units[0]) for unit in units):
            return
        # Beside 5%, a bare 5 may be 500%; among bare numbers, "3 million" is no 3.
        is_implied = re.fullmatch(CURRENCY, units[0]) or same_unit(units[0], expected_unit)
        if is_implied or not cells.str.fullmatch(NUMBER).any():
            self.digits, self.unit, self.has_unit = bare.where(has_unit, cells), units[0], has_unit


def _plain(cell: str) -> str:
    """With ASCII for the digits of any script, and for the signs that go with them."""
    return re.sub(r"\d", lambda digit: str(int(digit[0])), cell.translate(_SIGNS))
