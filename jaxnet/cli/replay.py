"""`jaxnet replay`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import jaxnet as jn
from jaxnet.cli.saved import SavedSweep, check_row, open_sweep

if TYPE_CHECKING:
    from jaxnet import SweepResult
    from jaxnet.supervised.result import RecipeResult

_MOST_RUNS = 12
_MOST_LINES = 9


def replay(
    file: SavedSweep,
    seed: Annotated[int | None, Option(help="Show this seed, in every setting.")] = None,
    row: Annotated[int | None, Option(help="Show this row of the runs, counting from 0.")] = None,
) -> None:
    """Show one seed of a saved sweep: its loss along the way, its outputs, and how it ended.

    \b
    Example:
      jaxnet sweep xor --hidden 2 --out xor.jaxnet
      jaxnet replay xor.jaxnet --seed 17
    """
    if (seed is None) == (row is None):
        raise ValueError("say which run to show, with either --seed or --row")
    with open_sweep(file) as result:
        rows = _chosen_rows(result, seed, row)
        print("\n\n".join(_describe_run(result, each) for each in rows[:_MOST_RUNS]))
    if len(rows) > _MOST_RUNS:
        print(
            f"\n{len(rows) - _MOST_RUNS:,} more runs have this seed; next: --row {rows[_MOST_RUNS]}"
        )


def _chosen_rows(result: "SweepResult", seed: int | None, row: int | None) -> list[int]:
    if row is not None:
        check_row(result, row)
        return [row]
    rows: list[int] = result.where(seed=seed).tolist()
    if not rows:
        seeds = result.runs["seed"]
        raise ValueError(f"no run has seed {seed}; they go from {seeds.min()} to {seeds.max()}")
    return rows


def _describe_run(result: "SweepResult", row: int) -> str:
    import pandas as pd

    from jaxnet.analysis.selection import evenly
    from jaxnet.experiment.knobs import MissingFunctionError
    from jaxnet.stats.labels import describe
    from jaxnet.supervised.result import RecipeResult

    labels = {name: result.runs.at[row, name] for name in result.label_columns}
    curves = {name: pd.Series(c[row]) for name, c in result.curves.items() if c.ndim == 2}
    along = pd.DataFrame({result.unit: result.steps, **curves}).dropna(
        subset=list(curves), how="all"
    )
    along = along.iloc[evenly(len(along), _MOST_LINES)]
    parts = [f"Row {row}: {describe(labels)}"]
    if len(along):
        parts.append(along.to_string(index=False, float_format="{:.4g}".format))
    if not isinstance(result, RecipeResult):
        numbers = result.runs.drop(columns=result.label_columns).iloc[[row]]
        return "\n\n".join([*parts, numbers.to_string(index=False, float_format="{:.4g}".format)])
    try:
        parts += _describe_outcome(result, row)
    except MissingFunctionError as error:
        parts.append(f"Only Python can show its outputs and how it ended, as {error}.")
    return "\n\n".join(parts)


def _describe_outcome(result: "RecipeResult", row: int) -> list[str]:
    import numpy as np
    import pandas as pd

    net = result.net(row) if result.plan.keep_nets else result.replay(row).net
    data = result.data(row).take(slice(_MOST_LINES - 1))
    examples = {"inputs": data.x} if data.x.shape[1] <= _MOST_LINES else {}
    examples["target"] = data.y
    outputs = result.outputs(row, data.x, net)
    if outputs.shape[1] > 1 and data.y.size == len(data):
        examples["predicted"] = outputs.argmax(axis=1)
    else:
        examples["output"] = outputs
    cells = {
        name: [" ".join(f"{value:.3g}" for value in np.ravel(line)) for line in table]
        for name, table in examples.items()
    }

    parts = []
    if result.plan.keep_best:
        best = result.runs.at[row, "best_epoch"]
        parts.append(
            f"At its best epoch, {best!s}:" if result.plan.keep_nets else "At its last epoch:"
        )
    parts.append(pd.DataFrame(cells).to_string(index=False))
    if result.plan.keep_nets:
        ending = jn.diagnose(result, [row]).fillna({"cause": "levelled off"}).iloc[0]
        parts.append(f"{ending['cause']}: {ending['evidence']} {ending['remedy']}".strip())
    return parts
