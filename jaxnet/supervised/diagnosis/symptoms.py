"""The numbers that a diagnosis rests on: from a run's curves, its network and its data."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.stats.runs import RunRows
from jaxnet.supervised.diagnosis.inspection import Inspection, inspect
from jaxnet.supervised.diagnosis.scales import scales_of
from jaxnet.supervised.guessing import guessing_loss, linear_share
from jaxnet.supervised.result import RecipeResult
from jaxnet.supervised.single_runs import data_of
from jaxnet.training.data.batches import batch_layout
from jaxnet.training.preparation import pool_of

PerRun: TypeAlias = Float[np.ndarray, " runs"]

SYMPTOMS = (
    *("guessing_loss", "linear_share", "late_solvers", "recent_drop", "held_out_rise"),
    *Inspection._fields,
    *("rebound", "best_held_out_epoch", "input_scale", "target_scale"),
    *("total_decay", "decay_limit", "clip_factor"),
)
_FEWEST_PEERS = 10


def measure(result: RecipeResult, rows: RunRows) -> pd.DataFrame:
    """The `SYMPTOMS` of `rows`, a row for each run."""
    numbers = np.full((len(rows), len(SYMPTOMS)), np.nan)
    for alike in _similar_runs(result, rows):
        found = _examine(result, rows[alike])
        numbers[alike] = np.column_stack(np.broadcast_arrays(*(found[name] for name in SYMPTOMS)))
    numbers[:, SYMPTOMS.index("late_solvers")] = _late_solvers(result, rows)
    return pd.DataFrame(numbers, columns=SYMPTOMS)


def began_with_bad_gradient(result: RecipeResult, rows: RunRows) -> PerRun:
    """1 where the first loss was finite but not its gradient, which only users' code causes."""
    found = np.zeros(len(rows))
    for alike in _similar_runs(result, rows):
        some = rows[alike]
        if result.plan.has_own_functions(result.settings[some[0]], result.datasets[some[0]]):
            inspected = inspect(result, some, np.zeros(len(some)), at_start=True)
            found[alike] = inspected[:, Inspection._fields.index("bad_gradient")]
    return found


def _similar_runs(result: RecipeResult, rows: RunRows) -> list[Any]:
    """Group runs that differ only in floats, to examine together: a grid may have thousands."""
    keys = [result.plan.kinds[result.settings[rows]], result.datasets[rows], result.folds[rows]]
    return list(pd.Series(rows).groupby(keys).indices.values())


def _examine(result: RecipeResult, rows: RunRows) -> dict[str, PerRun | float]:
    """The symptoms of runs that share a dataset and a fold, and differ only in floats."""
    recipe = result.recipe(rows[0])
    recipes = [result.plan.settings[setting] for setting in result.settings[rows]]
    rate, momentum, decay, clip = np.array(
        [(r.learning_rate, r.momentum, r.weight_decay, r.clip_norm or np.inf) for r in recipes]
    ).T
    of_data = _data_symptoms(result, rows)
    steps = recipe.epochs * batch_layout(int(of_data.pop("rows")[0]), recipe.batch_size)[1]
    with np.errstate(all="ignore"):
        clip_factor = np.minimum(clip / result.runs["grad_norm"].to_numpy()[rows], 1)
        # Adam divides out the gradient's size, and so is blind to clipping.
        is_sgd = recipe.optimizer == "sgd"
        # Momentum widens the range of stable rates by this much.
        step = rate * clip_factor / (1 + momentum)
        step = np.where(is_sgd and recipe.schedule == "constant", step, np.nan)
        return {
            **of_data,
            "late_solvers": np.nan,
            "total_decay": rate * decay * steps,
            "decay_limit": 1 / decay,
            "clip_factor": clip_factor if is_sgd else np.nan,
            **_trend(result, rows),
            **_held_out_trend(result, rows),
            **dict(zip(Inspection._fields, inspect(result, rows, step).T, strict=True)),
        }


def _data_symptoms(result: RecipeResult, rows: RunRows) -> dict[str, PerRun]:
    """The symptoms that depend on the data: for each run, or once if runs share rows."""
    recipe, architecture = result.recipe(rows[0]), result.architecture(rows[0])
    is_linear = not recipe.model and all(f.name == "linear" for f in architecture.activations[:-1])
    found = []
    for data in data_of(result.plan, result.numbers(rows)):
        examples = pool_of(data, recipe, architecture, "float64")
        scales = scales_of(data, recipe, architecture)
        share = linear_share(examples) if is_linear else np.nan
        guessing = guessing_loss(examples, recipe.loss)
        found.append((len(data), guessing, share, scales.input_scale, scales.target_scale))
    names = "rows", "guessing_loss", "linear_share", "input_scale", "target_scale"
    return dict(zip(names, np.transpose(found), strict=True))


def _late_solvers(result: RecipeResult, rows: RunRows) -> PerRun:
    """Of the setting's runs that were unsolved a quarter of the way in, the share solved since."""
    epochs = np.array([setting.epochs for setting in result.plan.settings])[result.settings]
    solved_at = result.runs["solved_at"].to_numpy()
    waiting = ~(solved_at <= epochs / 4) & result.runs["solved"].notna().to_numpy()
    peers, solvers = (
        np.bincount(result.lines, counted)[result.lines[rows]]
        for counted in (waiting, waiting & np.isfinite(solved_at))
    )
    return np.where(peers >= _FEWEST_PEERS, solvers / np.maximum(peers, 1), np.nan)


def _trend(result: RecipeResult, rows: RunRows) -> dict[str, PerRun | float]:
    """By what share the loss fell since about halfway, and the most that it rose meanwhile."""
    epochs = result.recipe(rows[0]).epochs
    curves = result.curves["loss"][rows]
    recorded = ~np.isnan(curves).all(axis=0)
    earlier = np.flatnonzero((result.epochs < epochs) & recorded)
    if not len(earlier):
        return {"recent_drop": np.nan, "rebound": np.nan}
    halfway = earlier[abs(result.epochs[earlier] - epochs / 2).argmin()]
    recent = curves[:, halfway:][:, recorded[halfway:]]
    # With keep_best, the table's loss is from an earlier epoch than the curve's last.
    if not recorded[result.epochs == epochs].any():
        recent = np.column_stack([recent, result.runs["loss"].to_numpy()[rows]])
    least = np.minimum.accumulate(recent, axis=1)
    return {
        "recent_drop": (recent[:, 0] - recent[:, -1]) / np.maximum(abs(recent[:, 0]), 1e-30),
        "rebound": ((recent - least) / np.maximum(abs(least), 1e-30)).max(axis=1),
    }


def _held_out_trend(result: RecipeResult, rows: RunRows) -> dict[str, PerRun | float]:
    """By what share the held-out loss rose from its least; NaN unless the loss fell meanwhile."""
    recorded = ~np.isnan(result.curves["loss"][rows]).all(axis=0)
    if not (result.plan.holds_out and recorded.any()):
        return {"held_out_rise": np.nan, "best_held_out_epoch": np.nan}
    loss, held_out = (result.curves[name][rows][:, recorded] for name in ("loss", "test_loss"))
    best = np.arange(len(rows)), held_out.argmin(axis=1)
    rise = held_out[:, -1] / np.maximum(held_out[best], 1e-30) - 1
    return {
        "held_out_rise": np.where(loss[:, -1] < loss[best], rise, np.nan),
        "best_held_out_epoch": result.epochs[recorded][best[1]],
    }
