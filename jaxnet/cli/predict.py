"""`jaxnet predict`: from a model and a table to CSV."""

import io
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags, with_table_flags


@with_table_flags
def predict(
    model: Annotated[Path, Argument(help="A file that fit saved.")],
    file: Annotated[Path, Argument(help="A table with the model's columns, in any order.")],
    *,
    carry: Annotated[
        list[str] | None, Option(help="A column, such as an identifier, to copy. Repeat for more.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Give the positive class from this probability on.")
    ] = None,
    positive: Annotated[
        str | None, Option(help="The class that --threshold is for, unless it is 1, yes or true.")
    ] = None,
    coverage: Annotated[
        float | None, Option(help="The share of true values within lower and upper; default 0.9.")
    ] = None,
    table_flags: TableFlags,
) -> None:
    """Write CSV to standard output, a row of predictions for each row of the table.

    If the table has the target, their scores go to standard error.

    \b
    Examples:
      jaxnet predict plants.jaxnet new-plants.csv --carry id > species.csv
      jaxnet predict sales.jaxnet next-week.csv --coverage 0.8
      jaxnet predict pumps.jaxnet today.csv --threshold 0.1 --positive faulty
    """
    from jaxnet.storage.spreadsheet import to_csv
    from jaxnet.tabular import predict_file

    if (fitted := getattr(jn.load(model), "model_", None)) is None:
        raise ValueError(f"{model} holds no table model; jaxnet fit --out saves one")
    output, notes = predict_file(
        fitted,
        file,
        table_flags,
        carry=carry or [],
        threshold=threshold,
        positive=positive,
        coverage=coverage,
    )
    for note in notes:
        print(note, file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(to_csv(output))
