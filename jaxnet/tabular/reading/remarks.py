"""Notes and errors, with advice that suits a file or a DataFrame."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import pandas as pd

from jaxnet.tabular.reading.labels import quote

_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""
# The names, cells and numbers in a note, which set it apart from others of its kind.
_DETAILS = re.compile(
    rf"(?:(?:{_QUOTED}|--[\w-]+ \S+|-?\d[\w.,:+-]*(?: rows?| more)?)(?:,| and)? ?)+"
)
_FEWEST_ALIKE = 3


@dataclass(frozen=True)
class Remarks:
    """Advice comes in two forms: `flags` for a file, and `python` for a DataFrame."""

    in_python: bool = False
    notes: list[str] = field(default_factory=list)

    def place(self, index: object) -> str:
        return f"{'row' if self.in_python else 'line'} {index}"

    def note(self, decision: str, flags: str = "", python: str = "") -> None:
        self.notes.append(f"{self._advised(decision, flags, python)}.")

    def error(self, cells: pd.Series, complaint: str, flags: str, python: str = "") -> ValueError:
        """About the first of these cells, which are of one column."""
        where = f"{self.place(cells.index[0])}: {quote(str(cells.iloc[0]))}"
        fault = f"{where} in column {quote(str(cells.name))} {complaint}"
        return ValueError(self._advised(fault, flags, python))

    def _advised(self, text: str, flags: str, python: str) -> str:
        advice = python if self.in_python else flags
        return f"{text}; {advice}" if advice else text


def condensed(notes: Iterable[str]) -> list[str]:
    """Notes that say the same of several columns become the first, with the others' names."""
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
