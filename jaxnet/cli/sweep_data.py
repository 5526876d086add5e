"""What `jaxnet sweep` learns from: a built-in task, or a table."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags, read_options

if TYPE_CHECKING:
    from jaxnet.tabular.features.sweep_inputs import SweepData

DATA_HELP = (
    "A table's file (with --target), or xor, xnor, and, or, nand, nor, parity, spirals, circles, "
    "modular_addition or sine. A size may follow: parity:4, spirals:400, modular_addition:13."
)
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


def from_table(
    path: str, target: str, roles: dict[str, Any], folds: int | None, flags: TableFlags
) -> "SweepData":
    """`roles` are the flags that say what to do with columns. Prints what was decided."""
    if "group" in roles and folds is None:
        raise ValueError("--group keeps rows together in a fold, so it needs --folds")
    options = read_options(flags)
    from jaxnet.tabular.features.problem import pose
    from jaxnet.tabular.features.sweep_inputs import sweep_data
    from jaxnet.tabular.reading import read_table
    from jaxnet.tabular.reading.labels import quote

    table = read_table(path, options)
    problem = pose(table.frame, target, **roles)
    data = sweep_data(problem, folds)
    notes = [f"Left out column {quote(name)}: {why}." for name, why in problem.left_out.items()]
    notes += problem.notes
    if problem.task == "numbers":
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
    print(*table.notes, *notes, sep="\n", file=sys.stderr)
    return data
