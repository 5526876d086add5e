"""What can be achieved without a network: the baselines for a loss."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.experiment.knobs import MissingFunctionError
from jaxnet.network.losses import Loss, get_loss
from jaxnet.stats.intervals import Interval
from jaxnet.stats.metrics import CLEARLY_BELOW, Metric
from jaxnet.supervised.held_out import HELD_OUT
from jaxnet.supervised.single_runs import data_of
from jaxnet.training.data.batches import Pool
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.task import tasks_among
from jaxnet.training.preparation import pool_of

if TYPE_CHECKING:
    from jaxnet.supervised.result import RecipeResult

_RUNS_SAMPLED = 4


def examples_of(result: "RecipeResult", row: int) -> Pool:
    """A run's training rows, with the targets as its loss sees them."""
    return next(examples_of_each(result, np.array([row])))


def examples_of_each(result: "RecipeResult", rows: Int[np.ndarray, " runs"]) -> Iterator[Pool]:
    """`examples_of` for runs on one dataset and fold that differ only in floats; once if shared."""
    recipe, architecture = result.recipe(rows[0]), result.architecture(rows[0])
    for data in data_of(result.plan, result.numbers(rows)):
        yield pool_of(data, recipe, architecture, "float64")


def guessing_loss(examples: Pool, loss: str | Loss) -> float:
    """The least loss of one answer for all rows; NaN for losses where that has no known form."""
    guessing = get_loss(loss).guessing
    y, weights = jax.device_get((examples.y, examples.weights))
    return guessing(y, weights) if guessing else np.nan


def guessing_levels(
    result: "RecipeResult", rows: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, " rows"]:
    """The loss of guessing for each run's rows and loss, or NaN where it isn't known."""
    levels, kinds = np.full(len(rows), np.nan), result.plan.kinds[result.settings[rows]]
    alike: Any
    for alike in pd.Series(rows).groupby([kinds, result.datasets[rows]]).indices.values():
        # A loaded result may lack the user's functions, and its curves are still worth drawing.
        with suppress(MissingFunctionError):
            loss, each = result.recipe(rows[alike[0]]).loss, examples_of_each(result, rows[alike])
            levels[alike] = [guessing_loss(examples, loss) for examples in each]
    return levels


def learnt_nothing(
    result: "RecipeResult", metric: Metric, rows: Int[np.ndarray, " rows"], score: Interval
) -> str:
    """A warning if the best setting can't be told from guessing, or else an empty string."""
    rows, is_held_out = rows[~result.failed[rows]], metric.name in HELD_OUT
    if not len(rows) or (result.solved[rows].any() and not is_held_out):
        return ""
    # A few runs on each dataset.
    sampled = (
        pd.Series(rows)
        .groupby(result.datasets[rows])
        .head(_RUNS_SAMPLED if tasks_among(result.plan.datasets) else 1)
    )
    try:
        loss, accuracy = np.mean([_guess(result, row, is_held_out) for row in sampled], axis=0)
    except MissingFunctionError:
        return ""
    if is_held_out:
        level = accuracy if metric.is_share else loss
        limit = score.low if metric.is_share else score.high
        if not metric.direction * limit <= metric.direction * level:
            return ""
        return (
            f"No setting is shown to beat guessing, whose {metric.name} is {metric.write(level)}."
        )
    if np.isnan(loss) and "accuracy" in result.runs:
        is_guess = result.runs["accuracy"].iloc[rows].median() < accuracy / CLEARLY_BELOW
    else:
        is_guess = result.runs["loss"].iloc[rows].median() >= CLEARLY_BELOW * loss > 0
    if not is_guess or metric.name not in ("loss", "accuracy", "solved"):
        return ""
    return "Nothing was learnt: even the best setting fits its rows about as well as guessing."


def _guess(result: "RecipeResult", row: int, test: bool) -> tuple[float, float]:
    """The loss and the accuracy of the best single answer for a run's rows, held out or not."""
    recipe, dataset = result.recipe(row), result.plan.datasets[result.datasets[row]]
    # Together, the folds hold out every row.
    is_whole = result.plan.has_folds and isinstance(dataset, Dataset)
    data: Any = dataset if is_whole else result.data(row, test=test)
    examples = pool_of(data, recipe, result.architecture(row), "float64")
    _, labels = np.unique(np.asarray(examples.y) >= 0.5, axis=0, return_inverse=True)
    counts = np.bincount(labels.ravel(), examples.weights)
    return guessing_loss(examples, recipe.loss), counts.max() / counts.sum()


def linear_share(examples: Pool) -> float:
    """The share of the targets' variance that a linear function of the inputs explains.

    Where it is zero, guessing is the best that a network without a nonlinear layer can do.
    """
    weights = np.ones(len(examples.x)) if examples.weights is None else examples.weights
    x, y = (
        np.sqrt(weights)[:, None] * (table - np.average(table, axis=0, weights=weights))
        for table in (examples.x, examples.y)
    )
    explained = x @ np.linalg.lstsq(x, y)[0]
    return float(np.sum(explained**2) / np.sum(y**2)) if y.any() else 1.0
