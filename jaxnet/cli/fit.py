"""`jaxnet fit`: from a table to a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import jaxnet as jn
from jaxnet.cli.outputs import claim_outputs, try_each
from jaxnet.cli.sweep_data import COLUMN_FLAGS, IndependentRows, Time
from jaxnet.cli.table_flags import (
    GroupFlag,
    Ignore,
    Keep,
    TableFlags,
    TaskFlag,
    with_table_flags,
)
from jaxnet.system.interrupts import ctrl_c_deferred


@with_table_flags
def fit(
    context: Context,
    file: Annotated[Path, Argument(help="A table: CSV, TSV, xlsx or Parquet.")],
    *,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[
        Path | None, Option(help="Save the model here, for predict.", readable=False)
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.", readable=False)] = None,
    task: TaskFlag = None,
    ignore: Ignore = None,
    keep: Keep = None,
    group: GroupFlag = None,
    time: Time = None,
    independent_rows: IndependentRows = False,
    folds: Annotated[int, Option(help="Folds, and so members of the ensemble.")] = 10,
    steps: Annotated[int | None, Option(help="Updates a network; by default, to suit.")] = None,
    seed: Annotated[int, Option(help="Decides the folds and the starting weights.")] = 0,
    table_flags: TableFlags,
) -> None:
    """Train an ensemble on a table, and say how good it is.

    \b
    Examples:
      jaxnet fit plants.csv --target species --out plants.jaxnet --report plants.html
      jaxnet fit sales.xlsx --target units --time date --ignore revenue --out sales.jaxnet
    """
    given = locals()
    column_flags = {name: given[name] for name in COLUMN_FLAGS if given[name]}
    claim_outputs(context, {"--out": out, "--report": report}, inputs=(file,))
    from jaxnet.tabular import fit_file

    fitted = fit_file(file, target, column_flags, table_flags, folds=folds, steps=steps, seed=seed)
    written = [] if out else ["The model was not saved: --out FILE saves it."]

    def save(path: Path) -> None:
        with ctrl_c_deferred():
            jn.save(path, fitted.fit.model)
        written.append(f"Saved the model to {path}.")

    def write_report(path: Path) -> None:
        fitted.write_page(path)
        written.insert(0, f"Wrote the report to {path}.")

    try_each(
        lambda: save(out) if out else None,
        lambda: print(fitted.as_text(), end="", flush=True),
        lambda: write_report(report) if report else None,
        lambda: print(*written, sep="\n", flush=True),
    )
