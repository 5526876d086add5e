"""Names and labels, however they were typed."""

import reprlib
import shlex
import unicodedata
from collections.abc import Iterable

import numpy as np

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_SHORT = reprlib.Repr()
_SHORT.maxstring = 60


def tidy(text: str) -> str:
    """The text with single spaces between words, none around them, and accents composed."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def label_key(label: str) -> str:
    """What all spellings of a label share: spaces, letter case and letter width are folded."""
    return tidy(unicodedata.normalize("NFKC", label).casefold())


def label_text(label: object) -> str:
    """A label as people write it: 3, though a gap in its column made it 3.0."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def quote(texts: str | Iterable[str], most: int = 5) -> str:
    """A cell or a few, short enough for a one-line message."""
    shown = [texts] if isinstance(texts, str) else list(texts)
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(map(_SHORT.repr, shown[:most])) + rest


def flag(name: str, value: object) -> str:
    """A flag as it is typed in a shell."""
    return f"--{name} {shlex.quote(str(value))}"


def matching(names: Iterable[str], spelling: str) -> list[str]:
    """The names that a spelling may stand for. An exact match rules out the others."""
    key = label_key(spelling)
    alike = [name for name in names if label_key(name) == key]
    return [name for name in alike if name == tidy(spelling)] or alike


def find_column(columns: Iterable[str], spelling: str) -> str:
    """The column that a user means, whatever the letter case and stray spaces."""
    names = list(columns)
    found = matching(names, spelling)
    if not found:
        raise ValueError(f"no column {quote(spelling)}; the columns are {quote(names, most=100)}")
    if len(found) > 1:
        raise ValueError(f"{quote(spelling)} could be any of {quote(found)}; match the letter case")
    return found[0]
