"""What `jaxnet sweep` learns from: a built-in task, or a table."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import jaxnet as jn
from jaxnet.cli.table_flags import TableFlags

if TYPE_CHECKING:
    from jaxnet.tabular import SweepData

Time = Annotated[str | None, Option(help="Train only on the past, by this column.")]
IndependentRows = Annotated[
    bool,
    Option("--independent-rows", help="Split rows at random, whatever ties them together."),
]

DATA_HELP = (
    "A table's file (with --target), or xor, xnor, and, or, nand, nor, parity, spirals, circles, "
    "modular_addition or sine. A size may follow: parity:4, spirals:400, modular_addition:13."
)
_FOLD_FLAGS = ("group", "time", "independent_rows")
COLUMN_FLAGS = ("task", "ignore", "keep", *_FOLD_FLAGS)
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
    path: str, target: str, column_flags: dict[str, Any], folds: int | None, flags: TableFlags
) -> "SweepData":
    """Read a table for a sweep, and print the notes on how it was read."""
    for flag in _FOLD_FLAGS:
        if flag in column_flags and folds is None:
            raise ValueError(f"--{flag.replace('_', '-')} decides the folds, so it needs --folds")
    from jaxnet.tabular import read_for_sweep

    data, notes = read_for_sweep(path, target, column_flags, flags, folds)
    print(*notes, sep="\n", file=sys.stderr)
    return data
