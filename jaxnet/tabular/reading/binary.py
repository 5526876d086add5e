"""Cells from workbooks and Parquet, as text, so that one set of rules types every format."""

import io
import re
import zipfile
import zlib

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from jaxnet.tabular.reading.labels import matching, quote
from jaxnet.tabular.reading.layout import Rows, unique_names
from jaxnet.tabular.reading.limits import check_limit, check_shape
from jaxnet.tabular.reading.options import ReadOptions

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
PARQUET_SIGNATURE = b"PAR1"
_FILLED_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>/]*>')


def read_workbook(data: bytes, options: ReadOptions, notes: list[str]) -> Rows:
    """The rows that hold anything on the chosen sheet, or else on the largest."""
    try:
        if data.startswith(b"PK"):
            _check_unpacked(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if options.sheet is not None and not (names := matching(book.sheet_names, options.sheet)):
            listed = quote(book.sheet_names, most=20)
            raise ValueError(f"no sheet {quote(options.sheet)}; --sheet is one of {listed}")
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        filled = [sheet for sheet in sheets if sheet.height]
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise ValueError(f"not a readable workbook ({quote(str(error))}); save it again") from error
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet is None or sheet.start is None:
        return {}
    check_shape(sheet.height, sheet.width)
    if others := [other.name for other in filled if other is not sheet]:
        notes.append(f"Read the largest sheet, {quote(sheet.name)}; --sheet picks {quote(others)}.")
    decimal = options.decimal or "."
    rows = (
        (line, [_as_text(cell, decimal) for cell in row])
        for line, row in enumerate(sheet.to_python(), sheet.start[0] + 1)
        if line >= (options.header_line or 1) and line not in options.skip_lines
    )
    return {line: row for line, row in rows if any(map(str.strip, row))}


def _check_unpacked(data: bytes) -> None:
    """A sheet is loaded as a full grid, so one stray cell far away could use up all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_limit("bytes unpacked", sum(part.file_size for part in archive.infolist()))
        for part in archive.namelist():
            if "worksheets/" not in part:
                continue
            letters, last_row = set(), b"0"
            for cell in _FILLED_CELL.finditer(archive.read(part)):
                column, last_row = cell.groups()
                letters.add(column)
            check_shape(int(last_row), max(map(_column_number, letters), default=0))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return str(cell)


def read_parquet(data: bytes, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Named columns of cells, indexed by row number from 1."""
    try:
        file = pq.ParquetFile(io.BytesIO(data))
        about = file.metadata
        check_shape(about.num_rows, about.num_columns)
        groups = map(about.row_group, range(about.num_row_groups))
        check_limit("bytes unpacked", sum(group.total_byte_size for group in groups))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"not readable Parquet ({quote(str(error))}); save it again") from error
    cells = pd.DataFrame(
        {
            name: _column_as_text(column, options.decimal or ".")
            for name, column in zip(unique_names(table.column_names, notes), table, strict=True)
            if not name.startswith("__index_level_")  # pandas' own row numbers
        }
    )
    cells.index += 1
    return cells[~cells.index.isin(options.skip_lines)]


def _column_as_text(column: pa.ChunkedArray, decimal: str) -> pd.Series:
    try:
        cells: pd.Series = column.cast(pa.string()).to_pandas().astype("str")
    except pa.ArrowException:  # lists, records and raw bytes
        cells = pd.Series(column.to_pylist()).map(str, na_action="ignore").astype("str")
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        cells = cells.str.replace(".", decimal)
    if pa.types.is_boolean(column.type):
        cells = cells.str.capitalize()
    return cells.fillna("")
