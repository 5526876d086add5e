"""Numbers and units as people write them: 1,234.5 and 1.234,5, (12) and 12-, $5, 5 kg, 5%, <5."""

import re

import numpy as np
import pandas as pd

CURRENCY = "[$€£¥₹]"
UNIT = rf"^{CURRENCY} ?| ?(?:{CURRENCY}|%|[°º] ?[CF]?)$| [A-Za-zµμΩ][A-Za-zµμΩ/²³]*$"
# The units that a model stores for percentages: it learnt 5% as 0.05, or as 5.
FRACTIONS, PERCENT = "%", "percent"

_KNOWN = (
    r"(?:[kMGcdmuµμnp]?(?:[gmsLlMNJWVA]|mol|Pa|Hz|Wh|bar|cal)[²³]?|hPa|mmHg|[CFKcfh]|min|sec|hrs?"
    r"|days?|yrs?|lbs?|oz|ft|mi|ha|gal|psi|atm|deg|rad|pp[mbt]|rpm|mp[hg]|kph|pct|percent"
    r"|(?i:usd|eur|gbp))"
)
_SHORT = r"[^\W\d]{1,3}[²³]?"
_IN_NAME = re.compile(
    rf"%|°[CF]\b|(?:[(\[](?:in )?|[_/]|, ?| in )({_KNOWN}(?:(?:/|_per_|_){_KNOWN})?)[)\]]?$"
    # Brackets may hold any short unit, but three small letters are more often a word, like dry.
    rf"|[(\[](?:in )?(?![a-z]{{3}}\))({_SHORT}(?:/{_SHORT})?|{CURRENCY})[)\]]$"
)
_SIGNS = {"EUR": "€", "GBP": "£", "INR": "₹", "JPY": "¥", "CNY": "¥", PERCENT: "%", "pct": "%"}
_SIGNS |= {code.lower(): sign for code, sign in _SIGNS.items()} | {"usd": "$"}
_ASCII = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u066b": ".", "℃": "°C", "℉": "°F"}
    | {chr(ord(narrow) + 0xFEE0): narrow for narrow in "+-.,%<>"}
)
_FAR_BEYOND = 10
_BOUND = r"^[<>≤≥]=? ?"


def unit_in_name(name: str) -> str:
    """The unit in a name such as `mass (g)`, `mass_g`, `speed [km/h]` or `humidity %`, if any."""
    found = _IN_NAME.search(name)
    return re.sub("_per_|_", "/", found[1] or found[2] or found[0]) if found else ""


def same_unit(first: str, second: str) -> bool:
    return bool(first and second) and _key(first) == _key(second)


def _key(unit: str) -> str:
    unit = _SIGNS.get(unit, unit).replace("µ", "u").replace("μ", "u")
    if re.fullmatch("[A-Z]{2}D", unit):  # the code of a dollar
        return "$"
    unit = re.sub("[°º] ?(?=[CF])", "", unit)
    # Two lbs are two lb, but ms is not m.
    unit = unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit
    # Case tells milli from mega, pico from peta, bits from bytes and seconds from siemens.
    return "".join(letter if letter in "MPBS" else letter.lower() for letter in unit)


def percent_divisor(name: str, learnt: str, learnt_range: list[float] | None) -> int:
    """100 if the model learnt 80% as 0.8, 1 if it learnt it as 80, and 0 if that is unclear."""
    if learnt in (FRACTIONS, PERCENT):
        return 100 if learnt == FRACTIONS else 1
    in_name = same_unit(unit_in_name(name), "%")
    if learnt_range is None:
        return 1 if in_name else 100
    largest = max(map(abs, learnt_range))
    if largest <= 1:
        return 0 if in_name else 100
    return 1 if in_name or largest > 10 else 0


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
        powers = {cell.upper() for cell in self.digits[digits.fullmatch(r"[0-9]+[eE][0-9]+")]}
        if len({*map(float, powers)}) < len(powers):
            return True
        return bool(digits.isdigit().all() and digits.fullmatch(r"0\d+|9\d{15}|\d{17,}").any())

    def ambiguous_thousands(self, decimal: str) -> pd.Series:
        """True for a cell like 1,915 among decimals like 1.234, whose comma may be a typo."""
        grouped = self.digits.str.contains("," if decimal == "." else ".", regex=False)
        if not grouped.any():
            return grouped
        values, either = self.values(decimal).abs(), self.fits["."] & self.fits[","]
        has_decimals = self.digits.str.contains(decimal, regex=False)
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
    return re.sub(r"\d", lambda digit: str(int(digit[0])), cell.translate(_ASCII))
