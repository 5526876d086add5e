"""CSV that is safe to open in a spreadsheet."""

import re
from typing import Any

import pandas as pd

from jaxnet.storage.atomic import PathLike, replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def to_csv(table: pd.DataFrame) -> str:
    """The table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = table.copy()
    for name in texts:
        safe[name] = texts[name].astype(object).map(_as_text)
    # pandas quotes a cell only for the terminator's characters, so write \r\n and then undo that.
    parts = safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\r\n").split('"')
    parts[::2] = [unquoted.replace("\r\n", "\n") for unquoted in parts[::2]]
    return '"'.join(parts)


def write_csv(path: PathLike, table: pd.DataFrame) -> None:
    with replacing(path) as scratch:
        scratch.write_text(to_csv(table), encoding="utf-8", newline="")


def _as_text(cell: Any) -> Any:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
