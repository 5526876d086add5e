"""All folds' lessons in the one shape that a kernel takes, and networks to and from that shape."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins
from jaxnet.tabular.ensemble.learning.descent import Parameters, Pooled, Traits
from jaxnet.tabular.ensemble.learning.lesson import Lesson, target_table
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.settings import Population, Temperament

_CHUNK = 32
# A prime, so that the draws for dropout don't keep step with anything.
_DRAWS = 127
_START_SCALE, _EMBEDDING_SCALE = 0.5, 0.2
_USUAL_ROWS = 1024


class Classroom:
    """Sizes are rounded up, so that like tables share a kernel."""

    def __init__(self, lessons: list[Lesson], population: Population) -> None:
        self.lessons, self.population = lessons, population
        self.examples = examples = lessons[0].examples
        self.width = _rounded_up(max(lesson.encoder.width for lesson in lessons))
        self.places = examples.cells.rows * np.arange(len(lessons))
        # The last row is never written, and so has no weight.
        rows = _power_of_two(max(16 * _USUAL_ROWS, examples.cells.rows * len(lessons) + 1))
        x, weights = np.zeros((rows, self.width), np.float32), np.zeros(rows, np.float32)
        y = np.zeros(rows, np.int32 if examples.classes else np.float32)
        fitted = []
        for lesson, place in zip(lessons, self.places, strict=True):
            known, train = np.union1d(lesson.training, lesson.stopping), lesson.train
            x[place + known, : lesson.encoder.width] = lesson.encoder(examples.cells.take(known))
            center, spread = _scale(lesson)
            y[place + known] = (examples.y[known] - center) / spread
            weights[place + known] = examples.weights[known] / train.weights.mean()
            numbers = x[place + lesson.training, : len(lesson.encoder.varying)]
            fitted.append(Bins.fit(numbers, target_table(train), population.bins))
        self.own_binned = [len(bins.inputs) for bins in fitted]
        self.binned = _rounded_up(max(self.own_binned))
        self.bins = [Bins(*(_padded(array, self.binned) for array in bins)) for bins in fitted]
        shape = (_DRAWS, _CHUNK, max(1, sum(population.hidden)))
        self.pooled = Pooled(x, y, weights, np.random.default_rng(0).random(shape, np.float32))

    def start(self, k: int, temperament: Temperament) -> Parameters:
        """Drawn at the lesson's own size, as the padding depends on the other lessons."""
        lesson, population, binned = self.lessons[k], self.population, self.own_binned[k]

        def draw(inputs: int, outputs: int) -> Float[np.ndarray, "inputs outputs"]:
            limit = _START_SCALE * math.sqrt(6 / max(inputs, 1))
            return lesson.rng.uniform(-limit, limit, (inputs, outputs))

        widths, functions = (*population.hidden, self.examples.classes or 1), population.functions
        direct = _padded(draw(lesson.encoder.width, widths[0]), self.width)
        embedded = _padded(draw(binned * functions, widths[0]), self.binned * functions)
        weights = [np.concatenate([direct, embedded]), *(draw(*pair) for pair in pairwise(widths))]
        activations = ["relu"] * len(population.hidden)
        activations.append("softmax" if self.examples.classes else "linear")
        net = MLP([*map(Layer, weights, map(np.zeros, widths), activations)])
        scale = _EMBEDDING_SCALE * min(temperament.bin_rate, 1)
        embedding = lesson.rng.normal(0, scale, (binned, population.bins, functions))
        return Parameters(net, _padded(embedding, self.binned), np.ones(self.width))

    def traits(self, k: int, temperament: Temperament) -> Traits:
        lesson = self.lessons[k]
        decay = temperament.decay * min(1, _USUAL_ROWS / len(lesson.training))
        changed = temperament._replace(decay=decay, power=temperament.power * lesson.logarithmic)
        return Traits(*map(np.array, changed))

    def batches(self, steps: int) -> Int[np.ndarray, "lessons steps chunks chunk"]:
        count, orders = steps * self.population.batch_size, []
        for lesson, place in zip(self.lessons, self.places, strict=True):
            epochs = np.tile(lesson.training, (math.ceil(count / len(lesson.training)), 1))
            orders.append(place + lesson.rng.permuted(epochs, axis=1).ravel()[:count])
        return np.array(orders, np.int32).reshape(len(orders), steps, -1, _CHUNK)

    def stopping(self) -> Int[np.ndarray, "lessons chunks chunk"]:
        most = _power_of_two(max(4 * _CHUNK, *(len(lesson.stopping) for lesson in self.lessons)))
        rows = np.full((len(self.lessons), most), len(self.pooled.x) - 1, np.int32)
        for own, lesson, place in zip(rows, self.lessons, self.places, strict=True):
            own[: len(lesson.stopping)] = place + lesson.stopping
        return rows.reshape(len(rows), -1, _CHUNK)

    def finish(self, k: int, temperament: Temperament, parameters: Parameters) -> Predictor:
        """The gains go into the first layer, and the target's scale into the last."""
        lesson, layers = self.lessons[k], list(parameters.net.layers)
        first, gains = layers[0], np.ones((len(layers[0].weights), 1), np.float32)
        gains[: self.width, 0] = parameters.gains
        layers[0] = Layer(first.weights * gains, first.bias, first.activation)
        last, (center, spread) = layers[-1], _scale(lesson)
        logarithmic = lesson.logarithmic and temperament.power > 0
        shift, factor = (math.log(spread), 1.0) if logarithmic else (center, spread)
        weights, bias = (np.asarray(array, float) * factor for array in (last.weights, last.bias))
        layers[-1] = Layer(weights, bias + shift, last.activation)
        embedding = parameters.scaled_embedding(self.bins[k])
        return Predictor(MLP(layers), embedding, logarithmic=logarithmic)


def _scale(lesson: Lesson) -> tuple[float, float]:
    """What to take from the target and divide it by. A constant one has a spread near 0."""
    if lesson.examples.classes:
        return 0.0, 1.0
    y = lesson.examples.y[lesson.training]
    if lesson.logarithmic:
        return 0.0, float(y.mean())
    return float(y.mean()), float(y.std()) or 1.0


def _padded(array: Any, length: int) -> Any:
    return np.pad(array, [(0, length - len(array))] + [(0, 0)] * (array.ndim - 1))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _rounded_up(count: int) -> int:
    step = max(4, _power_of_two(count) // 8)
    return max(1, math.ceil(count / step)) * step
