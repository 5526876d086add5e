"""`jaxnet predict`: from a model and a table to CSV."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags, read_options, with_table_flags

_MOST_LINES = 5


@with_table_flags
def predict(
    model: Annotated[Path, Argument(help="A file that fit saved.")],
    file: Annotated[Path, Argument(help="A table with the model's columns, in any order.")],
    *,
    threshold: Annotated[
        float | None, Option(help="Of two classes, give the second from this probability on.")
    ] = None,
    coverage: Annotated[
        float | None, Option(help="The share of true values within lower and upper; default 0.9.")
    ] = None,
    table_flags: TableFlags,
) -> None:
    """Write CSV to standard output, a row of predictions for each row of the table.

    \b
    Examples:
      jaxnet predict plants.jaxnet new-plants.csv > species.csv
      jaxnet predict sales.jaxnet next-week.csv --coverage 0.8
    """
    options = read_options(table_flags)
    from jaxnet.storage.spreadsheet import to_csv
    from jaxnet.tabular.ensemble.model import TableModel
    from jaxnet.tabular.ensemble.new_rows import read_new_rows

    fitted = getattr(jn.load(model), "model_", None)
    if not isinstance(fitted, TableModel):
        raise ValueError(f"{model} holds no table model; jaxnet fit --out saves one")
    table = read_new_rows(file, options, fitted)
    cells = fitted.schema.cells(table.frame)
    answers = fitted.answers(cells, threshold, coverage)
    for note in table.notes:
        print(note, file=sys.stderr)
    for surprise in fitted.experience.surprises(cells, fitted.schema):
        where = _some([table.lines[row] for row in surprise.rows])
        print(f"warning: {surprise} (line {where})", file=sys.stderr)
    if skipped := sorted({*range(table.lines[0], table.lines[-1])} - {*table.lines}):
        print(f"No row starts on line {_some(skipped)}, so it has no answer.", file=sys.stderr)
    sys.stdout.write(to_csv(answers))


def _some(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:_MOST_LINES])) + ("..." if len(lines) > _MOST_LINES else "")
