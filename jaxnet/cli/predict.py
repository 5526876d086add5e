"""`jaxnet predict`: from a model and a table to CSV."""

import dataclasses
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
    from jaxnet.tabular.model import TableModel
    from jaxnet.tabular.reading import read_table

    fitted = getattr(jn.load(model), "model_", None)
    if not isinstance(fitted, TableModel):
        raise ValueError(f"{model} holds no table model; jaxnet fit --out saves one")
    options = dataclasses.replace(options, date_order=options.date_order or fitted.date_order)
    table = read_table(file, options, kinds=fitted.schema.kinds, usual_decimal=fitted.decimal)
    cells = fitted.schema.cells(table.frame)
    answers = fitted.answers(cells, threshold, coverage)
    for note in table.notes:
        print(note, file=sys.stderr)
    for surprise in fitted.experience.surprises(cells, fitted.schema):
        lines = [str(table.lines[row]) for row in surprise.rows[:_MOST_LINES]]
        where = ", ".join(lines) + ("..." if len(surprise.rows) > _MOST_LINES else "")
        print(f"warning: {surprise} (line {where})", file=sys.stderr)
    sys.stdout.write(to_csv(answers))
