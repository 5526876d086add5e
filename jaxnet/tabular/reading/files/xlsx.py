"""What only the XML inside an xlsx file tells: its size once loaded, and the rows that it hides."""

import io
import re
import zipfile
from collections import Counter
from xml.etree import ElementTree

from jaxnet.tabular.reading.files.limits import LIMITS, check_limit, check_shape

# An element may have any prefix, and its attributes any order and either kind of quote.
_TAG = rb"<(?:[\w.-]+:)?"
_PLACE = rb"""[^>]*?\sr\s*=\s*["']"""
_PLACED_CELL = re.compile(_TAG + rb"c(?=\s)" + _PLACE + rb"([A-Za-z]{1,9})(\d{1,18})[^>]*(?<!/)>")
_UNPLACED_CELL = re.compile(_TAG + rb"c(?=[\s>])(?![^>]*\sr\s*=)[^>]*(?<!/)>")
_CELL = re.compile(_TAG + rb"c[\s>/]")
_ROW = re.compile(_TAG + rb"row(?=[\s>/])(?:" + _PLACE + rb"(\d{1,18}))?[^>]*>")
_HIDDEN = re.compile(rb"""\shidden\s*=\s*["'](?:1|true)""")
_STRING = re.compile(_TAG + rb"si[\s>/]")
_SHARED = re.compile(rb"""\st\s*=\s*["']s["'][^>]*>\s*""" + _TAG + rb"v>(\d{1,18})")


def check_unpacked(data: bytes) -> None:
    """A sheet is loaded as a full grid, with a copy of a shared string in each cell that has it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_limit("bytes unpacked", sum(part.file_size for part in archive.infolist()))
        shared = [name for name in archive.namelist() if "sharedstrings" in name.lower()]
        sizes = [len(text) for name in shared for text in _STRING.split(archive.read(name))[1:]]
        longest = max(sizes, default=0)
        for xml in map(archive.read, archive.namelist()):
            if b"sheetData" not in xml:
                continue
            check_shape(*_extent(xml))
            if longest * xml.count(b"v>") > LIMITS["bytes unpacked"]:
                uses = Counter(int(found[1]) for found in _SHARED.finditer(xml))
                check_limit("bytes unpacked", sum(size * uses[i] for i, size in enumerate(sizes)))


def hidden_rows(data: bytes, sheet: str) -> list[int]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = archive.namelist()
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= {*parts}:
            return []
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = {
            v for s in sheets if s.get("name") == sheet for k, v in s.items() if k.endswith("}id")
        }
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = [link.get("Target", "") for link in links if link.get("Id") in ids]
        paths = [path[1:] if path.startswith("/") else f"xl/{path}" for path in targets]
        xml = b"".join(archive.read(path) for path in paths if path in parts)
    rows = _ROW.finditer(xml) if b"hidden" in xml else ()
    return [int(row[1]) for row in rows if row[1] and _HIDDEN.search(row[0])]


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
