"""A bug, or bad luck? Why each run ended as it did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.analysis.guessing import examples_of, guessing_loss, linear_share
from jaxnet.analysis.inspection import Findings, inspect
from jaxnet.sweeps.result import SweepResult

REMEDIES = {
    "solved": "",
    "diverged": "Lower learning_rate, set clip_norm, or rescale the data.",
    "underpowered": "Add a hidden layer with a nonlinear activation, such as tanh.",
    "symmetric": "Start from random weights: units that start alike stay alike.",
    "dead_units": "Use leaky_relu or tanh, or more units; lower learning_rate if it is high.",
    "saturated": "Lower learning_rate or init_scale, or rescale the inputs; for classes, use bce.",
    "overfitting": "Train for fewer epochs, or use keep_best, weight_decay or fewer units.",
    "still_learning": "Train for more epochs, or raise learning_rate.",
    "stuck": "Try more units or other seeds, before more epochs.",
}
_EVIDENCE = {
    "solved": "Every output is within the tolerance, from epoch {solved_at:.0f} on.",
    "diverged": "The weights or the loss became infinite or NaN.",
    "underpowered": "The network is linear, and a line explains {linear_share:.0%} of the targets.",
    "symmetric": "All the units of a hidden layer have the same weights.",
    "dead_units": "{dead_share:.0%} of a layer's units are off for every row.",
    "saturated": (
        "{saturated_share:.0%} of a layer's activations and {pinned_outputs:.0%} of the wrong "
        "outputs are pinned at a limit."
    ),
    "overfitting": "The held-out loss rose {held_out_rise:.0%} from its best, as the loss fell.",
    "still_learning": (
        "The loss is {loss:.3g}. Its drop in the last half: {recent_drop:.2%}. Slow runs of this "
        "setting that went on to solve: {late_solvers:.0%}."
    ),
    "stuck": "The loss is {loss:.3g}, and the unsolved rows are no longer getting better.",
    None: "The loss levelled off at {loss:.3g}.",
}
_FEWEST_PEERS = 10
_NO_TOLERANCE = "Give the sweep a tolerance, to say whether that counts as solved."
_NUMBERS = (
    "guessing_loss",
    "linear_share",
    "late_solvers",
    "recent_drop",
    "held_out_rise",
    *Findings._fields,
)


def diagnose(result: SweepResult, rows: int | Sequence[int] | None = None) -> pd.DataFrame:
    """A row per run (or for each of `rows`): its `cause`, the `evidence` and a `remedy`.

    The numbers behind the evidence are columns too, and are filled in for unsolved runs. Where
    the sweep had no tolerance, a run that levels off at a loss better than guessing has no cause.
    """
    runs = result.runs if rows is None else result.runs.iloc[np.atleast_1d(rows)]
    solved = runs["solved"].to_numpy(bool, na_value=False)
    numbers = np.full((len(runs), len(_NUMBERS)), np.nan)
    unexplained = np.flatnonzero(~solved & ~runs["diverged"].to_numpy())
    if len(unexplained) and not result.plan.keep_nets:
        raise ValueError("a diagnosis needs the networks: sweep without keep_nets=False")
    picked = runs.index.to_numpy()[unexplained]
    folds = runs["fold"].to_numpy()[unexplained] if "fold" in runs else np.zeros_like(picked)
    for _, alike in pd.Series(unexplained).groupby([result.lines[picked], folds]):
        numbers[alike] = _examine(result, runs.index.to_numpy()[alike])

    facts = runs.assign(**dict(zip(_NUMBERS, numbers.T, strict=True)))
    causes = _causes(facts, solved)
    needed: list[Any] = facts[["solved_at", "loss", *_NUMBERS]].to_dict("records")
    words = {
        "cause": causes,
        "evidence": [
            _EVIDENCE[cause].format_map(values).replace("nan%", "unknown")
            for cause, values in zip(causes, needed, strict=True)
        ],
        "remedy": [REMEDIES.get(cause, _NO_TOLERANCE) for cause in causes],
    }
    table = runs[result.label_columns].assign(**words)
    return pd.concat([table, facts[["loss", *_NUMBERS]]], axis=1)


def _examine(result: SweepResult, rows: Int[np.ndarray, " runs"]) -> Float[np.ndarray, "runs n"]:
    """The numbers for runs of one setting on the same training rows."""
    recipe, examples = result.recipe(rows[0]), examples_of(result, rows[0])
    is_linear = all(f.name == "linear" for f in result.architecture(rows[0]).activations[:-1])
    linear = linear_share(examples) if is_linear else np.nan
    shared = guessing_loss(examples, recipe.loss), linear, _late_solvers(result, rows[0])
    return np.column_stack(
        [
            np.tile(shared, (len(rows), 1)),
            _recent_drop(result, rows),
            _held_out_rise(result, rows),
            inspect(result, rows, examples),
        ]
    )


def _late_solvers(result: SweepResult, row: int) -> float:
    """Of the setting's runs that were unsolved a quarter of the way in, the share solved since."""
    if pd.isna(result.runs["solved"].iloc[row]):
        return np.nan
    first, last = np.searchsorted(result.lines, result.lines[row] + np.arange(2))
    solved_at = result.runs["solved_at"].to_numpy()[first:last]
    waiting = solved_at[~(solved_at <= result.recipe(row).epochs / 4)]
    return float(np.isfinite(waiting).mean()) if len(waiting) >= _FEWEST_PEERS else np.nan


def _recent_drop(result: SweepResult, rows: Int[np.ndarray, " runs"]) -> Float[np.ndarray, " runs"]:
    """By what share the loss fell since about halfway; NaN if nothing earlier was recorded."""
    epochs = result.recipe(rows[0]).epochs
    curves = result.curves["loss"][rows]
    earlier = np.flatnonzero((result.epochs < epochs) & ~np.isnan(curves).all(axis=0))
    if not len(earlier):
        return np.full(len(rows), np.nan)
    then = curves[:, earlier[abs(result.epochs[earlier] - epochs / 2).argmin()]]
    # With keep_best, the table's loss is from an earlier epoch than the curve's last.
    at_end = result.epochs == epochs
    now = curves[:, at_end][:, 0] if at_end.any() else result.runs["loss"].to_numpy()[rows]
    return np.asarray((then - now) / np.maximum(abs(then), 1e-30))


def _held_out_rise(
    result: SweepResult, rows: Int[np.ndarray, " runs"]
) -> Float[np.ndarray, " runs"]:
    """By what share the held-out loss rose from its least; NaN unless the loss fell meanwhile."""
    recorded = ~np.isnan(result.curves["loss"][rows]).all(axis=0)
    if not (result.plan.holds_out and recorded.any()):
        return np.full(len(rows), np.nan)
    loss, held_out = (result.curves[name][rows][:, recorded] for name in ("loss", "test_loss"))
    best = np.arange(len(rows)), held_out.argmin(axis=1)
    rise = held_out[:, -1] / np.maximum(held_out[best], 1e-30) - 1
    return np.where(loss[:, -1] < loss[best], rise, np.nan)


def _causes(facts: pd.DataFrame, solved: np.ndarray) -> list[Any]:
    """The first cause that fits. A comparison with a missing number doesn't fit."""
    f = {name: facts[name].to_numpy(float) for name in (*_NUMBERS, "loss", "grad_norm")}
    near_guessing = f["loss"] > 0.8 * f["guessing_loss"]
    moving = f["grad_norm"] > 0.003 * f["loss"]
    # A loss can also fall because solved rows grow surer, which solves nothing more.
    gaining = ~(f["recent_drop"] <= 0.01) & (f["pull"] > 0.25) & moving
    leaving_plateau = ~(f["recent_drop"] <= -0.001) & near_guessing & moving
    # Adam can break out long after the gradient has faded. The other seeds show whether it does.
    like_late_solvers = ~moving & (f["late_solvers"] > np.where(f["pull"] > 0.25, 0.02, 0.2))
    fits = [
        ("diverged", facts["diverged"].to_numpy()),
        ("solved", solved),
        ("underpowered", f["linear_share"] < 0.01),
        ("symmetric", f["symmetric"] == 1),
        ("dead_units", f["live_units"] <= 1),
        ("saturated", (f["saturated_share"] >= 0.8) | (f["pinned_outputs"] > 0.5) & ~gaining),
        ("overfitting", f["held_out_rise"] > 0.2),
        ("still_learning", gaining | leaving_plateau | like_late_solvers),
        ("underpowered", (f["linear_share"] >= 0) & (f["loss"] > 0.95 * f["guessing_loss"])),
        ("dead_units", f["dead_share"] >= 1 / 3),
        ("stuck", facts["solved"].notna().to_numpy() | (f["loss"] > 0.95 * f["guessing_loss"])),
    ]
    names = [name for name, _ in fits] + [None]
    first = np.select([where for _, where in fits], range(len(fits)), default=len(fits))
    return [names[index] for index in first]
