"""A workbook's sheet as text. Hidden rows, percent formats and sizes come from its raw XML."""

import io
import re
import string
import zlib
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, partial
from posixpath import basename
from xml.etree.ElementTree import Element, ParseError, iterparse
from zipfile import BadZipFile, ZipFile

import numpy as np
from jaxtyping import Shaped
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from jaxnet.tabular.reading.cells.column import cell_text
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.files.layout import Lines
from jaxnet.tabular.reading.files.limits import check_limit, check_shape
from jaxnet.tabular.reading.labels import matching, quote

Grid = Shaped[np.ndarray, "rows columns"]
Place = tuple[int, int]  # a row and a column, from 0
Layout = tuple[list[int], set[Place]]  # hidden lines, and cells that show 0.25 as 25%

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (CalamineError, BadZipFile, zlib.error, RuntimeError, ParseError)
_PERCENT_FORMATS = {"9", "10"}  # built in
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a format, a sign that is only shown


def read_workbook(data: bytes, context: Context) -> Lines:
    """The non-empty rows of the chosen sheet, or else of the largest, as a saved CSV has them."""
    try:
        # An xls file is no zip archive.
        layouts = _layouts(ZipFile(io.BytesIO(data))) if data.startswith(b"PK") else {}
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(data)), context)
    except _DAMAGE as error:
        raise ValueError(f"not a readable workbook ({quote(str(error))}); save it again") from error
    if sheet is None or sheet.start is None:
        return {}
    check_shape(sheet.start[0] + sheet.height, sheet.start[1] + sheet.width)
    grid, options = np.array(sheet.to_python(skip_empty_area=False), object), context.options
    hidden, percentages = layouts.get(sheet.name, ([], set()))
    # An old model has no ranges to show whether it learnt 25 or 0.25, so it gets 0.25.
    if not context.training or context.training.ranges:
        _write_percentages(grid, percentages)
    if count := _fill_merged(grid, sheet.merged_cell_ranges or []):
        context.note(f"Filled {count:,} cells with the value of the cell that they are merged with")
    decimal, lines = options.decimal or ".", enumerate(grid[:, sheet.start[1] :].tolist(), 1)
    texts = ((line, [_as_text(cell, decimal) for cell in row]) for line, row in lines)
    rows = {n: row for n, row in texts if any(map(str.strip, row)) and not options.leaves_out(n)}
    if hidden := [line for line in hidden if line in rows]:
        context.note(
            f"The sheet hides {len(hidden):,} of its rows, from line {hidden[0]} on, and they are "
            "read like the others. To leave them out, copy the visible rows to a new sheet"
        )
    return rows


def _choose_sheet(book: CalamineWorkbook, context: Context) -> CalamineSheet | None:
    names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    asked, listed = context.options.sheet, quote(book.sheet_names, most=20)
    if asked is not None and not (names := matching(book.sheet_names, asked)):
        raise ValueError(f"no sheet {quote(asked)}; --sheet is one of {listed}")
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    filled = [sheet for sheet in sheets if sheet.height]
    sheet = max(filled, key=lambda sheet: sheet.height * sheet.width, default=None)
    if sheet and (others := [other.name for other in filled if other is not sheet]):
        context.note(f"Read the largest sheet, {quote(sheet.name)}; --sheet picks {quote(others)}")
    return sheet


def _write_percentages(grid: Grid, shown: set[Place]) -> None:
    for at in {at for _, at in shown if at < grid.shape[1]}:
        numbers = {n: cell for n, cell in enumerate(grid[:, at]) if isinstance(cell, float)}
        bare = [abs(cell) for n, cell in numbers.items() if (n, at) not in shown]
        # If the column's other numbers are fractions, the stored fractions are what is meant.
        if not bare or max(bare) > 1:
            for n in (n for n in numbers if (n, at) in shown):
                grid[n, at] = Decimal(repr(numbers[n])).scaleb(2)


def _fill_merged(grid: Grid, ranges: list[tuple[Place, Place]]) -> int:
    """Give every cell of a merged range its value, and count those that gain one."""
    filled = 0
    for (top, left), (bottom, right) in ranges:
        # Spread across a row of words, a title would pass for the header.
        is_data = any(not isinstance(cell, str) for cell in grid[top : top + 1].flat)
        merged = grid[top : bottom + 1, left : (right if is_data else left) + 1]
        if merged.size and merged[0, 0] != "":
            check_limit("cells", filled := filled + merged.size - 1)
            merged[:] = merged[0, 0]
    return filled


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, str):
        return cell
    return f"{cell:f}%".replace(".", decimal) if isinstance(cell, Decimal) else cell_text(cell)


def _layouts(archive: ZipFile) -> dict[str | None, Layout]:
    """By sheet. It checks the limits, as loading fills a grid and copies each shared string."""
    check_limit("bytes unpacked", sum(part.file_size for part in archive.infolist()))
    read = partial(_elements, archive)
    sizes = dict(enumerate(len("".join(s.itertext())) for s in read("sharedStrings.xml", "si")))
    own = (each for listed in read("styles.xml", "numFmts") for each in listed)
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in own}
    formats = _PERCENT_FORMATS | {key for key in codes if "%" in _LITERAL.sub("", codes[key])}
    styles = [xf.get("numFmtId") for xfs in read("styles.xml", "cellXfs") for xf in xfs]
    percent = {str(number) for number, key in enumerate(styles) if key in formats}
    links = read("workbook.xml.rels", "Relationship")
    paths, layouts = {link.get("Id"): link.get("Target", "") for link in links}, {}
    for sheet in read("workbook.xml", "sheet"):
        path = next((paths.get(v, "") for key, v in sheet.items() if key.endswith("}id")), "")
        layouts[sheet.get("name")] = _layout(read(path, "row"), percent, sizes)
    return layouts


def _layout(rows: Iterator[Element], percent: set[str], sizes: dict[int, int]) -> Layout:
    hidden, shown, line, height, width, unpacked = [], set(), 0, 0, 0, 0
    for row in rows:
        # A row or a cell that gives no place follows the one before it.
        line, column = int(row.get("r", line + 1)), 0
        hidden += [line] * (row.get("hidden") in ("1", "true"))
        for cell in row:
            letters = (place := cell.get("r", "")).rstrip(string.digits)
            own, column = int(place[len(letters) :] or line), _column_number(letters) or column + 1
            if len(cell):
                height, width = max(height, own), max(width, column)
                if cell.get("s") in percent:
                    shown.add((own - 1, column - 1))
                if cell.get("t") == "s":
                    unpacked += sizes.get(int(cell.findtext("{*}v") or 0), 0)
        check_shape(height, width)
        check_limit("bytes unpacked", unpacked)
    return hidden, shown


def _elements(archive: ZipFile, path: str, tag: str) -> Iterator[Element]:
    """The elements of every part with that file name, in any folder and letter case."""
    for part in archive.namelist():
        if basename(part).lower() == basename(path).lower() != "":
            for _, element in iterparse(archive.open(part)):
                if element.tag.rpartition("}")[2] == tag:
                    yield element
                    element.clear()


@cache
def _column_number(letters: str) -> int:
    return sum((ord(letter) % 32) * 26**place for place, letter in enumerate(letters[::-1]))
