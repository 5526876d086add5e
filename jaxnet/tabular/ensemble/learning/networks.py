"""Training the networks of all folds side by side, each kept at its best on its stopping rows."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxnet.compiler.fuse import fuse
from jaxnet.tabular.ensemble.learning.descent import descend
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.learning.padding import PaddedFolds
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.settings import Population
from jaxnet.training.optimizers import AdamState

LEGS = 32
_WARM_UP = 0.05
# A later network is kept unless it is worse by this, over the root of the stopping rows' count.
_TOLERANCE = 1.0

_AXES = (0,) * 6 + (None,) * 4
_descend_all = fuse(descend, _AXES, backend="auto")


def train_networks(
    folds: list[FoldData], guides: list[int], population: Population, advance: Callable[[], Any]
) -> list[list[Predictor]]:
    """A network for each fold and variant. Those of fold k are stopped as fold `guides[k]`'s are.

    Training goes in `LEGS` legs, and `advance` is called after each.
    """
    padded = PaddedFolds(folds, population)
    kinds = len(population.variants)
    runs = [(k, each) for k in range(len(folds)) for each in population.variants]
    parameters = _stack([padded.start(*run) for run in runs])
    hyper = _stack([padded.hyperparameters(*run) for run in runs])
    bins = _stack([padded.bins[k] for k, _ in runs])
    zeros = jax.tree.map(np.zeros_like, parameters)
    moments = AdamState(np.zeros(len(runs), np.int32), zeros, zeros)  # type: ignore[arg-type]

    stopping = np.repeat(padded.stopping(), kinds, axis=0)
    slack = np.array([_TOLERANCE / math.sqrt(len(folds[k].stopping)) for k, _ in runs])
    guide = (kinds * np.array(guides)[:, None] + np.arange(kinds)).ravel()
    kept, least = jax.tree.map(np.copy, parameters), np.full(len(runs), np.inf)
    steps = math.ceil(population.steps / LEGS)
    for leg, schedule in enumerate(_schedule(steps * LEGS).reshape(LEGS, steps)):
        own = (hyper, bins, np.repeat(padded.batches(steps), kinds, axis=0), stopping)
        shared = (np.int32(leg * steps), schedule, np.float32(population.learning_rate))
        arguments = (parameters, moments, *own, *shared, padded.pooled)
        # A few dozen runs would leave most of a GPU idle.
        with jax.default_device("cpu"):
            parameters, moments, losses = _descend_all(*arguments)
        if not np.isfinite(losses := np.asarray(losses)).all():
            raise ValueError(
                "training diverged: lower learning_rate, or look for a wild value in the target"
            )
        least = np.minimum(least, losses)
        is_good = (losses <= least + slack * abs(least))[guide]
        for old, new in zip(*map(jax.tree.leaves, (kept, parameters)), strict=True):
            old[is_good] = np.asarray(new)[is_good]
        advance()

    def predictor(run: int) -> Predictor:
        return padded.finish(*runs[run], jax.tree.map(lambda array: array[run], kept))

    return [[predictor(k * kinds + each) for each in range(kinds)] for k in range(len(folds))]


def _schedule(steps: int) -> Float[np.ndarray, " steps"]:
    progress = (np.arange(steps) + 0.5) / steps
    cosine = (1 + np.cos(np.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
    return np.where(progress < _WARM_UP, progress / _WARM_UP, cosine).astype(np.float32)


def _stack(trees: list[Any]) -> Any:
    def stacked(*leaves: Any) -> Any:
        return np.array(leaves, np.int32 if leaves[0].dtype.kind == "i" else np.float32)

    return jax.tree.map(stacked, *trees)
