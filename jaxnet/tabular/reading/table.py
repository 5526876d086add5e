"""From a path to a typed table."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from jaxnet.tabular.reading import binary
from jaxnet.tabular.reading.columns import ColumnTyper
from jaxnet.tabular.reading.conventions import Conventions
from jaxnet.tabular.reading.delimited import read_delimited
from jaxnet.tabular.reading.labels import find_column, label_key, quote
from jaxnet.tabular.reading.layout import lay_out, name_keys
from jaxnet.tabular.reading.limits import LIMITS, check_limit
from jaxnet.tabular.reading.options import DateOrder, Kind, ReadOptions

_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Table:
    """A file's data, with each row's line in the file and notes on how it was read."""

    frame: pd.DataFrame
    lines: tuple[int, ...]
    notes: tuple[str, ...]
    conventions: Conventions

    @property
    def date_order(self) -> DateOrder | None:
        return self.conventions.date_order

    @property
    def decimal(self) -> str | None:
        return self.conventions.decimal

    @property
    def units(self) -> dict[str, str]:
        return self.conventions.units

    @property
    def kinds(self) -> dict[str, Kind]:
        by_code: dict[str, Kind] = {"f": "number", "M": "date"}
        return {str(name): by_code.get(t.kind, "text") for name, t in self.frame.dtypes.items()}


def read_table(
    path: str | Path,
    options: ReadOptions = _NO_OPTIONS,
    *,
    kinds: Mapping[str, Kind] | None = None,
    usual_decimal: str | None = None,
    target: str | None = None,
) -> Table:
    """Read delimited text, a workbook or Parquet, or raise a ValueError that says what to change.

    With `kinds`, the columns it names get those kinds and spellings, and all others stay text.
    A file with no header and as many columns as `kinds` takes their names, in order.
    `usual_decimal` settles numbers like 1.234 in a text file that shows no mark of its own.
    """
    path = Path(path)
    try:
        return _read(path, options, kinds or {}, usual_decimal)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from error


def _read(
    path: Path, options: ReadOptions, kinds: Mapping[str, Kind], usual_decimal: str | None
) -> Table:
    check_limit("bytes", path.stat().st_size)
    with path.open("rb") as file:
        data = file.read(LIMITS["bytes"] + 1)  # a pipe has no size beforehand
    check_limit("bytes", len(data))

    notes: list[str] = []
    separator = None
    if data.startswith(binary.PARQUET_SIGNATURE) and b"\0" in data:
        cells = binary.read_parquet(data, options, notes)
    elif data.startswith(binary.WORKBOOK_SIGNATURES):
        cells = lay_out(binary.read_workbook(data, options, notes), options, list(kinds), notes)
    else:
        rows, separator = read_delimited(data, options, name_keys(kinds), notes)
        cells = lay_out(rows, options, list(kinds), notes)
    if cells.empty:
        raise ValueError("no rows below the header; pass --no-header if that line is data")

    cells = cells.rename(columns=_respellings(list(cells.columns), kinds))
    typer = ColumnTyper(options, separator, usual_decimal, notes)
    frame = typer.convert(cells, _given_kinds(list(cells.columns), options, kinds))
    frame, lines = frame.reset_index(drop=True), tuple(cells.index)
    found = Conventions(typer.date_order, typer.decimal, units=typer.units)
    return Table(frame, lines, tuple(notes), found)


def read_frame(frame: pd.DataFrame, *, kinds: Mapping[str, Kind] | None = None) -> Table:
    """Type a DataFrame's columns of text as those of a file. Its other dtypes hold."""
    frame, notes = frame.reset_index(drop=True).infer_objects(), list[str]()
    loose = frame.select_dtypes(["object", "str"]).astype("str").fillna("")
    typer = ColumnTyper(_NO_OPTIONS, None, None, notes)
    frame[list(loose)] = typer.convert(loose, kinds or {})
    found = Conventions(typer.date_order, typer.decimal, units=typer.units)
    return Table(frame, tuple(frame.index), tuple(notes), found)


def _respellings(names: list[str], kinds: Mapping[str, Kind]) -> dict[str, str]:
    """The expected spelling of each column that the file spells another way."""
    spare = [name for name in names if name not in kinds]
    keys = set(map(label_key, spare))
    absent = (name for name in kinds if name not in names and label_key(name) in keys)
    return {find_column(spare, name): name for name in absent}


def _given_kinds(
    names: list[str], options: ReadOptions, kinds: Mapping[str, Kind]
) -> dict[str, Kind]:
    if kinds:
        return {name: kinds.get(name, "text") for name in names}
    text = {find_column(names, name) for name in options.text_columns}
    numbers = {find_column(names, name) for name in options.number_columns}
    if both := sorted(text & numbers):
        raise ValueError(f"{quote(both)} can't be in both --text-columns and --number-columns")
    return {name: "text" if name in text else "number" for name in text | numbers}
