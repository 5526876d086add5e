"""Training all folds' networks in one kernel, with early stopping on their validation sets."""

import math
from collections.abc import Callable
from itertools import pairwise
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxnet.compiler.fuse import fuse
from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins
from jaxnet.tabular.ensemble.learning.descent import Parameters, PooledData, train_steps
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.settings import Hyperparameters, Population
from jaxnet.training.optimizers import AdamState

EVALUATIONS = 32
_WARM_UP = 0.05
# A later state is kept unless its loss exceeds the best by this share, over sqrt(validation rows).
_TOLERANCE = 1.0

_AXES = (0,) * 6 + (None,) * 4
_train = fuse(train_steps, _AXES, backend="auto")
_CHUNK = 32
# How many functions of each binned input the embedding learns.
_FUNCTIONS = 4
# The number of dropout masks is a prime, so that their cycle aligns with no other.
_DRAWS = 127
_START_SCALE, _EMBEDDING_SCALE = 0.4, 0.3
_REFERENCE_ROWS = 1024


def train_networks(
    folds: list[FoldData], proxies: list[int], population: Population, advance: Callable[[], Any]
) -> list[list[Predictor]]:
    """Each fold's networks. Fold k's are stopped early by the losses of fold `proxies[k]`'s.

    The validation loss is evaluated `EVALUATIONS` times, and `advance` is called after each.
    """
    padded, count = _PaddedFolds(folds, population), len(population.networks)
    runs = [(k, each) for k in range(len(folds)) for each in population.networks]
    parameters = _stack([padded.initial_parameters(*run) for run in runs])
    hyper = _stack([_adapted(each, folds[k]) for k, each in runs])
    bins = _stack([padded.bins[k] for k, _ in runs])
    zeros = jax.tree.map(np.zeros_like, parameters)
    moments = AdamState(np.zeros(len(runs), np.int32), zeros, zeros)  # type: ignore[arg-type]

    val_rows = np.repeat(padded.val_rows(), count, axis=0)
    slack = np.array([_TOLERANCE / math.sqrt(len(folds[k].val_rows)) for k, _ in runs])
    proxy_runs = (count * np.array(proxies)[:, None] + np.arange(count)).ravel()
    kept, least = jax.tree.map(np.copy, parameters), np.full(len(runs), np.inf)
    steps = math.ceil(population.steps / EVALUATIONS)
    for stage, schedule in enumerate(_schedule(steps * EVALUATIONS).reshape(-1, steps)):
        own = (hyper, bins, np.repeat(padded.batches(steps), count, axis=0), val_rows)
        shared = (np.int32(stage * steps), schedule, np.float32(population.learning_rate))
        # A few dozen runs would leave most of a GPU idle.
        with jax.default_device("cpu"):
            parameters, moments, losses = _train(parameters, moments, *own, *shared, padded.data)
        if not np.isfinite(losses := np.asarray(losses)).all():
            raise ValueError(
                "training diverged: lower learning_rate, or look for a wild value in the target"
            )
        least = np.minimum(least, losses)
        is_good = (losses <= least + slack * abs(least))[proxy_runs]
        for old, new in zip(*map(jax.tree.leaves, (kept, parameters)), strict=True):
            old[is_good] = np.asarray(new)[is_good]
        advance()

    nets = [padded.predictor(*run, jax.tree.map(itemgetter(i), kept)) for i, run in enumerate(runs)]
    return [nets[first : first + count] for first in range(0, len(nets), count)]


def _schedule(steps: int) -> Float[np.ndarray, " steps"]:
    progress = (np.arange(steps) + 0.5) / steps
    cosine = (1 + np.cos(np.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
    return np.where(progress < _WARM_UP, progress / _WARM_UP, cosine).astype(np.float32)


def _stack(trees: list[Any]) -> Any:
    def stacked(*leaves: Any) -> Any:
        return np.array(leaves, np.int32 if np.asarray(leaves[0]).dtype.kind == "i" else np.float32)

    return jax.tree.map(stacked, *trees)


class _PaddedFolds:
    """All folds' data in one shape. Sizes are rounded up, so that similar tables share a kernel."""

    def __init__(self, folds: list[FoldData], population: Population) -> None:
        self.folds, self.population = folds, population
        examples = folds[0].examples
        self.width = _rounded_up(max(fold.encoder.width for fold in folds))
        self.offsets = examples.cells.rows * np.arange(len(folds))
        # The last row keeps a weight of 0, and pads the validation sets.
        rows = _power_of_two(max(16 * _REFERENCE_ROWS, examples.cells.rows * len(folds) + 1))
        x, weights = np.zeros((rows, self.width), np.float32), np.zeros(rows, np.float32)
        y = np.zeros(rows, np.int32 if examples.classes else np.float32)
        fitted = []
        for fold, offset in zip(folds, self.offsets, strict=True):
            known, train = np.union1d(fold.train_rows, fold.val_rows), fold.train
            x[offset + known, : fold.encoder.width] = fold.encoder(examples.cells.take(known))
            center, spread = _target_scale(fold)
            y[offset + known] = (examples.y[known] - center) / spread
            weights[offset + known] = examples.weights[known] / train.weights.mean()
            numbers = x[offset + fold.train_rows, : len(fold.encoder.varying)]
            fitted.append(Bins.fit(numbers, train.targets, population.bins))
        self.own_binned = [len(bins.inputs) for bins in fitted]
        self.binned = _rounded_up(max(self.own_binned))
        self.bins = [Bins(*(_padded(array, self.binned) for array in bins)) for bins in fitted]
        shape = (_DRAWS, _CHUNK, max(1, sum(population.hidden)))
        self.data = PooledData(x, y, weights, np.random.default_rng(0).random(shape, np.float32))

    def initial_parameters(self, k: int, hyper: Hyperparameters) -> Parameters:
        """Drawn at fold k's own size and then padded, so that other folds don't change them."""
        fold, population, binned = self.folds[k], self.population, self.own_binned[k]

        def draw(inputs: int, outputs: int) -> Float[np.ndarray, "inputs outputs"]:
            limit = _START_SCALE * math.sqrt(6 / max(inputs, 1))
            return fold.rng.uniform(-limit, limit, (inputs, outputs))

        widths = (*population.hidden, fold.examples.classes or 1)
        direct = _padded(draw(fold.encoder.width, widths[0]), self.width)
        embedded = _padded(draw(binned * _FUNCTIONS, widths[0]), self.binned * _FUNCTIONS)
        weights = [np.concatenate([direct, embedded]), *(draw(*pair) for pair in pairwise(widths))]
        activations = ["silu"] * len(population.hidden)
        activations.append("softmax" if fold.examples.classes else "linear")
        net = MLP([*map(Layer, weights, map(np.zeros, widths), activations)])
        scale = _EMBEDDING_SCALE * (hyper.bin_rate > 0)
        embedding = fold.rng.normal(0, scale, (binned, population.bins, _FUNCTIONS))
        return Parameters(net, _padded(embedding, self.binned), np.ones(self.width))

    def batches(self, steps: int) -> Int[np.ndarray, "folds steps chunks chunk"]:
        count, orders = steps * self.population.batch_size, []
        for fold, offset in zip(self.folds, self.offsets, strict=True):
            epochs = np.tile(fold.train_rows, (math.ceil(count / len(fold.train_rows)), 1))
            orders.append(offset + fold.rng.permuted(epochs, axis=1).ravel()[:count])
        return np.array(orders, np.int32).reshape(len(orders), steps, -1, _CHUNK)

    def val_rows(self) -> Int[np.ndarray, "folds chunks chunk"]:
        most = _power_of_two(max(4 * _CHUNK, *(len(fold.val_rows) for fold in self.folds)))
        rows = np.full((len(self.folds), most), len(self.data.x) - 1, np.int32)
        for own, fold, offset in zip(rows, self.folds, self.offsets, strict=True):
            own[: len(fold.val_rows)] = offset + fold.val_rows
        return rows.reshape(len(rows), -1, _CHUNK)

    def predictor(self, k: int, hyper: Hyperparameters, parameters: Parameters) -> Predictor:
        """A network with the gains folded into its first layer, and the target's scale its last."""
        fold, sharpness = self.folds[k], np.array(hyper.sharpness, np.float32)
        layers = list(parameters.sharpened(sharpness).layers)
        first, gains = layers[0], np.ones((len(layers[0].weights), 1), np.float32)
        gains[: self.width, 0] = parameters.gains
        layers[0] = Layer(first.weights * gains, first.bias, first.activation)
        last, (center, spread) = layers[-1], _target_scale(fold)
        logarithmic = bool(fold.logarithmic and hyper.power > 0)
        shift, factor = (math.log(center), 1.0) if logarithmic else (center, spread)
        weights, bias = (np.asarray(array, float) * factor for array in (last.weights, last.bias))
        layers[-1] = Layer(weights, bias + shift, last.activation)
        embedding = parameters.scaled_embedding(self.bins[k])
        return Predictor(MLP(layers), embedding, logarithmic=logarithmic)


def _adapted(hyper: Hyperparameters, fold: FoldData) -> Hyperparameters:
    decay = hyper.decay * min(1, _REFERENCE_ROWS / len(fold.train_rows))
    center, spread = _target_scale(fold)
    power, variation = (hyper.power, spread / center) if fold.logarithmic else (0.0, 0.0)
    return hyper._replace(decay=decay, power=power, variation=variation)


def _target_scale(fold: FoldData) -> tuple[float, float]:
    """The mean and the standard deviation that standardize the target."""
    y = fold.examples.y[fold.train_rows]
    return (0.0, 1.0) if fold.examples.classes else (float(y.mean()), float(y.std()) or 1.0)


def _padded(array: Any, length: int) -> Any:
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _rounded_up(count: int) -> int:
    step = max(4, _power_of_two(count) // 8)
    return max(1, math.ceil(count / step)) * step
