"""From a path or a DataFrame to a typed table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from jaxnet.tabular.reading.cells.column import as_text
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.conversion import convert
from jaxnet.tabular.reading.files.delimited import read_delimited
from jaxnet.tabular.reading.files.layout import lay_out
from jaxnet.tabular.reading.files.limits import LIMITS, check_limit
from jaxnet.tabular.reading.files.parquet import PARQUET_SIGNATURE, read_parquet
from jaxnet.tabular.reading.files.summaries import without_summaries
from jaxnet.tabular.reading.files.workbook import WORKBOOK_SIGNATURES, read_workbook
from jaxnet.tabular.reading.labels import find_column, label_key, matching, quote
from jaxnet.tabular.reading.options import Conventions, DateOrder, Kind, ReadOptions, kinds_of

_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns, with each row's line in the file and notes on how they were read."""

    frame: pd.DataFrame
    lines: tuple[int, ...]
    notes: tuple[str, ...]
    conventions: Conventions
    _cells: pd.DataFrame = field(repr=False)

    @cached_property
    def written(self) -> pd.DataFrame:
        """The same rows and columns as text, exactly as they were."""
        return self._cells.reset_index(drop=True).apply(as_text)

    @property
    def kinds(self) -> dict[str, Kind]:
        return kinds_of(self.frame)

    @property
    def date_order(self) -> DateOrder | None:
        return self.conventions.date_order

    @property
    def decimal(self) -> str | None:
        return self.conventions.decimal


def read_table(
    path: str | Path,
    options: ReadOptions = _NO_OPTIONS,
    *,
    target: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    conventions: Conventions | None = None,
    usual_decimal: str | None = None,
) -> Table:
    """Read delimited text, a workbook or Parquet, or raise a ValueError that says what to change.

    Args:
        path: The file, whose content decides its format.
        options: The user's choices, which override the reader's guesses.
        target: The column to be predicted, about which less is guessed. In new rows it is optional.
        kinds: For new rows: these columns get these kinds and names, and all others stay as they
            were written. A file with no header and as many columns takes their names, in order.
        conventions: For new rows: how the earlier table was written.
        usual_decimal: Without `conventions`, the decimal mark to assume where the file shows none.
    """
    try:
        return _read(Path(path), Context(options, target, kinds or {}, conventions, usual_decimal))
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from error


def read_frame(
    frame: pd.DataFrame,
    *,
    target: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    conventions: Conventions | None = None,
) -> Table:
    """Type a DataFrame's text as `read_table` would. Its other dtypes hold, and every row stays."""
    context = Context(_NO_OPTIONS, target, kinds or {}, conventions, in_python=True, has_nulls=True)
    return _table(frame.reset_index(drop=True).infer_objects().rename(columns=str), context)


def _table(cells: pd.DataFrame, context: Context) -> Table:
    frame = convert(cells, context).reset_index(drop=True)
    return Table(frame, tuple(cells.index), tuple(context.notes), context.conventions(), cells)


def _read(path: Path, context: Context) -> Table:
    check_limit("bytes", path.stat().st_size)
    with path.open("rb") as file:
        data = file.read(LIMITS["bytes"] + 1)  # a pipe has no size beforehand
    check_limit("bytes", len(data))
    if data.startswith(PARQUET_SIGNATURE) and b"\0" in data:
        cells, context.has_nulls = read_parquet(data, context), True
    else:
        read = read_workbook if data.startswith(WORKBOOK_SIGNATURES) else read_delimited
        cells = lay_out(read(data, context), context)
    if cells.empty:
        raise ValueError("no rows below the header; pass --no-header if that line is data")

    cells = cells.rename(columns=_respellings(list(cells.columns), context.kinds))
    if not context.is_new_data:
        context.kinds = _flagged_kinds(list(cells.columns), context.options)
        context.target = next(iter(matching(cells.columns, context.target or "")), None)
    return _table(cells if context.has_nulls else without_summaries(cells, context), context)


def _respellings(names: list[str], kinds: Mapping[str, Kind]) -> dict[str, str]:
    """The expected spelling of each column that the file spells another way."""
    spare = [name for name in names if name not in kinds]
    keys = set(map(label_key, spare))
    absent = (name for name in kinds if name not in names and label_key(name) in keys)
    return {find_column(spare, name): name for name in absent}


def _flagged_kinds(names: list[str], options: ReadOptions) -> dict[str, Kind]:
    text = {find_column(names, name) for name in options.text_columns}
    numbers = {find_column(names, name) for name in options.number_columns}
    if both := sorted(text & numbers):
        raise ValueError(f"{quote(both)} can't be in both --text-columns and --number-columns")
    return {name: "text" if name in text else "number" for name in text | numbers}
