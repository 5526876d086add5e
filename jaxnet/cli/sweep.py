"""`jaxnet sweep`."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

import jaxnet as jn
from jaxnet.cli.arguments import is_first_host, parsed_arguments
from jaxnet.cli.compare import Maximize, Minimize, print_findings
from jaxnet.cli.outputs import try_each
from jaxnet.cli.recipe_flags import OPTAX_OPTIMIZERS
from jaxnet.cli.sweep_data import DATA_HELP, IndependentRows, Time
from jaxnet.cli.table_flags import GroupFlag, Ignore, Keep, TableFlags, TaskFlag, with_table_flags
from jaxnet.storage.atomic import is_stream
from jaxnet.system.interrupts import ctrl_c_deferred

if TYPE_CHECKING:
    import pandas as pd

    from jaxnet import SweepInterrupted, SweepResult

Texts = list[str] | None

# A sweep that is stopped sooner is quicker to repeat than to resume.
_SECONDS_WORTH_SAVING = 10


@with_table_flags
def sweep(
    context: Context,
    data: Annotated[str, Argument(help=f"{DATA_HELP} Or FILE.py:NAME, for your own experiment.")],
    *,
    seeds: Annotated[int, Option(help="Runs of each setting.")] = 100,
    hidden: Annotated[Texts, Option(help="Widths: 8 (default), 16,16 or none.")] = None,
    activation: Annotated[
        Texts, Option(help="tanh (default), sigmoid, relu, leaky_relu, gelu, silu or linear.")
    ] = None,
    output: Annotated[Texts, Option(help="The last activation; by default the loss's.")] = None,
    loss: Annotated[
        Texts, Option(help="bce, cross_entropy, mse, hinge or perceptron; by default the data's.")
    ] = None,
    initializer: Annotated[Texts, Option(help="glorot, he, lecun, uniform or zeros.")] = None,
    init_scale: Annotated[Texts, Option(help="A factor on the starting weights.")] = None,
    optimizer: Annotated[
        Texts, Option(help=f"adam (default), sgd, or optax's {', '.join(OPTAX_OPTIMIZERS)}.")
    ] = None,
    learning_rate: Annotated[Texts, Option(help="Default 0.05.")] = None,
    momentum: Annotated[Texts, Option(help="For sgd.")] = None,
    weight_decay: Annotated[Texts, Option(help="For adam.")] = None,
    schedule: Annotated[
        Texts, Option(help="constant (default), linear, cosine or warmup_cosine.")
    ] = None,
    clip_norm: Annotated[Texts, Option(help="The gradient's largest norm, or none.")] = None,
    epochs: Annotated[Texts, Option(help="Default 2000.")] = None,
    batch_size: Annotated[Texts, Option(help="Rows for each update, or all (default).")] = None,
    shuffle: Annotated[Texts, Option(help="yes (default) or no.")] = None,
    dtype: Annotated[Texts, Option(help="float32 (default) or float64.")] = None,
    assignments: Annotated[
        Texts, Option("--set", metavar="KNOB=VALUE", help="A knob of yours. Repeat for a grid.")
    ] = None,
    data_name: Annotated[
        str | None, Option("--data", help="The variable of FILE.py that holds the data.")
    ] = None,
    minimize: Minimize = None,
    maximize: Maximize = None,
    until: Annotated[str | None, Option(help="solved, to stop each run once it is.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate on this many folds.")] = None,
    keep_best: Annotated[bool, Option(help="Report each run at its best record.")] = False,
    keep_nets: Annotated[bool, Option(help="Keep the networks, which diagnosis needs.")] = True,
    tolerance: Annotated[float | None, Option(help="The largest error of a solved run.")] = None,
    csv: Annotated[Path | None, Option(help="Write a row per run here.", readable=False)] = None,
    report: Annotated[Path | None, Option(help="Write an HTML page here.", readable=False)] = None,
    out: Annotated[
        Path | None, Option(help="Save the result here, for replay or load.", readable=False)
    ] = None,
    checkpoint: Annotated[Path | None, Option(help="A folder to save and resume in.")] = None,
    backend: Annotated[str, Option(help="kernel (jaxnet's compiler), xla or auto.")] = "auto",
    device: Annotated[str | None, Option(help="cpu or gpu.")] = None,
    target: Annotated[str | None, Option(help="A table's column to predict.")] = None,
    task: TaskFlag = None,
    ignore: Ignore = None,
    keep: Keep = None,
    group: GroupFlag = None,
    time: Time = None,
    independent_rows: IndependentRows = False,
    table_flags: TableFlags,
) -> None:
    """Train every setting with many seeds. Repeat any flag from --hidden to --dtype for a grid.

    \b
    Examples:
      jaxnet sweep xor --hidden 2 --hidden 8 --seeds 500 --csv runs.csv --report report.html
      jaxnet sweep parity:4 --hidden 16,16 --optimizer adam --optimizer lion --out parity.jaxnet
      jaxnet sweep plants.csv --target species --folds 5 --epochs 200 --seeds 20
      jaxnet sweep study.py:run --set rate=0.01 --set rate=0.1 --maximize reward
    """
    given = locals()
    with parsed_arguments(given) as (recipe, dataset, grid, options):
        started = monotonic()
        try:
            result = jn.sweep(recipe, dataset, seeds, grid, **options)
        except jn.SweepInterrupted as stopped:
            stopped.result.environment["command"] = context.obj
            # A report takes seconds to draw, so the runs that it would show are saved instead.
            if report and not out and not is_stream(report):
                out = report.with_suffix(".jaxnet")
            is_long = monotonic() - started >= _SECONDS_WORTH_SAVING
            try_each(
                partial(_keep_unfinished, stopped.result, csv, out),
                partial(_say_how_to_resume, stopped, checkpoint, is_long),
            )
            raise Exit(130) from None
        result.environment["command"] = context.obj
        # Every host of a cluster has the whole result, so only the first reports it.
        if not is_first_host():
            return
        try_each(
            lambda: save_outputs(result, result.runs, csv, out),
            lambda: print(result, end="\n\n", flush=True),
            lambda: print_findings(result),
            lambda: jn.report(result, report) if report else None,
        )


def save_outputs(result: object, runs: "pd.DataFrame", csv: Path | None, out: Path | None) -> None:
    with ctrl_c_deferred():
        from jaxnet.storage.spreadsheet import write_csv

        try_each(
            lambda: jn.save(out, result) if out else None,
            lambda: write_csv(csv, runs) if csv else None,
        )


def _keep_unfinished(result: "SweepResult", csv: Path | None, out: Path | None) -> None:
    csv, out = (path and _partial_path(path) for path in (csv, out))
    said = [f"Stopped after {len(result):,} of {result.plan.size:,} runs."]
    if len(result):
        try_each(
            lambda: save_outputs(result, result.runs, csv, out), lambda: print(result, flush=True)
        )
        said += [f"They are in {path}." for path in (csv, out) if path]
    print(*said, file=sys.stderr)


def _say_how_to_resume(stopped: "SweepInterrupted", checkpoint: Path | None, is_long: bool) -> None:
    if checkpoint:
        print("Repeat the command to go on.", file=sys.stderr)
    elif is_long:
        with ctrl_c_deferred():
            folder = tempfile.mkdtemp(prefix="jaxnet-progress-")
            stopped.save_checkpoint(folder)
        print(f"To go on, repeat the command with --checkpoint {folder}", file=sys.stderr)
    else:
        print("--checkpoint lets a sweep go on later.", file=sys.stderr)


def _partial_path(path: Path) -> Path:
    """The file for an interrupted sweep, named so that it never overwrites a finished one."""
    return path if is_stream(path) else path.with_stem(f"{path.stem}.partial")
