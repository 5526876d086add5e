"""The flags that say how to read and use a table, for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from typer import Option

TableFlags: TypeAlias = dict[str, Any]
TaskFlag = Annotated[str | None, Option(help="Take the target as classes or numbers.")]
Ignore = Annotated[list[str] | None, Option(help="A column to leave out. Repeat for more.")]
Keep = Annotated[list[str] | None, Option(help="A column to use, though it looks useless.")]
GroupFlag = Annotated[str | None, Option(help="Rows alike in this column share a fold.")]

_FLAGS: dict[str, tuple[Any, str]] = {
    "separator": (str, "Between a table's cells: one character, tab or space."),
    "decimal": (str, "A table's decimal mark: . or ,"),
    "header": (bool, "Whether a table's columns have names."),
    "header_line": (int, "The line that names a table's columns."),
    "skip_lines": (list[int], "A line of a table to leave out. Repeat for more."),
    "keep_lines": (list[int], "A line to keep, though it looks like a total. Repeat for more."),
    "encoding": (str, "The encoding of text that isn't UTF-8, such as cp1251."),
    "missing": (list[str], "A further word or number that means missing. Repeat for more."),
    "not_missing": (list[str], "A true value, though it looks like NA or -999. Repeat for more."),
    "censored": (str, "How to read <0.3: as half of its limit, or as the limit (half or limit)."),
    "spellings": (str, "Labels that differ only in letter case: apart or merge."),
    "first_year": (int, "The earliest year that two digits stand for."),
    "date_order": (str, "How to read 01/02/2024: dmy or mdy."),
    "sheet": (str, "The sheet of a workbook."),
    "text_columns": (list[str], "A column to take as text. Repeat for more."),
    "number_columns": (list[str], "A column to take as numbers. Repeat for more."),
}


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's flags. Those that were used arrive as its `table_flags`."""

    @functools.wraps(command)
    def collect(**arguments: Any) -> None:
        given = {name: value for name in _FLAGS if (value := arguments.pop(name)) is not None}
        command(**arguments, table_flags=given)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "table_flags"]
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, Option(help=description, show_default=False)],
        )
        for name, (kind, description) in _FLAGS.items()
    ]
    collect.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return collect
