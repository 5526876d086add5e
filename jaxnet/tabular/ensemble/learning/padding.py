"""All folds' data in the one shape that a kernel takes, and networks to and from that shape."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins
from jaxnet.tabular.ensemble.learning.descent import Hyperparameters, Parameters, Pooled
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.settings import Population, Variant

_CHUNK = 32
# A prime, so that the draws for dropout don't keep step with anything.
_DRAWS = 127
_START_SCALE, _EMBEDDING_SCALE = 0.4, 0.3
_USUAL_ROWS = 1024


class PaddedFolds:
    """Sizes are rounded up, so that like tables share a kernel."""

    def __init__(self, folds: list[FoldData], population: Population) -> None:
        self.folds, self.population = folds, population
        self.examples = examples = folds[0].examples
        self.width = _rounded_up(max(fold.encoder.width for fold in folds))
        self.places = examples.cells.rows * np.arange(len(folds))
        # The last row is never written, and so has no weight.
        rows = _power_of_two(max(16 * _USUAL_ROWS, examples.cells.rows * len(folds) + 1))
        x, weights = np.zeros((rows, self.width), np.float32), np.zeros(rows, np.float32)
        y = np.zeros(rows, np.int32 if examples.classes else np.float32)
        fitted = []
        for fold, place in zip(folds, self.places, strict=True):
            known, train = np.union1d(fold.training, fold.stopping), fold.train
            x[place + known, : fold.encoder.width] = fold.encoder(examples.cells.take(known))
            center, spread = _scale(fold)
            y[place + known] = (examples.y[known] - center) / spread
            weights[place + known] = examples.weights[known] / train.weights.mean()
            numbers = x[place + fold.training, : len(fold.encoder.varying)]
            fitted.append(Bins.fit(numbers, train.targets, population.bins))
        self.own_binned = [len(bins.inputs) for bins in fitted]
        self.binned = _rounded_up(max(self.own_binned))
        self.bins = [Bins(*(_padded(array, self.binned) for array in bins)) for bins in fitted]
        shape = (_DRAWS, _CHUNK, max(1, sum(population.hidden)))
        self.pooled = Pooled(x, y, weights, np.random.default_rng(0).random(shape, np.float32))

    def start(self, k: int, variant: Variant) -> Parameters:
        """Drawn at the fold's own size, as the padding depends on the other folds."""
        fold, population, binned = self.folds[k], self.population, self.own_binned[k]

        def draw(inputs: int, outputs: int) -> Float[np.ndarray, "inputs outputs"]:
            limit = _START_SCALE * math.sqrt(6 / max(inputs, 1))
            return fold.rng.uniform(-limit, limit, (inputs, outputs))

        widths, functions = (*population.hidden, self.examples.classes or 1), population.functions
        direct = _padded(draw(fold.encoder.width, widths[0]), self.width)
        embedded = _padded(draw(binned * functions, widths[0]), self.binned * functions)
        weights = [np.concatenate([direct, embedded]), *(draw(*pair) for pair in pairwise(widths))]
        activations = ["silu"] * len(population.hidden)
        activations.append("softmax" if self.examples.classes else "linear")
        net = MLP([*map(Layer, weights, map(np.zeros, widths), activations)])
        scale = _EMBEDDING_SCALE * (variant.bin_rate > 0)
        embedding = fold.rng.normal(0, scale, (binned, population.bins, functions))
        return Parameters(net, _padded(embedding, self.binned), np.ones(self.width))

    def hyperparameters(self, k: int, variant: Variant) -> Hyperparameters:
        fold = self.folds[k]
        decay = variant.decay * min(1, _USUAL_ROWS / len(fold.training))
        changed = variant._replace(decay=decay, power=variant.power * fold.logarithmic)
        center, spread = _scale(fold)
        variation = spread / center if fold.logarithmic else 0.0
        return Hyperparameters(*map(np.array, (*changed, variation)))

    def batches(self, steps: int) -> Int[np.ndarray, "folds steps chunks chunk"]:
        count, orders = steps * self.population.batch_size, []
        for fold, place in zip(self.folds, self.places, strict=True):
            epochs = np.tile(fold.training, (math.ceil(count / len(fold.training)), 1))
            orders.append(place + fold.rng.permuted(epochs, axis=1).ravel()[:count])
        return np.array(orders, np.int32).reshape(len(orders), steps, -1, _CHUNK)

    def stopping(self) -> Int[np.ndarray, "folds chunks chunk"]:
        most = _power_of_two(max(4 * _CHUNK, *(len(fold.stopping) for fold in self.folds)))
        rows = np.full((len(self.folds), most), len(self.pooled.x) - 1, np.int32)
        for own, fold, place in zip(rows, self.folds, self.places, strict=True):
            own[: len(fold.stopping)] = place + fold.stopping
        return rows.reshape(len(rows), -1, _CHUNK)

    def finish(self, k: int, variant: Variant, parameters: Parameters) -> Predictor:
        """The gains go into the first layer, and the target's scale into the last."""
        fold, sharpness = self.folds[k], np.array(variant.sharpness, np.float32)
        layers = list(parameters.sharpened(sharpness).layers)
        first, gains = layers[0], np.ones((len(layers[0].weights), 1), np.float32)
        gains[: self.width, 0] = parameters.gains
        layers[0] = Layer(first.weights * gains, first.bias, first.activation)
        last, (center, spread) = layers[-1], _scale(fold)
        logarithmic = fold.logarithmic and variant.power > 0
        shift, factor = (math.log(center), 1.0) if logarithmic else (center, spread)
        weights, bias = (np.asarray(array, float) * factor for array in (last.weights, last.bias))
        layers[-1] = Layer(weights, bias + shift, last.activation)
        embedding = parameters.scaled_embedding(self.bins[k])
        return Predictor(MLP(layers), embedding, logarithmic=logarithmic)


def _scale(fold: FoldData) -> tuple[float, float]:
    """What to take from the target and divide it by."""
    if fold.examples.classes:
        return 0.0, 1.0
    y = fold.examples.y[fold.training]
    return float(y.mean()), float(y.std()) or 1.0


def _padded(array: Any, length: int) -> Any:
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _rounded_up(count: int) -> int:
    step = max(4, _power_of_two(count) // 8)
    return max(1, math.ceil(count / step)) * step
