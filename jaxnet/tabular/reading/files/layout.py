"""Where the table lies among a file's rows: titles, the header and the data."""

import re
from itertools import islice, pairwise, zip_longest
from statistics import median_low, multimode

import pandas as pd

from jaxnet.tabular.reading.cells.column import MISSING_WORDS
from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.dates import DATE
from jaxnet.tabular.reading.cells.durations import DURATION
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
        count = 1
        while name in names:
            count += 1
            name = f"{written} ({count})"
        if name != written:
            context.note(f"Column {position} repeats a name, so it is called {quote(name)}")
        names[name] = None
    return list(names)


class _FirstRows:
    """The first rows of a file. Their lower half shows the usual width and the numeric columns."""

    def __init__(self, rows: Lines) -> None:
        top = islice(rows.items(), _SAMPLE_ROWS)
        self.rows = {line: [label_key(cell) for cell in row] for line, row in top}
        lower = list(self.rows.values())[len(self.rows) // 2 :]
        self.usual_fill = median_low(map(_filled, lower))
        self.usual_width = max(multimode(map(len, lower)))
        self.value_columns = set()
        for position, cells in enumerate(zip_longest(*lower, fillvalue="")):
            present = [cell for cell in cells if cell not in MISSING_WORDS]
            if 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in present) > len(present):
                self.value_columns.add(position)

    def words_and_values(self, line: int) -> tuple[list[str], list[str]]:
        """The words and the values that a line has in the columns of numbers and dates."""
        cells = [c for i, c in enumerate(self.rows[line]) if i in self.value_columns]
        words = [cell for cell in cells if cell not in MISSING_WORDS and not _VALUE.fullmatch(cell)]
        return words, [cell for cell in cells if _VALUE.fullmatch(cell)]

    def line_naming(self, known: set[str]) -> int | None:
        line = max(self.rows, key=lambda line: len(known.intersection(self.rows[line])))
        row = self.rows[line]
        return line if 2 * len(known.intersection(row)) > min(len(known), _filled(row)) else None

    def first_line(self) -> int:
        """The line below any titles: the fullest row of words above the data, or else the data."""
        above = []
        for line, row in self.rows.items():
            if row[0].startswith("#") and len(row) != self.usual_width:
                continue
            above.append(line)
            has_values = self.words_and_values(line)[1]
            if _filled(row) >= self.usual_fill and (has_values or not self.value_columns):
                break
        wordy = [line for line in above if self.words_and_values(line)[0]]
        fullest = max(wordy, key=self._likeness_to_names, default=None)
        if fullest and 2 * _filled(self.rows[fullest]) > self.usual_fill:
            return fullest
        return next((line for line in above if not self._is_title(line)), next(iter(self.rows)))

    def _likeness_to_names(self, line: int) -> tuple[bool, bool, int]:
        row, values = self.rows[line], self.words_and_values(line)[1]
        return not values, len(row) == self.usual_width, _filled(row)

    def _is_title(self, line: int) -> bool:
        row, values = self.rows[line], self.words_and_values(line)[1]
        return bool(row[0]) and 2 * _filled(row) <= self.usual_fill and not values

    def is_header(self, line: int, expecting_data: bool) -> bool:
        words, values = self.words_and_values(line)
        if expecting_data:
            return bool(words) and not values
        # Names may count up too, like 2021, 2022, 2023 or 0, 1, 2.
        steps = {a.isdecimal() and b.isdecimal() and int(b) - int(a) for a, b in pairwise(values)}
        if (words and values) or (len(values) > 2 and steps == {1}):
            raise ValueError(
                f"line {line}: {quote([*words, *values], most=3)} may be column names or data; "
                "pass --header or --no-header"
            )
        if self.value_columns:
            return bool(words)
        # In a table of text alone, labels come again further down and names don't.
        row, *below = (cells for other, cells in self.rows.items() if other >= line)
        columns = zip(row, zip_longest(*below), strict=False)
        return 2 * sum(cell in column for cell, column in columns if cell) <= _filled(row)


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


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
        width = top.usual_width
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
