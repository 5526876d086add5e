"""Rows from text, whatever separates its cells."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import charset_normalizer

from jaxnet.tabular.reading.cells.context import Context
from jaxnet.tabular.reading.cells.numbers import NUMBER
from jaxnet.tabular.reading.files.layout import Lines
from jaxnet.tabular.reading.files.limits import check_shape
from jaxnet.tabular.reading.labels import label_key, quote

_UNICODE = ["utf_8", "utf_16"]
# In order of preference: the earlier a separator, the less likely it is part of a cell.
_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 200
_LINES_WITHOUT_CELLS = re.compile(r'(?:```\w*|"?sep=(.)"?)\s*')


def _decode(data: bytes, context: Context) -> str:
    given, usual = context.options.encoding, [*_UNICODE, context.learnt.encoding or "cp1252"]
    encodings = [codecs.lookup(given).name] if given else usual
    # Tables aren't prose, so the heuristics are off: the first encoding that decodes wins.
    decoded = charset_normalizer.from_bytes(
        data,
        cp_isolation=[name.removesuffix("-sig") for name in encodings],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if decoded is None:
        tried = " or ".join(encodings)
        raise ValueError(f"not text in {tried}; pass --encoding, or save it as CSV UTF-8")
    text = str(decoded)
    if not (decoded.encoding.startswith("utf") or text.isascii()):
        context.encoding = decoded.encoding
    if context.encoding and not given:
        word = next(word for word in re.finditer(r"[^\0- ,;]+", text) if not word[0].isascii())
        context.note(
            f"The file is not UTF-8, so it is read as {decoded.encoding}. If {quote(word[0])} "
            "is garbled, pass --encoding with a name such as cp1250, cp1251 or shift_jis"
        )
    return text


def read_delimited(data: bytes, context: Context) -> Lines:
    """The rows that hold anything."""
    text, options = io.StringIO(_decode(data, context), newline=None), context.options
    sample = list(islice(text, _SAMPLE_LINES))
    text.seek(0)
    declared = _LINES_WITHOUT_CELLS.fullmatch(sample[0]) if sample else None
    given = options.delimiter or (declared and declared[1])
    separator = context.separator = given or _find_separator(sample, context.name_keys)

    lines = (
        "\n" if options.leaves_out(number) or _LINES_WITHOUT_CELLS.fullmatch(line) else line
        for number, line in enumerate(text, 1)
    )
    if separator != "," and 2 * sum(line.endswith(",\n") for line in sample) > len(sample):
        lines = (line.rstrip(",\n") + "\n" for line in lines)
        context.note("Ignored the commas at the ends of lines")
    rows, joined = Lines(), []
    for first, last, cells in _split(lines, separator):
        rows[first] = cells
        check_shape(len(rows), len(cells))
        if last > first:
            joined.append(f"{first} to {last}")
    if joined:  # two stray quotes would hide the rows between them
        context.note(f"Quoted cells span lines {quote(joined)}; each span is one row")
    return rows


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, last line and cells of each row that isn't empty."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    first = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield first, reader.line_num, cells
            first = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"line {first}: a quoted cell doesn't end where it should ({error!r}); "
            f"correct its quotes, or pass --separator or --skip-lines {first}"
        ) from error


class _Score(NamedTuple):
    """How well a separator splits a sample. Scores compare field by field; greater is better."""

    known_names: int
    splits_most_rows: bool
    leaves_no_likelier_separator: bool
    even_rows: int
    rank: int
    numbers: int
    separator: str


def _try_separator(sample: list[str], separator: str, known: Collection[str]) -> _Score:
    rows = list[list[str]]()
    with suppress(ValueError):  # a wrong separator trips over quotes, as may the sample's end
        rows.extend(cells[:100] for _, _, cells in _split(sample, separator))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, even_rows = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
    top_row = "".join(next((row for row in rows if len(row) == width), []))
    likelier = _SEPARATORS.partition(separator)[0]
    return _Score(
        known_names=max((sum(label_key(c) in known for c in row) for row in rows), default=0),
        splits_most_rows=2 * widths.total() >= len(rows) > 0,
        leaves_no_likelier_separator=not set(likelier) & set(top_row),
        even_rows=even_rows,
        rank=-len(likelier),
        numbers=sum(bool(re.fullmatch(NUMBER, cell.strip())) for row in rows for cell in row),
        separator=separator,
    )


def _find_separator(sample: list[str], known: Collection[str]) -> str:
    sample = [line for line in sample if not line.startswith("#")] or sample
    best = max(_try_separator(sample, separator, known) for separator in _SEPARATORS)
    spaces = _try_separator(sample, " ", known)
    if spaces.known_names > max(best.known_names, 1):
        return " "
    if best.known_names:
        is_one_column = any(label_key(line) in known for line in sample[:1])
        return "\t" if is_one_column else best.separator
    if not best.splits_most_rows:
        return " " if spaces.splits_most_rows else best.separator
    # Text is full of spaces, so they win only if they split as evenly and give more numbers.
    bares_more = (spaces.numbers, spaces.even_rows) > (max(best.numbers, 1), best.even_rows)
    return " " if bares_more and spaces.even_rows >= best.even_rows else best.separator
