"""Training a member for each fold, all folds in one sweep a round.

Each round trains a new network on inputs scaled by how much the last one relied on them, which
quiets useless columns. A member blends its rounds by their loss on its stopping rows.
"""

import math

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from jaxnet.network.mlp import MLP
from jaxnet.sweeps.call import sweep
from jaxnet.tabular.ensemble.member import Member, Network
from jaxnet.tabular.ensemble.settings import SMALL, Settings
from jaxnet.tabular.features.encoding import Encoder, check_size
from jaxnet.tabular.features.examples import Examples
from jaxnet.tabular.features.splitting.splits import Split
from jaxnet.training.dataset import Dataset

_CHANCES_TO_STOP = 32
_SENSITIVITY_ROWS = 512
# A network has learnt something if its loss is below this share of that of guessing.
_LEARNT = 0.95


def train_members(examples: Examples, folds: list[Split], settings: Settings) -> list[Member]:
    pupils = [_Pupil(examples, fold, [settings.seed, index]) for index, fold in enumerate(folds)]
    # Sizes are rounded up, so that tables of about the same shape compile only once.
    rows = _power_of_two(max(SMALL, *(len(fold.train) for fold in folds)))
    stop_rows = _power_of_two(max(rows // 8, *(len(fold.stop) for fold in folds)))
    recipes = settings.recipes(rows, "cross_entropy" if examples.classes else "mse")
    # Closer together early on, where a small table has its best epoch.
    progress = np.linspace(0, 1, _CHANCES_TO_STOP + 1)[1:] ** 2
    for index, recipe in enumerate(recipes):
        result = sweep(
            recipe,
            data={k: pupil.dataset(pupil.train, rows) for k, pupil in enumerate(pupils)},
            test={k: pupil.dataset(pupil.stop, stop_rows) for k, pupil in enumerate(pupils)},
            seeds=[(settings.seed * len(recipes) + index) % 2**32],
            keep_best=True,
            record_at=np.ceil(progress * recipe.epochs).astype(int),
            progress=False,
        )
        if result.runs["diverged"].any():
            raise ValueError(
                "training diverged: lower learning_rate, or look for a wild value in the target"
            )
        for k, (pupil, loss) in enumerate(zip(pupils, result.runs["test_loss"], strict=True)):
            pupil.take_in(result.net(k), loss)
    return [pupil.member() for pupil in pupils]


class _Pupil:
    """A member in training. It never sees its fold's scored rows."""

    def __init__(self, examples: Examples, fold: Split, seed: list[int]) -> None:
        self.examples, self.rng = examples, np.random.default_rng(seed)
        self.train, self.stop = fold.train, fold.stop
        train = examples.take(fold.train)
        self.encoder = Encoder.fit(train.cells)
        check_size(examples.cells.rows, self.encoder.width)
        self.center, self.spread = 0.0, 1.0
        if not examples.classes:
            self.center, self.spread = float(train.y.mean()), float(train.y.std())
        elif (known := np.isin(examples.y[fold.stop], train.y)).any():
            # On a class that it was never shown, a network only gets worse, and would stop at once.
            self.stop = fold.stop[known]
        self.networks: list[Network] = []
        self.losses: list[float] = []
        self._focus(np.ones(self.encoder.width))

    def dataset(self, rows: Int[np.ndarray, " rows"], size: int) -> Dataset:
        """The rows repeated up to `size`, each sharing its weight among its repeats."""
        part, repeats = self.examples.take(rows), np.arange(size) % len(rows)
        x = np.zeros((len(rows), _padded(len(self.gains))), np.float32)
        x[:, : len(self.gains)] = self.encoder(part.cells) * self.gains
        y = ((part.y - self.center) / (self.spread or 1.0)).astype(np.float32)
        weights = part.weights / np.bincount(repeats)
        return Dataset(x[repeats], y[repeats], weights[repeats], classes=part.classes)

    def take_in(self, net: MLP, loss: float) -> None:
        weights = [np.asarray(layer.weights, np.float64) for layer in net.layers]
        biases = [np.asarray(layer.bias, np.float64) for layer in net.layers]
        weights[0] = weights[0][: len(self.gains)] * self.gains[:, None]
        sample = self.rng.permutation(self.train)[:_SENSITIVITY_ROWS]
        x = self.encoder(self.examples.cells.take(sample))
        relevance = Network(weights, biases).sensitivities(x, self.rng)
        if loss > _LEARNT * self._loss_of_guessing():
            # A network that learnt nothing must not hide any input from the next.
            relevance += relevance.max(initial=0) / 2
        self._focus(relevance)
        weights[-1], biases[-1] = weights[-1] * self.spread, biases[-1] * self.spread + self.center
        self.networks.append(Network(weights, biases))
        self.losses.append(loss)

    def member(self) -> Member:
        # More stopping rows make a lead more believable. Near zero, ratios of log losses are luck.
        floor = 0.02 if self.examples.classes else 1e-6
        shares = softmax(-0.7 * math.sqrt(len(self.stop)) * np.log(np.add(self.losses, floor)))
        return Member(self.encoder, self.networks, shares, bool(self.examples.classes))

    def _loss_of_guessing(self) -> float:
        train, stop = self.examples.take(self.train), self.examples.take(self.stop)
        guess = np.array([self.center])
        if train.classes:
            guess = np.bincount(train.y, train.weights, train.classes) / train.weights.sum()
        return stop.loss(np.tile(guess, (len(self.stop), 1))) / (self.spread or 1.0) ** 2

    def _focus(self, relevance: Float[np.ndarray, " inputs"]) -> None:
        """Set the next round's factors on the inputs, at the total size that its start expects."""
        relevance = relevance + 1e-12
        gains = relevance * math.sqrt(_padded(len(relevance))) / np.linalg.norm(relevance)
        # A sweep starts every fold from the same weights; flipping signs makes them differ.
        self.gains = gains * self.rng.choice([-1.0, 1.0], len(gains))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _padded(inputs: int) -> int:
    step = max(16, _power_of_two(inputs) // 4)
    return max(1, math.ceil(inputs / step)) * step
