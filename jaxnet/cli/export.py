"""`jaxnet export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

import jaxnet as jn
from jaxnet.cli.outputs import claim_outputs
from jaxnet.cli.recipe_flags import optax_optimizers
from jaxnet.cli.saved import check_row, setting_of
from jaxnet.stats.labels import count_of

if TYPE_CHECKING:
    from jaxnet import MLP
    from jaxnet.supervised.result import RecipeResult


def export(
    context: Context,
    file: Annotated[Path, Argument(help="A saved network, or a result that sweep --out saved.")],
    onnx: Annotated[
        Path | None, Argument(help="Where to write it; the same as --out.", readable=False)
    ] = None,
    *,
    out: Annotated[
        Path | None, Option(help="By default FILE, ending in .onnx.", readable=False)
    ] = None,
    where: Annotated[str | None, Option(help="A setting, such as hidden=8,solved=yes.")] = None,
    seed: Annotated[int | None, Option(help="Only this seed.")] = None,
    row: Annotated[list[int] | None, Option(help="A row of the runs. Repeat for more.")] = None,
) -> None:
    """Write a network as ONNX. Several runs of a sweep become an ensemble that averages them.

    \b
    Examples:
      jaxnet export net.jaxnet --out net.onnx
      jaxnet export xor.jaxnet --where hidden=8 --out ensemble.onnx
    """
    if onnx and out:
        raise ValueError("give the ONNX file once, with or without --out")
    if row and (where or seed is not None):
        raise ValueError("--row picks runs by itself, without --where or --seed")
    out = onnx or out or file.with_suffix(".onnx")
    claim_outputs(context, {"--out": out}, inputs=(file,))
    saved = jn.load(file, optax_optimizers())
    from jaxnet.supervised.result import RecipeResult

    if isinstance(saved, jn.SweepResult):
        if not isinstance(saved, RecipeResult):
            raise ValueError(f"{file} holds an experiment's runs, and only MLPs can be exported")
        saved = _chosen(saved, where, seed, row)
    elif not isinstance(saved, jn.MLP):
        raise ValueError(f"{file} holds a table model, which only jaxnet predict can use")
    elif where or row or seed is not None:
        raise ValueError(f"{file} holds a network, so there are no runs to pick from")
    jn.export(out, saved)
    print(f"Wrote {saved!r} to {out}.")


def _chosen(
    result: "RecipeResult", where: str | None, seed: int | None, rows: list[int] | None
) -> "MLP":
    if not rows:
        wanted = setting_of(result, where) if where else {}
        rows = result.where(**wanted | ({} if seed is None else {"seed": seed})).tolist()
        if not rows:
            raise ValueError("no run matches")
        if len(set(result.lines[rows])) > 1:
            raise ValueError(
                f"these runs differ in {' or '.join(result.keys)}: pick a setting with --where"
            )
    for row in rows:
        check_row(result, row)
    if result.recipe(rows[0]).model:
        raise ValueError("this sweep trained a model of your own, and only MLPs can be exported")
    diverged = result.runs["diverged"].to_numpy()
    sound = [row for row in rows if not diverged[row]]
    if not sound:
        raise ValueError("every one of these runs diverged")
    if len(sound) < len(rows):
        print(f"Left out {count_of(len(rows) - len(sound), 'run')} that diverged.", file=sys.stderr)
    if " --target" in result.environment.get("command", ""):
        print(
            "The network works on the table's columns as the sweep encoded and standardized them. "
            "For a model that takes the table itself, use jaxnet fit.",
            file=sys.stderr,
        )
    net: MLP = result.net(sound if len(sound) > 1 else sound[0])
    return net
