"""What `jaxnet fit`, `predict` and `sweep` do with a table's file.

`flags` has the reader's flags, and `roles` the flags that choose columns and folds, by name.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from jaxnet.tabular.ensemble.fitting import fit_table
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import DEFAULT_COVERAGE
from jaxnet.tabular.features.problem import Problem, define_problem
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.sweep_inputs import SweepData, sweep_data
from jaxnet.tabular.reading import ReadOptions, Table, read_table
from jaxnet.tabular.reading.labels import condensed, find_column, line_list, quote
from jaxnet.tabular.report.fit_report import FitReport, left_out
from jaxnet.tabular.report.predictions import class_table, score_lines

Flags = dict[str, Any]


def fit_file(path: Path, target: str, roles: Flags, flags: Flags, **settings: Any) -> FitReport:
    """`settings` are `folds`, `steps` and `seed`."""
    table, problem = _read_problem(path, target, roles, flags)
    schema = Schema.of(problem.features, table.conventions, problem.target)
    data = problem.features, schema, problem.target.to_numpy(), problem.task
    fit = fit_table(*data, Settings(**settings), progress=True, **problem.fold_options)
    return FitReport(path.name, table, problem, fit)


def predict_file(
    model: TableModel,
    path: Path,
    flags: Flags,
    *,
    carry: list[str],
    threshold: float | None,
    positive: str | None,
    coverage: float | None,
) -> tuple[pd.DataFrame, list[str]]:
    """A row of predictions for each row of the file, and notes and warnings for the user."""
    labels, schema = model.labels, model.schema
    if labels and coverage is not None:
        raise ValueError("--coverage is for a model of numbers, and this one predicts classes")
    if not labels and (threshold, positive) != (None, None):
        raise ValueError("--threshold and --positive are for classes; this model predicts numbers")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage

    table = schema.read(path, ReadOptions.from_flags(flags))
    cells, lines = model.cells(table.frame), table.lines
    if labels:
        output = class_table(labels, model.outputs(cells), threshold, positive)
    else:
        prediction, (lower, upper) = model.estimate(cells, coverage)
        output = pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper})
    names = list(dict.fromkeys(find_column(table.frame.columns, name) for name in carry))
    if taken := [name for name in names if name in output]:
        raise ValueError(f"--carry would give two columns named {quote(taken)}; rename yours")

    notes = list(table.notes)
    for warning in model.warnings(cells, table.frame):
        notes.append(f"warning: {warning} (line {line_list([lines[r] for r in warning.rows])})")
    if skipped := sorted({*range(lines[0], lines[-1])} - {*lines}):
        notes.append(f"No row starts on line {line_list(skipped)}, so it has no answer.")
    notes = condensed(notes)
    if schema.target in table.frame:
        notes += score_lines(table.frame[schema.target], output, labels, coverage)
    return table.written[names].join(output) if names else output, notes


def read_for_sweep(
    path: str, target: str, roles: Flags, flags: Flags, folds: int | None
) -> tuple[SweepData, list[str]]:
    """The data for a sweep, and notes on how the table was read and split."""
    table, problem = _read_problem(Path(path), target, roles, flags)
    data, about_folds = sweep_data(problem, folds)
    notes = [*condensed(table.notes), *left_out(problem), *problem.notes, *about_folds]
    if problem.task == "numbers":
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
    return data, notes


def _read_problem(path: Path, target: str, roles: Flags, flags: Flags) -> tuple[Table, Problem]:
    table = read_table(path, ReadOptions.from_flags(flags), target=target)
    try:
        return table, define_problem(table.frame, target, **roles)
    except ValueError as error:
        if "encoding" in flags or not (guess := table.conventions.encoding):
            raise
        hint = f"the file is not UTF-8, and was read as {guess}; --encoding names another"
        raise ValueError(f"{error} ({hint})") from error
