"""A workbook's sheet as text. Hidden rows, percent formats and sizes come from its raw XML."""

import io
import re
import zlib
from collections import Counter
from decimal import Decimal
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jaxnet.tabular.reading.cells.column import cell_text
from jaxnet.tabular.reading.files.layout import Lines
from jaxnet.tabular.reading.files.limits import LIMITS, check_limit, check_shape
from jaxnet.tabular.reading.labels import matching, quote
from jaxnet.tabular.reading.options import ReadOptions

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (CalamineError, BadZipFile, zlib.error, RuntimeError, ElementTree.ParseError)

# In an xlsx file's XML, a tag may have any prefix, and its attributes any order and either quote.
_TAG = rb"<(?:[\w.-]+:)?"
_PLACE = rb"""[^>]*?\sr\s*=\s*["']"""
_PLACED_CELL = re.compile(_TAG + rb"c(?=\s)" + _PLACE + rb"([A-Za-z]{1,9})(\d{1,18})[^>]*(?<!/)>")
_UNPLACED_CELL = re.compile(_TAG + rb"c(?=[\s>])(?![^>]*\sr\s*=)[^>]*(?<!/)>")
_CELL = re.compile(_TAG + rb"c[\s>/]")
_ROW = re.compile(_TAG + rb"row(?=[\s>/])(?:" + _PLACE + rb"(\d{1,18}))?[^>]*>")
_HIDDEN = re.compile(rb"""\shidden\s*=\s*["'](?:1|true)""")
_STYLE = re.compile(rb"""\ss\s*=\s*["'](\d{1,9})""")
_PERCENT_FORMATS = {"9", "10"}  # built in
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a format, a sign that is only shown
_STRING = re.compile(_TAG + rb"si[\s>/]")
_SHARED = re.compile(rb"""\st\s*=\s*["']s["'][^>]*>\s*""" + _TAG + rb"v>(\d{1,18})")


def read_workbook(
    data: bytes, options: ReadOptions, notes: list[str], shows_percent: bool
) -> Lines:
    """The non-empty rows of the chosen sheet, or else of the largest.

    With `shows_percent`, a cell in a percent format reads as 25%, as it would in a saved CSV.
    """
    try:
        # An xls file is no zip archive.
        if archive := ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None:
            _check_unpacked(archive)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), options, notes)
        if sheet is None or sheet.start is None:
            return {}
        xml = _sheet_xml(archive, sheet.name) if archive else b""
        percentages = _percent_cells(archive, xml) if archive and shows_percent else []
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
    if hidden := [line for line in _hidden_rows(xml) if line in rows]:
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


def _check_unpacked(archive: ZipFile) -> None:
    """Check the limits before loading, which fills each sheet's grid and copies shared strings."""
    check_limit("bytes unpacked", sum(part.file_size for part in archive.infolist()))
    shared = [name for name in archive.namelist() if "sharedstrings" in name.lower()]
    sizes = [len(text) for name in shared for text in _STRING.split(archive.read(name))[1:]]
    for xml in map(archive.read, archive.namelist()):
        if b"sheetData" in xml:
            check_shape(*_extent(xml))
            if max(sizes, default=0) * xml.count(b"v>") > LIMITS["bytes unpacked"]:
                uses = Counter(int(found[1]) for found in _SHARED.finditer(xml))
                check_limit("bytes unpacked", sum(size * uses[i] for i, size in enumerate(sizes)))


def _sheet_xml(archive: ZipFile, sheet: str) -> bytes:
    sheets = _part(archive, "xl/workbook.xml").iterfind(".//{*}sheet")
    ids = {v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")}
    links = _part(archive, "xl/_rels/workbook.xml.rels")
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    paths = [path[1:] if path.startswith("/") else f"xl/{path}" for path in targets]
    return b"".join(archive.read(path) for path in paths if path in archive.namelist())


def _hidden_rows(xml: bytes) -> list[int]:
    rows = _ROW.finditer(xml) if b"hidden" in xml else ()
    return [int(row[1]) for row in rows if row[1] and _HIDDEN.search(row[0])]


def _percent_cells(archive: ZipFile, xml: bytes) -> list[tuple[int, int]]:
    """The row and column, counted from 0, of each cell that shows 0.25 as 25%."""
    styles = _part(archive, "xl/styles.xml")
    formats = _PERCENT_FORMATS | {
        own.get("numFmtId")
        for own in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in _LITERAL.sub("", own.get("formatCode", ""))
    }
    used = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    percent = {number for number, style in used if style.get("numFmtId") in formats}
    return [
        (int(cell[2]) - 1, _column_number(cell[1].upper()) - 1)
        for cell in (_PLACED_CELL.finditer(xml) if percent else ())
        if (style := _STYLE.search(cell[0])) and int(style[1]) in percent
    ]


def _part(archive: ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else "<absent/>")


def _extent(xml: bytes) -> tuple[int, int]:
    """The rows and columns from A1 to the farthest filled cell, or a bound on them."""
    letters, height = set(), 0
    for cell in _PLACED_CELL.finditer(xml):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    width = max((_column_number(column.upper()) for column in letters), default=0)
    if _UNPLACED_CELL.search(xml):
        # A row or a cell that gives no place follows the one before it.
        _, *pieces = _ROW.split(xml)
        line, placed_width = 0, width
        for number, cells in zip(pieces[::2], pieces[1::2], strict=True):
            line = int(number) if number else line + 1
            if _UNPLACED_CELL.search(cells):
                height = max(height, line)
                width = max(width, placed_width + len(_CELL.findall(cells)))
    return height, width


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))
