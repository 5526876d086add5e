"""What `jaxnet sweep` learns from: a built-in task, or a table."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags, read_options

if TYPE_CHECKING:
    from jaxnet.tabular.features.problem import Problem
    from jaxnet.tabular.features.sweep_inputs import SweepData
    from jaxnet.tabular.reading import Table

Time = Annotated[str | None, Option(help="Train only on the past, by this column.")]
IndependentRows = Annotated[
    bool,
    Option("--independent-rows", help="Split rows at random, despite near copies or time order."),
]

DATA_HELP = (
    "A table's file (with --target), or xor, xnor, and, or, nand, nor, parity, spirals, circles, "
    "modular_addition or sine. A size may follow: parity:4, spirals:400, modular_addition:13."
)
_FOLD_ROLES = ("group", "time", "independent_rows")
ROLES = ("task", "ignore", "keep", *_FOLD_ROLES)
_MOST_DIGITS = 15
_LOSS_FOR = {"modular_addition": "cross_entropy", "sine": "mse"}


def built_in(data: str, has_table_flags: bool) -> tuple["jn.Dataset", str]:
    """The task, and the loss that suits it."""
    name, _, size = data.replace("-", "_").partition(":")
    known = jn.datasets.BUILT_IN
    if has_table_flags or (name not in known and Path(data).exists()):
        raise ValueError("a table needs --target COLUMN, the column to predict")
    if name not in known:
        raise ValueError(f"{data!r} is not a file or a dataset; choose from {', '.join(known)}")
    if size and (name in jn.datasets.GATES or not size.isdecimal() or len(size) > _MOST_DIGITS):
        raise ValueError(f"{name} can't have the size {size!r}")
    return known[name](*([int(size)] if size else [])), _LOSS_FOR.get(name, "bce")


def read_problem(
    path: str | Path, target: str, roles: dict[str, Any], flags: TableFlags
) -> tuple["Table", "Problem"]:
    """`roles` are the flags that say what to do with columns."""
    options = read_options(flags)
    from jaxnet.tabular.features.problem import pose
    from jaxnet.tabular.reading import read_table

    table = read_table(path, options, target=target)
    try:
        return table, pose(table.frame, target, **roles)
    except ValueError as error:
        if options.encoding or not (guess := table.conventions.encoding):
            raise
        hint = f"the file is not UTF-8, and was read as {guess}; --encoding names another"
        raise ValueError(f"{error} ({hint})") from error


def from_table(
    path: str, target: str, roles: dict[str, Any], folds: int | None, flags: TableFlags
) -> "SweepData":
    """Prints what was decided."""
    for role in _FOLD_ROLES:
        if role in roles and folds is None:
            raise ValueError(f"--{role.replace('_', '-')} decides the folds, so it needs --folds")
    table, problem = read_problem(path, target, roles, flags)
    from jaxnet.tabular.features.sweep_inputs import sweep_data
    from jaxnet.tabular.reading.labels import quote

    data, about_folds = sweep_data(problem, folds)
    notes = [f"Left out column {quote(name)}: {why}." for name, why in problem.left_out.items()]
    notes += problem.notes + about_folds
    if problem.task == "numbers":
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
    print(*table.notes, *notes, sep="\n", file=sys.stderr)
    return data
