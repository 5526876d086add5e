"""The cells of a workbook's sheet, as text."""

import io
import zipfile
import zlib
from decimal import Decimal
from xml.etree.ElementTree import ParseError

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jaxnet.tabular.reading.cells.column import cell_text
from jaxnet.tabular.reading.files.layout import Lines
from jaxnet.tabular.reading.files.limits import check_limit, check_shape
from jaxnet.tabular.reading.files.xlsx import check_unpacked, hidden_rows, percent_cells, sheet_xml
from jaxnet.tabular.reading.labels import matching, quote
from jaxnet.tabular.reading.options import ReadOptions

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, ParseError)


def read_workbook(
    data: bytes, options: ReadOptions, notes: list[str], shows_percent: bool
) -> Lines:
    """The non-empty rows of the chosen sheet, or else of the largest.

    With `shows_percent`, a cell in a percent format reads as 25%, as it would in a saved CSV.
    """
    try:
        # An xls file is no zip archive.
        if archive := zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None:
            check_unpacked(archive)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), options, notes)
        if sheet is None or sheet.start is None:
            return {}
        xml = sheet_xml(archive, sheet.name) if archive else b""
        percentages = percent_cells(archive, xml) if archive and shows_percent else []
    except _DAMAGE as error:
        raise ValueError(f"not a readable workbook ({quote(str(error))}); save it again") from error
    check_shape(sheet.height, sheet.width)
    grid: list[list[object]] = [list(row) for row in sheet.to_python()]
    decimal = options.decimal or "."
    _write_percentages(grid, percentages, sheet.start)
    if filled := _fill_merged(grid, sheet.merged_cell_ranges or [], sheet.start):
        notes.append(
            f"Filled {filled:,} cells with the value of the cell that they are merged with."
        )
    lines = (
        (line, [_as_text(cell, decimal) for cell in row])
        for line, row in enumerate(grid, sheet.start[0] + 1)
        if not options.leaves_out(line)
    )
    rows = {line: row for line, row in lines if any(map(str.strip, row))}
    if hidden := [line for line in hidden_rows(xml) if line in rows]:
        notes.append(
            f"The sheet hides {len(hidden):,} of its rows, from line {hidden[0]} on, and they are "
            "read like the others. To leave them out, copy the visible rows to a new sheet."
        )
    return rows


def _choose_sheet(
    book: CalamineWorkbook, options: ReadOptions, notes: list[str]
) -> CalamineSheet | None:
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if options.sheet is not None and not (names := matching(book.sheet_names, options.sheet)):
        listed = quote(book.sheet_names, most=20)
        raise ValueError(f"no sheet {quote(options.sheet)}; --sheet is one of {listed}")
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    filled = [sheet for sheet in sheets if sheet.height]
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet and (others := [other.name for other in filled if other is not sheet]):
        notes.append(f"Read the largest sheet, {quote(sheet.name)}; --sheet picks {quote(others)}.")
    return sheet


def _write_percentages(
    grid: list[list[object]], places: list[tuple[int, int]], origin: tuple[int, int]
) -> None:
    shown = {(row - origin[0], at - origin[1]) for row, at in places}
    for at in {at for _, at in shown} & {*range(len(grid[0]))}:
        numbers = {n: cell for n, row in enumerate(grid) if isinstance(cell := row[at], float)}
        bare = [abs(cell) for n, cell in numbers.items() if (n, at) not in shown]
        # If the column's other numbers are fractions, the stored fractions are what is meant.
        if not bare or max(bare) > 1:
            for n in (n for n in numbers if (n, at) in shown):
                grid[n][at] = Decimal(repr(numbers[n])).scaleb(2)


def _fill_merged(
    grid: list[list[object]],
    ranges: list[tuple[tuple[int, int], tuple[int, int]]],
    origin: tuple[int, int],
) -> int:
    """Give every cell of a merged range its value, and count those that gain one."""
    filled = 0
    for corners in ranges:
        (top, left), (bottom, right) = ((row - origin[0], at - origin[1]) for row, at in corners)
        if not (0 <= top < len(grid) and 0 <= left < len(grid[top])) or grid[top][left] == "":
            continue
        # Spread across a row of words, a title would pass for the header.
        is_data = any(not isinstance(cell, str) for cell in grid[top])
        right = min(right, len(grid[top]) - 1) if is_data else left
        rows = grid[top : bottom + 1]
        check_limit("cells", filled := filled + len(rows) * (right - left + 1) - 1)
        for row in rows:
            row[left : right + 1] = [grid[top][left]] * (right - left + 1)
    return filled


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, Decimal):
        return f"{cell:f}%".replace(".", decimal)
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    return cell if isinstance(cell, str) else cell_text(cell)
