"""Comparing names and labels however they were typed, and quoting them in messages."""

import re
import reprlib
import shlex
import unicodedata
from collections.abc import Iterable

import numpy as np

_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))
_SHORT = reprlib.Repr()
_SHORT.maxstring = 60
_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
# The quoted names, flags and numbers in a note, which are ignored when notes are compared.
_DETAILS = re.compile(
    rf"(?:(?:{_QUOTED}|--[\w-]+ \S+|-?\d[\w.,:+-]*(?: rows?| more)?)(?:,| and)? ?)+"
)
_FEWEST_ALIKE = 3


def tidy(text: str) -> str:
    """The text with single spaces between words, none around them, and accents composed."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def label_key(label: str) -> str:
    """A key for comparing labels, with spaces, letter case and character width normalized."""
    return tidy(unicodedata.normalize("NFKC", label).casefold())


def label_text(label: object) -> str:
    """A label as text. A whole float gives 3, not 3.0, as a missing value makes integers floats."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return str(label)


def quote(texts: str | Iterable[str], most: int = 5) -> str:
    """A cell or a few, short enough for a one-line message."""
    shown = [texts] if isinstance(texts, str) else list(texts)
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(map(_SHORT.repr, shown[:most])) + rest


def line_list(lines: list[int], most: int = 5) -> str:
    return ", ".join(map(str, lines[:most])) + ("..." if len(lines) > most else "")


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


def condensed(notes: Iterable[str]) -> list[str]:
    """Merge notes that differ only in their column: keep the first, and list the other columns."""
    alike: dict[str, list[tuple[str, str]]] = {}
    for note in notes:
        column = re.search(rf"[Cc]olumn ({_QUOTED})", note)
        kind = _DETAILS.sub("#", note) if column else note
        alike.setdefault(kind, []).append((note, column[1][1:-1] if column else ""))
    lines = []
    for (first, _), *others in alike.values():
        if len(others) + 1 < _FEWEST_ALIKE:
            lines += [first, *(note for note, _ in others)]
        else:
            lines.append(f"{first.rstrip('.')}. Likewise for {quote((n for _, n in others), 10)}.")
    return lines
