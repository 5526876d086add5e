"""`jaxnet fit`: from a table to a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import jaxnet as jn
from jaxnet.cli.outputs import check_outputs
from jaxnet.cli.table_flags import (
    Group,
    Ignore,
    Keep,
    TableFlags,
    Task,
    read_options,
    with_table_flags,
)

if TYPE_CHECKING:
    from jaxnet.tabular.account import Blocks
    from jaxnet.tabular.fitting import Fit


@with_table_flags
def fit(
    file: Annotated[Path, Argument(help="A table: CSV, TSV, xlsx or Parquet.")],
    *,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path | None, Option(help="Save the model here, for predict.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    task: Task = None,
    ignore: Ignore = None,
    keep: Keep = None,
    group: Group = None,
    time: Annotated[str | None, Option(help="Train only on the past, by this column.")] = None,
    folds: Annotated[int, Option(help="Folds, and so members of the ensemble.")] = 10,
    steps: Annotated[int | None, Option(help="Updates a network; by default 2048 or more.")] = None,
    seed: Annotated[int, Option(help="Decides the folds and the starting weights.")] = 0,
    table_flags: TableFlags,
) -> None:
    """Train an ensemble on a table, and say how good it is.

    \b
    Examples:
      jaxnet fit plants.csv --target species --out plants.jaxnet --report plants.html
      jaxnet fit sales.xlsx --target units --time date --ignore revenue --out sales.jaxnet
    """
    check_outputs({"--out": out, "--report": report}, inputs=(file,))
    options = read_options(table_flags)
    from jaxnet.tabular.problem import pose
    from jaxnet.tabular.reading import read_table

    table = read_table(file, options)
    problem = pose(
        table.frame, target, task, keep=keep or (), ignore=ignore or (), group=group, time=time
    )
    from jaxnet.tabular import account
    from jaxnet.tabular.fitting import fit_table
    from jaxnet.tabular.new_rows import with_conventions
    from jaxnet.tabular.schema import Schema
    from jaxnet.tabular.settings import Settings

    settings = Settings(folds=folds, steps=steps, seed=seed)
    read = _show(account.what_was_read(table, problem))
    fitted = fit_table(
        problem.features,
        Schema.as_read(problem.features),
        problem.target.to_numpy(),
        problem.task,
        settings,
        groups=problem.groups,
        times=problem.times,
    )
    if out:
        jn.save(out, with_conventions(fitted.model, table))
    scores = _show(account.how_good(fitted, problem))
    columns = _show(account.what_matters(fitted))
    if report:
        title = f"Predicting {problem.target.name} from {file.name}"
        _write_report(report, title, fitted, scores, columns, read)
        print(f"Wrote the report to {report}.")
    print(f"Saved the model to {out}." if out else "The model was not saved: --out FILE saves it.")


def _show(blocks: "Blocks") -> "Blocks":
    for block in blocks:
        if isinstance(block, str):
            print(block)
            continue
        rows = [list(block.columns), *block.to_numpy().tolist()]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        for row in rows:
            print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
    print(flush=True)
    return blocks


def _write_report(
    path: Path, title: str, fitted: "Fit", scores: "Blocks", columns: "Blocks", read: "Blocks"
) -> None:
    from jaxnet.analysis.page import Section, write_page
    from jaxnet.tabular.pictures import answers_against_truth

    sections = [
        Section("How good it is", [*scores, answers_against_truth(fitted)]),
        Section("What matters", columns),
        Section("What was read", read),
    ]
    write_page(path, title, sections)
