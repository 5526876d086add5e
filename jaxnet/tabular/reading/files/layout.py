"""Where the table lies among a file's rows: titles, the header and the data."""

import re
from collections.abc import Iterable
from itertools import compress, count, filterfalse, islice, pairwise, zip_longest
from statistics import median_low, multimode

import pandas as pd

from jaxnet.tabular.reading.cells.column import MISSING_WORDS
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.dates import DATE, DURATION
from jaxnet.tabular.reading.cells.numbers import NUMBER
from jaxnet.tabular.reading.labels import label_key, quote, tidy

Lines = dict[int, list[str]]  # the cells of each row that isn't empty, by its line in the file

_SAMPLE_ROWS = 200
_VALUE = re.compile(
    rf"[(<>-]?[$€£¥₹]? ?(?:{NUMBER})(?:\)| ?[%$€£]| ?°[cf]?| [a-z]{{1,3}})?|{DATE}|{DURATION}"
)


def unique_names(header: list[str], context: Context) -> list[str]:
    """A name for every column: its position if it has none, and a count if it is taken."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = written = tidy(cell) or str(position)
        if name in names:
            name = next(new for k in count(2) if (new := f"{written} ({k})") not in names)
            context.note(f"Column {position} repeats a name, so it is called {quote(name)}")
        names[name] = None
    return list(names)


class _FirstRows:
    """The first rows of a file. Their lower half shows the usual width and the numeric columns."""

    def __init__(self, rows: Lines) -> None:
        self.rows = {n: [*map(label_key, row)] for n, row in islice(rows.items(), _SAMPLE_ROWS)}
        self.filled = {line: sum(map(bool, row)) for line, row in self.rows.items()}
        lower = {line: self.rows[line] for line in [*self.rows][len(self.rows) // 2 :]}
        self.fill = median_low(self.filled[line] for line in lower)
        self.width = max(multimode(map(len, lower.values())))
        columns = map(_words_and_values, zip_longest(*lower.values(), fillvalue=""))
        self.numeric = [len(values) > len(words) for words, values in columns]

    def _in_numeric_columns(self, line: int) -> tuple[list[str], list[str]]:
        return _words_and_values(compress(self.rows[line], self.numeric))

    def line_naming(self, known: set[str]) -> int | None:
        found, line = max((len(known & {*row}), -line) for line, row in self.rows.items())
        return -line if 2 * found > min(len(known), self.filled[-line]) else None

    def first_line(self) -> int:
        """The line below any titles: the fullest row of words above the data, or else the data."""
        rows, filled, words, values = self.rows, self.filled, {}, {}
        for line in (n for n in rows if len(rows[n]) == self.width or rows[n][0][:1] != "#"):
            words[line], values[line] = self._in_numeric_columns(line)
            if filled[line] >= self.fill and (values[line] or not any(self.numeric)):
                break
        likeness = {n: (not values[n], len(rows[n]) == self.width, filled[n]) for n in words}
        fullest = max(filter(words.get, words), key=likeness.__getitem__, default=None)
        if fullest and 2 * filled[fullest] > self.fill:
            return fullest
        no_titles = (n for n in words if values[n] or 2 * filled[n] > self.fill or not rows[n][0])
        return next(no_titles, min(rows))

    def is_header(self, line: int, expecting_data: bool) -> bool:
        words, values = self._in_numeric_columns(line)
        if expecting_data:
            return bool(words) and not values
        # Names may count up too, like 2021, 2022, 2023 or 0, 1, 2.
        steps = {a.isdecimal() and b.isdecimal() and int(b) - int(a) for a, b in pairwise(values)}
        if (words and values) or (len(values) > 2 and steps == {1}):
            raise ValueError(
                f"line {line}: {quote([*words, *values], most=3)} may be column names or data; "
                "pass --header or --no-header"
            )
        # In a table of text alone, labels come again further down and names don't.
        row, *below = (cells for other, cells in self.rows.items() if other >= line)
        again = sum(c in cells for c, cells in zip(row, zip_longest(*below), strict=False) if c)
        return bool(words) if any(self.numeric) else 2 * again <= self.filled[line]


def _words_and_values(cells: Iterable[str]) -> tuple[list[str], list[str]]:
    present = [cell for cell in cells if cell not in MISSING_WORDS]
    return [*filterfalse(_VALUE.fullmatch, present)], [*filter(_VALUE.fullmatch, present)]


def _extent(row: list[str]) -> int:
    return max((position for position, cell in enumerate(row, 1) if cell.strip()), default=0)


def lay_out(rows: Lines, context: Context) -> pd.DataFrame:
    """Named columns of cells, indexed by line."""
    options, expected, known = context.options, context.inputs, context.name_keys
    if options.header_line is not None and options.header_line not in rows:
        raise ValueError(f"line {options.header_line}, given as --header-line, is empty")
    if not rows:
        raise ValueError("the file is empty")
    top = _FirstRows(rows)
    named_line = None if options.header is False else options.header_line or top.line_naming(known)
    first = named_line or top.first_line()
    has_header = bool(named_line) or options.header
    if has_header is None:
        has_header = top.is_header(first, expecting_data=bool(expected))
    if titles := [str(line) for line in top.rows if line < first]:
        lines = f"line {titles[0]}" if len(titles) == 1 else f"lines {titles[0]} to {titles[-1]}"
        context.note(f"Skipped {lines} as a title", "--header-line says where the names are")
    body = {line: row for line, row in rows.items() if line >= first}

    if has_header:
        header = body.pop(first)
        needed = [name if not known or label_key(name) in known else "" for name in header]
        _check_widths(body, len(header), _extent(needed), _extent(header))
    else:
        width = top.width
        used = max(_extent(row) for row in body.values() if len(row) == width)
        _check_widths(body, width, used, used)
        width = max(used, min(width, len(expected)))
        if known and width != len(expected):
            raise ValueError(
                f"line {first}: no header, and {width} columns instead of {len(expected)}; "
                f"add a line that names {quote(expected, most=100)}"
            )
        header = expected if width == len(expected) else [*map(str, range(1, width + 1))]
        context.note(f"Line {first} is data, not names, so the columns are {quote(header)}")

    columns, cells = zip_longest(*body.values(), fillvalue=""), {}
    for written, name in zip(header, unique_names(header, context), strict=True):
        column = next(columns, ("",) * len(body))
        if written.strip() or any(map(str.strip, column)):
            cells[name] = pd.array(column, dtype="str")
    return pd.DataFrame(cells, index=list(body))


def _check_widths(body: Lines, width: int, needed: int, named: int) -> None:
    """Refuse a row with a cell too few or too many, unless those are empty cells at its end."""
    for line, row in body.items():
        if len(row) < needed or (len(row) > width and _extent(row) > named):
            raise ValueError(
                f"line {line}: expected {width} cells but found {len(row)} ({quote(row, most=3)}); "
                f"correct the row, or pass --skip-lines {line}, --separator or --header-line"
            )
