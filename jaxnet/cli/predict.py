"""`jaxnet predict`: from a model and a table to CSV."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags, read_options, with_table_flags

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet.tabular.features.experience import Surprise
    from jaxnet.tabular.reading import Table

_MOST_LINES = 5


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
    options = read_options(table_flags)
    from jaxnet.storage.spreadsheet import to_csv
    from jaxnet.tabular.ensemble.table_model import TableModel
    from jaxnet.tabular.report.account import as_lines, how_new_rows_fared
    from jaxnet.tabular.report.answers import USUAL_COVERAGE, class_labels, classes_for, numbers_for

    fitted = getattr(jn.load(model), "model_", None)
    if not isinstance(fitted, TableModel):
        raise ValueError(f"{model} holds no table model; jaxnet fit --out saves one")
    labels, schema = class_labels(fitted), fitted.schema
    if labels and coverage is not None:
        raise ValueError("--coverage is for a model of numbers, and this one predicts classes")
    if not labels and (threshold, positive) != (None, None):
        raise ValueError("--threshold and --positive are for classes; this model predicts numbers")
    coverage = USUAL_COVERAGE if coverage is None else coverage

    table = schema.read(file, options)
    cells = schema.cells(table.frame)
    if labels:
        answers = classes_for(fitted, cells, threshold, positive)
    else:
        answers = numbers_for(fitted, cells, coverage)
    output = _with_carried(answers, table, carry or [])
    remarks = _remarks(table, fitted.surprises(cells, table.frame))
    if schema.target in table.frame:
        truth = table.frame[schema.target]
        remarks += as_lines(how_new_rows_fared(truth, answers, labels, coverage))
    for remark in remarks:
        print(remark, file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    sys.stdout.write(to_csv(output))


def _with_carried(answers: "pd.DataFrame", table: "Table", carry: list[str]) -> "pd.DataFrame":
    from jaxnet.tabular.reading.labels import find_column, quote

    names = list(dict.fromkeys(find_column(table.frame.columns, name) for name in carry))
    if taken := [name for name in names if name in answers]:
        raise ValueError(f"--carry would give two columns named {quote(taken)}; rename yours")
    return table.written[names].reset_index(drop=True).join(answers) if names else answers


def _remarks(table: "Table", surprises: list["Surprise"]) -> list[str]:
    remarks = list(table.notes)
    for surprise in surprises:
        where = _some([table.lines[row] for row in surprise.rows])
        remarks.append(f"warning: {surprise} (line {where})")
    if skipped := sorted({*range(table.lines[0], table.lines[-1])} - {*table.lines}):
        remarks.append(f"No row starts on line {_some(skipped)}, so it has no answer.")
    return remarks


def _some(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:_MOST_LINES])) + ("..." if len(lines) > _MOST_LINES else "")
