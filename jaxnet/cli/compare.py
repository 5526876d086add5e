"""`jaxnet compare`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import jaxnet as jn
from jaxnet.cli.outputs import claim_outputs, try_each
from jaxnet.cli.runs_file import read_runs
from jaxnet.cli.saved import is_saved, open_sweep, setting_of
from jaxnet.cli.table_flags import TableFlags, with_table_flags

if TYPE_CHECKING:
    from jaxnet import Runs

Maximize = Annotated[list[str] | None, Option(help="A metric of which more is better.")]
Minimize = Annotated[list[str] | None, Option(help="A metric of which less is better.")]


@with_table_flags
def compare(
    context: Context,
    file: Annotated[Path, Argument(help="A result that sweep --out saved, or any table of runs.")],
    sides: Annotated[
        list[str] | None,
        Argument(help="Two settings, each as FIELD=VALUE, or several of those joined by commas."),
    ] = None,
    *,
    metric: Annotated[
        str | None, Option(help="A column such as solved, loss or test_accuracy.")
    ] = None,
    statistic: Annotated[str, Option(help="mean, median or iqm, for two sides.")] = "mean",
    report: Annotated[Path | None, Option(help="Write an HTML page here.", readable=False)] = None,
    setting: Annotated[
        list[str] | None,
        Option(help="A table's column of settings. Without it, each column is a setting."),
    ] = None,
    seed: Annotated[str | None, Option(help="A table's column of seeds, to pair runs by.")] = None,
    data: Annotated[str | None, Option(help="A table's column of tasks.")] = None,
    step: Annotated[str | None, Option(help="A table's column of steps, if it is a log.")] = None,
    minimize: Minimize = None,
    maximize: Maximize = None,
    table_flags: TableFlags,
) -> None:
    """Say whether one setting beats another. With no sides, give the findings.

    \b
    Examples:
      jaxnet compare xor.jaxnet
      jaxnet compare xor.jaxnet hidden=3 hidden=2 --metric loss
      jaxnet compare xor.jaxnet hidden=16,16 optimizer=lion vs hidden=8 optimizer=adam
      jaxnet compare runs.csv --setting algorithm --seed seed --data env --maximize reward
    """
    written = _two_sides(sides) if sides else []
    claim_outputs(context, {"--report": report}, inputs=(file,))
    ids, directions = {"seed": seed, "data": data, "step": step}, directions_of(context)
    saved = is_saved(file)
    if not sides and (statistic != "mean" or (metric and saved)):
        raise ValueError("--metric and --statistic need two sides, such as hidden=3 hidden=2")
    if saved and (setting or table_flags or directions or any(ids.values())):
        raise ValueError(f"{file} is a saved sweep, so the flags for tables don't apply to it")
    with (
        open_sweep(file)
        if saved
        else nullcontext(read_runs(file, setting or [], ids, directions, table_flags))
    ) as runs:
        if written:
            a, b = (setting_of(runs, side) for side in written)
            print(jn.compare(runs, a, b, metric, statistic=statistic), flush=True)
        else:
            print_findings(runs, metric)
        try_each(lambda: jn.report(runs, report) if report else None)


def print_findings(runs: "Runs", metric: str | None = None) -> None:
    """Print the verdict at once, and then the causes of failure, which take longer to find."""
    found = jn.findings(runs, metric)
    print(found.verdict, flush=True)
    if found.failures.text:
        print(f"\n{found.failures.text}", flush=True)


def directions_of(context: Context) -> dict[str, list[str]]:
    """`--minimize` and `--maximize` in the order typed, as the first is the default metric."""
    given = context.params.items()
    return {way: list(names) for way, names in given if way in ("minimize", "maximize") and names}


def _two_sides(words: list[str]) -> list[str]:
    if "vs" in words:
        middle = words.index("vs")
        return [" ".join(words[:middle]), " ".join(words[middle + 1 :])]
    if len(words) != 2:
        raise ValueError(
            f"a comparison has two sides, not {len(words)}: write hidden=3 hidden=2, and join "
            "a side's fields with commas, or put vs between the sides"
        )
    return words
