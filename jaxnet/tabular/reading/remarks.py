"""Notes and errors, with advice that suits a file or a DataFrame."""

from dataclasses import dataclass, field

import pandas as pd

from jaxnet.tabular.reading.labels import quote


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
