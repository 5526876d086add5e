"""How a file is written: the options that a user gives, and the conventions that a model keeps."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import pandas as pd

Kind = Literal["number", "date", "text"]
DateOrder = Literal["dmy", "mdy"]
Censored = Literal["half", "limit"]

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_CHOICES = {
    "decimal": (".", ","),
    "date-order": ("dmy", "mdy"),
    "censored": ("half", "limit"),
    "spellings": ("apart", "merge"),
}
_MOST_LABELS = 2_000


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name. None means: see what the file shows."""

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    header_line: int | None = None
    skip_lines: tuple[int, ...] = ()
    date_order: DateOrder | None = None
    sheet: str | None = None
    text_columns: tuple[str, ...] = ()
    number_columns: tuple[str, ...] = ()
    keep_lines: tuple[int, ...] = ()
    encoding: str | None = None
    missing: tuple[str, ...] | None = None
    censored: Censored | None = None
    spellings: Literal["apart", "merge"] | None = None
    first_year: int | None = None
    not_missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--separator is one character, tab or space, not {self.separator!r}")
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name.replace("-", "_"))) not in (None, *choices):
                raise ValueError(f"--{name} is {' or '.join(choices)} and not {given!r}")
        if self.first_year is not None and not 1000 <= self.first_year <= 9900:
            raise ValueError(f"--first-year is a year of four digits, not {self.first_year}")
        for name in ("missing", "not_missing"):
            if isinstance(given := getattr(self, name), str):
                raise ValueError(f"{name} is a tuple of spellings, such as ({given!r},)")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"--encoding is a name like cp1251, not {self.encoding!r}") from None
        if self.header is False and self.header_line is not None:
            raise ValueError("--no-header and --header-line contradict each other")

    @classmethod
    def from_flags(cls, flags: dict[str, Any]) -> "ReadOptions":
        given: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in flags.items()}
        return cls(**given)

    def leaves_out(self, line: int) -> bool:
        return line < (self.header_line or 1) or line in self.skip_lines

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        return _NAMED_SEPARATORS.get(self.separator or "", self.separator)


@dataclass(frozen=True)
class Conventions:
    """How the training table was written, for reading new rows alike. Dicts are keyed by column."""

    date_order: DateOrder | None = None
    decimal: str | None = None
    encoding: str | None = None
    censored: Censored | None = None
    missing: list[str] | None = None  # as --missing listed them
    codes: dict[str, list[float]] = field(default_factory=dict)  # numbers that meant missing
    units: dict[str, str] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)  # of numbers, or of dates' years

    def fitted_to(self, frame: pd.DataFrame) -> Self:
        """A copy restricted to the columns of `frame`, with their labels and ranges added."""
        labels, ranges = {}, {}
        for name, kind in kinds_of(frame).items():
            column = frame[name].dropna()
            if kind == "text":
                # A label that never repeats may name a person, and can't be learnt from anyway.
                counts = column.value_counts().head(_MOST_LABELS)
                labels[name] = sorted(map(str, counts.index[counts > 1]))
            elif not column.empty:
                values = column.dt.year if kind == "date" else column
                ranges[name] = [float(values.min()), float(values.max())]
        units = {name: unit for name, unit in self.units.items() if name in frame}
        codes = {name: found for name, found in self.codes.items() if name in frame}
        return replace(self, codes=codes, units=units, labels=labels, ranges=ranges)


def kinds_of(frame: pd.DataFrame) -> dict[str, Kind]:
    by_code: dict[str, Kind] = {"M": "date", **dict.fromkeys("biuf", "number")}
    return {str(name): by_code.get(dtype.kind, "text") for name, dtype in frame.dtypes.items()}
