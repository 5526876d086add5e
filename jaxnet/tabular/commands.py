"""What `jaxnet fit`, `predict` and `sweep` do with a table's file.

`flags` are the reader's, and `roles` say what to do with columns. Both go by the flags' names.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from jaxnet.tabular.ensemble.fitting import fit_table
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.features.problem import Problem, pose
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.sweep_inputs import SweepData, sweep_data
from jaxnet.tabular.reading import ReadOptions, Table, read_table
from jaxnet.tabular.reading.labels import find_column, quote
from jaxnet.tabular.reading.remarks import condensed
from jaxnet.tabular.report.account import Account, as_lines, how_new_rows_fared, left_out
from jaxnet.tabular.report.answers import USUAL_COVERAGE, class_labels, classes_for, numbers_for

Flags = dict[str, Any]

_MOST_LINES = 5


def fit_file(path: Path, target: str, roles: Flags, flags: Flags, **settings: Any) -> Account:
    """`settings` are `folds`, `steps` and `seed`."""
    table, problem = _read_problem(path, target, roles, flags)
    fit = fit_table(
        problem.features,
        Schema.of(problem.features, table.conventions, problem.target),
        problem.target.to_numpy(),
        problem.task,
        Settings(**settings),
        progress=True,
        **problem.ties,
    )
    return Account(path.name, table, problem, fit)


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
    """A row of answers for each row of the file, and remarks on them."""
    labels, schema = class_labels(model), model.schema
    if labels and coverage is not None:
        raise ValueError("--coverage is for a model of numbers, and this one predicts classes")
    if not labels and (threshold, positive) != (None, None):
        raise ValueError("--threshold and --positive are for classes; this model predicts numbers")
    coverage = USUAL_COVERAGE if coverage is None else coverage

    table = schema.read(path, ReadOptions.from_flags(flags))
    cells, lines = model.cells(table.frame), table.lines
    if labels:
        answers = classes_for(model, cells, threshold, positive)
    else:
        answers = numbers_for(model, cells, coverage)
    names = list(dict.fromkeys(find_column(table.frame.columns, name) for name in carry))
    if taken := [name for name in names if name in answers]:
        raise ValueError(f"--carry would give two columns named {quote(taken)}; rename yours")

    remarks = list(table.notes)
    for surprise in model.surprises(cells, table.frame):
        remarks.append(f"warning: {surprise} (line {_some([lines[r] for r in surprise.rows])})")
    if skipped := sorted({*range(lines[0], lines[-1])} - {*lines}):
        remarks.append(f"No row starts on line {_some(skipped)}, so it has no answer.")
    remarks = condensed(remarks)
    if schema.target in table.frame:
        truth = table.frame[schema.target]
        remarks += as_lines(how_new_rows_fared(truth, answers, labels, coverage))
    return table.written[names].join(answers) if names else answers, remarks


def read_for_sweep(
    path: str, target: str, roles: Flags, flags: Flags, folds: int | None
) -> tuple[SweepData, list[str]]:
    """With notes on what was decided."""
    table, problem = _read_problem(Path(path), target, roles, flags)
    data, about_folds = sweep_data(problem, folds)
    notes = [*condensed(table.notes), *left_out(problem), *problem.notes, *about_folds]
    if problem.task == "numbers":
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
    return data, notes


def _read_problem(path: Path, target: str, roles: Flags, flags: Flags) -> tuple[Table, Problem]:
    table = read_table(path, ReadOptions.from_flags(flags), target=target)
    try:
        return table, pose(table.frame, target, **roles)
    except ValueError as error:
        if "encoding" in flags or not (guess := table.conventions.encoding):
            raise
        hint = f"the file is not UTF-8, and was read as {guess}; --encoding names another"
        raise ValueError(f"{error} ({hint})") from error


def _some(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:_MOST_LINES])) + ("..." if len(lines) > _MOST_LINES else "")
