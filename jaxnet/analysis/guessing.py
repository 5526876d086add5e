"""What can be achieved without a network: the yardsticks for a loss."""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Int

from jaxnet.network.losses import Loss, get_loss
from jaxnet.sweeps.results.result import SweepResult
from jaxnet.sweeps.single_runs import data_of
from jaxnet.training.data.batches import Pool
from jaxnet.training.preparation import pool_of


def examples_of(result: SweepResult, row: int) -> Pool:
    """A run's training rows, with the targets as its loss sees them."""
    return next(examples_of_each(result, np.array([row])))


def examples_of_each(result: SweepResult, rows: Int[np.ndarray, " runs"]) -> Iterator[Pool]:
    """Of runs on one dataset and fold that differ only in floats. Shared rows come once."""
    recipe, architecture = result.recipe(rows[0]), result.architecture(rows[0])
    for data in data_of(result.plan, result.numbers(rows)):
        yield pool_of(data, recipe, architecture, "float64")


def guessing_loss(examples: Pool, loss: str | Loss) -> float:
    """The least loss of one answer for all rows; NaN for losses where that has no known form."""
    guessing = get_loss(loss).guessing
    y, weights = jax.device_get((examples.y, examples.weights))
    return guessing(y, weights) if guessing else np.nan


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
