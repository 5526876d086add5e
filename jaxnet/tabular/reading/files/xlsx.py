"""What only the XML in an xlsx file tells: its size once loaded, hidden rows and percentages."""

import re
from collections import Counter
from xml.etree import ElementTree
from zipfile import ZipFile

from jaxnet.tabular.reading.files.limits import LIMITS, check_limit, check_shape

# An element may have any prefix, and its attributes any order and either kind of quote.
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


def check_unpacked(archive: ZipFile) -> None:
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


def sheet_xml(archive: ZipFile, sheet: str) -> bytes:
    sheets = _part(archive, "xl/workbook.xml").iterfind(".//{*}sheet")
    ids = {v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")}
    links = _part(archive, "xl/_rels/workbook.xml.rels")
    targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
    paths = [path[1:] if path.startswith("/") else f"xl/{path}" for path in targets]
    return b"".join(archive.read(path) for path in paths if path in archive.namelist())


def hidden_rows(xml: bytes) -> list[int]:
    rows = _ROW.finditer(xml) if b"hidden" in xml else ()
    return [int(row[1]) for row in rows if row[1] and _HIDDEN.search(row[0])]


def percent_cells(archive: ZipFile, xml: bytes) -> list[tuple[int, int]]:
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
