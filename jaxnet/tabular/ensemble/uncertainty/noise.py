"""Models of the size of a row's error: by its cells and its prediction, and by its horizon."""

import warnings
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins, Embedding
from jaxnet.tabular.ensemble.member import Member, Predictor
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.schema import Cells, PerRow, RowIndices
from jaxnet.tabular.features.splitting.splits import CrossValidation

_BINS = 10
_MOST_ROWS = 8000
_ROUNDS = 3
# An interval's ends depend on the larger errors, so the errors are fitted at this power.
_POWER = 1.5
# An error at that power counts for at most this many times its expected value.
_LARGEST_RATIO = 9.0
# No row's errors are taken to be smaller than this share of the mean error.
_LEAST_SCALE = 0.01
# Errors grow as the root of the horizon for a random walk, and linearly for a missed trend.
_DRIFT_POWERS = (0.5, 1.0)
# Candidates for the rate times the longest horizon.
_GROWTHS = np.array([0, *np.logspace(-1, 2.5, 15)])
_MOST_DRIFT_ROWS = 512


def with_prediction(cells: Cells, predictions: PerRow) -> Cells:
    return Cells(np.column_stack([cells.numbers, predictions]), cells.labels)


class NoiseFitter:
    """Fits the log error as an additive, piecewise-linear model, to any subset of the rows.

    The lasso makes it a constant where the errors show no pattern. Rows that share a number in
    `groups` count as one piece of evidence.
    """

    def __init__(
        self, cells: Cells, predictions: PerRow, errors: PerRow, groups: RowIndices
    ) -> None:
        cells, self.groups = with_prediction(cells, predictions), groups
        self.encoder, self.errors = Encoder.fit(cells), errors
        x = self.encoder(cells)
        # If not all numbers can be binned, those most related to the prediction are.
        numbers = x[:, : len(self.encoder.varying)]
        self.bins = Bins.fit(numbers, predictions[:, None], _BINS)
        ramps = np.asarray(self.bins.ramps(x)).reshape(len(x), -1)
        self.features = np.column_stack([x, ramps])

    def scales(self, known: RowIndices, new: RowIndices) -> PerRow:
        """The expected errors of the `new` rows, by a model of the `known` rows."""
        weights, bias, support = self._fit(known)
        return np.asarray(np.exp(self.features[new] @ weights + bias).clip(*support))

    def member(self) -> Member:
        """The model of all the rows. Its input is the result of `with_prediction`."""
        weights, bias, support = self._fit(np.arange(len(self.errors)))
        direct, binned = np.split(weights, [self.encoder.width])
        embedding = Embedding(self.bins, binned.reshape(-1, _BINS, 1))
        weights = np.r_[direct, np.ones(len(self.bins.inputs))]
        layer = Layer(weights[:, None], np.array([bias]), "linear")
        predictor = Predictor(MLP([layer]), embedding, logarithmic=True)
        return Member(self.encoder, [predictor], np.ones(1), support)

    def _fit(self, rows: RowIndices) -> tuple[Float[np.ndarray, " features"], float, Support]:
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        x, errors = self.features[rows], self.errors[rows]
        typical = float(errors.mean())
        if not (typical and x.size):
            return np.zeros(x.shape[1]), 0.0, Support(1.0, 1.0)
        means, spreads = x.mean(axis=0), x.std(axis=0).clip(min=0.25)
        x, errors = np.asfortranarray((x - means) / spreads), (errors / typical) ** _POWER
        penalty = np.sqrt(np.log(2 * x.shape[1]) / len(np.unique(self.groups[rows])))
        lasso = Lasso(penalty, fit_intercept=False, tol=1e-3, max_iter=100, warm_start=True)
        # Gamma regression by iterated least squares, started from a fit to the logarithms.
        working = np.log(errors + _LEAST_SCALE**_POWER)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for _ in range(_ROUNDS):
                bias = working.mean()
                logs = x @ lasso.fit(x, working - bias, check_input=False).coef_ + bias
                working = logs + (errors / np.exp(logs)).clip(max=_LARGEST_RATIO) - 1
        weights, bias, logs = lasso.coef_ / spreads / _POWER, bias / _POWER, logs / _POWER
        low, high = typical * np.exp([logs.min(), logs.max()]).clip(min=_LEAST_SCALE)
        return weights, bias + np.log(typical) - means @ weights, Support(float(low), float(high))


@dataclass(frozen=True)
class Drift:
    """Errors are (1 + `rate` * horizon) ** `power` times those at the time `now`.

    `number` is the time's index in `Cells.numbers`. At a negative rate, errors grow into the past.
    """

    number: int
    now: float
    rate: float
    power: float

    def growth(self, cells: Cells, now: PerRow) -> PerRow:
        horizons = cells.numbers[:, self.number] - now
        return np.asarray((1 + np.fmax(self.rate * horizons, 0)) ** self.power)


def fit_drift(members: list[Member], cv: CrossValidation, number: int, logarithmic: bool) -> Drift:
    """The maximum-likelihood drift, from each member's errors on all later test rows.

    The final members also train on their validation set, but no error shows what that gains. So
    their horizons are counted like the others', from before that set.
    """
    examples, splits, times, each = cv.examples, cv.splits, cv.examples.cells.numbers[:, number], []
    for k, (member, split) in enumerate(zip(members, splits[:-1], strict=False)):
        later = np.concatenate([after.score for after in splits[k:]])
        rows = later[:: 1 + len(later) // _MOST_DRIFT_ROWS]
        both = np.stack([member(examples.cells.take(rows))[:, 0], examples.y[rows]])
        errors = abs(np.subtract(*(np.log(both) if logarithmic else both)))
        each.append((np.fmax(times[rows] - np.fmax.reduce(times[split.train]), 0), errors))
    horizons, errors = map(np.concatenate, zip(*each, strict=True))

    def misfit(drift: Drift) -> float:
        """A monotonic function of the negative log likelihood under Laplace errors."""
        growth = (1 + drift.rate * horizons) ** drift.power
        return float(np.mean(errors / growth) * np.exp(np.log(growth).mean()))

    now = float(np.fmax.reduce(times[splits[-1].train]))
    rates = (_GROWTHS / (horizons.max() or np.inf)).tolist()
    return min((Drift(number, now, r, p) for p in _DRIFT_POWERS for r in rates), key=misfit)
