"""`jaxnet fit`: from a table to a model."""

import functools
import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import jaxnet as jn
from jaxnet.cli.outputs import claim_outputs, try_each
from jaxnet.cli.sweep_data import ROLES, IndependentRows, Time, read_problem
from jaxnet.cli.table_flags import (
    GroupFlag,
    Ignore,
    Keep,
    TableFlags,
    TaskFlag,
    with_table_flags,
)
from jaxnet.system.interrupts import ctrl_c_deferred

if TYPE_CHECKING:
    from jaxnet.tabular.ensemble.fitting import Fit
    from jaxnet.tabular.report.account import Blocks


@with_table_flags
def fit(
    context: Context,
    file: Annotated[Path, Argument(help="A table: CSV, TSV, xlsx or Parquet.")],
    *,
    target: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path | None, Option(help="Save the model here, for predict.")] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.")] = None,
    task: TaskFlag = None,
    ignore: Ignore = None,
    keep: Keep = None,
    group: GroupFlag = None,
    time: Time = None,
    independent_rows: IndependentRows = False,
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
    given = locals()
    roles = {name: given[name] for name in ROLES if given[name]}
    claim_outputs(context, {"--out": out, "--report": report}, inputs=(file,))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A letter that the terminal's encoding lacks must not cost the whole account.
        sys.stdout.reconfigure(errors="backslashreplace")
    table, problem = read_problem(file, target, roles, table_flags)
    from jaxnet.tabular.ensemble.fitting import fit_table
    from jaxnet.tabular.ensemble.settings import Settings
    from jaxnet.tabular.features.schema import Schema
    from jaxnet.tabular.report import account

    settings = Settings(folds=folds, steps=steps, seed=seed)
    read = account.what_was_read(table, problem)
    try_each(lambda: _show(read))
    fitted = fit_table(
        problem.features,
        Schema.of(problem.features, table.conventions, problem.target),
        problem.target.to_numpy(),
        problem.task,
        settings,
        progress=True,
        **problem.ties,
    )
    scores = functools.cache(lambda: account.how_good(fitted, problem))
    columns = functools.cache(lambda: account.what_matters(fitted))
    written = [] if out else ["The model was not saved: --out FILE saves it."]

    def save(path: Path) -> None:
        with ctrl_c_deferred():
            jn.save(path, fitted.model)
        written.append(f"Saved the model to {path}.")

    def write_report(path: Path) -> None:
        title = f"Predicting {problem.target.name} from {file.name}"
        _write_report(path, title, fitted, scores(), columns(), read)
        written.insert(0, f"Wrote the report to {path}.")

    try_each(
        lambda: save(out) if out else None,
        lambda: _show(scores()),
        lambda: _show(columns()),
        lambda: write_report(report) if report else None,
        lambda: print(*written, sep="\n", flush=True),
    )


def _show(blocks: "Blocks") -> None:
    from jaxnet.tabular.report.account import as_lines

    print(*as_lines(blocks), "", sep="\n", flush=True)


def _write_report(
    path: Path, title: str, fitted: "Fit", scores: "Blocks", columns: "Blocks", read: "Blocks"
) -> None:
    from jaxnet.analysis.page import Section, write_page
    from jaxnet.tabular.report.truth_plot import answers_against_truth

    sections = [
        Section("How good it is", [*scores, answers_against_truth(fitted)]),
        Section("What matters", columns),
        Section("What was read", read),
    ]
    write_page(path, title, sections)
