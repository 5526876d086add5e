"""What a user can say about a file that doesn't speak for itself."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "date", "text"]
DateOrder = Literal["dmy", "mdy"]
Censored = Literal["half", "limit"]

NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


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

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"--separator is one character, tab or space, not {self.separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"--decimal is . or , and not {self.decimal!r}")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"--date-order is dmy or mdy, not {self.date_order!r}")
        if self.header is False and self.header_line is not None:
            raise ValueError("--no-header and --header-line contradict each other")

    @property
    def delimiter(self) -> str | None:
        """The character that `separator` stands for."""
        return NAMED_SEPARATORS.get(self.separator or "", self.separator)
