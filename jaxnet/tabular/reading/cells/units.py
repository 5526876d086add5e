"""Units, in cells and in the names of columns."""

import re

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
