"""A model of how large a row's error will be, from its cells and its prediction.

The error's logarithm is a sum of a piecewise-linear function of each, fitted with the lasso. So
where the errors show no pattern, it is a constant.
"""

import warnings

import numpy as np
from jaxtyping import Float, Int
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.embedding import Bins, Embedding
from jaxnet.tabular.ensemble.member import Member, Predictor
from jaxnet.tabular.ensemble.support import Support
from jaxnet.tabular.ensemble.target import Reals
from jaxnet.tabular.features.encoding import Encoder
from jaxnet.tabular.features.labelled import RowIndices
from jaxnet.tabular.features.schema import Cells

_BINS = 10
_MOST_ROWS = 8000
_ROUNDS = 3
_PENALTY = 1.0
# An interval's ends depend on the larger errors, so it is this power of them that is fitted.
_POWER = 1.5
# That counts for at most this many times what was expected of it.
_MOST_SURPRISE = 9.0
# No row's errors are taken to be smaller than this share of the mean error.
_LEAST_SCALE = 0.01


def with_prediction(cells: Cells, predictions: Reals) -> Cells:
    return Cells(np.column_stack([cells.numbers, predictions]), cells.labels)


class NoiseFitter:
    """Fits the model to one set of rows after another, with the rows encoded once.

    Rows that share a number in `units` count as one piece of evidence for a pattern.
    """

    def __init__(self, cells: Cells, predictions: Reals, errors: Reals, units: RowIndices) -> None:
        cells, self.units = with_prediction(cells, predictions), units
        self.encoder, self.errors = Encoder.fit(cells), errors
        x = self.encoder(cells)
        # Where there are too many numbers to bin them all, the prediction and its like go first.
        numbers = x[:, : len(self.encoder.varying)]
        self.bins = Bins.fit(numbers, predictions[:, None], _BINS)
        ramps = np.asarray(self.bins.ramps(x)).reshape(len(x), -1)
        self.features = np.column_stack([x, ramps])

    def scales(self, known: Int[np.ndarray, " known"], asked: RowIndices) -> Reals:
        """The errors that the `known` rows lead one to expect of the `asked`."""
        weights, bias, support = self._fit(known)
        return np.asarray(np.exp(self.features[asked] @ weights + bias).clip(*support))

    def member(self) -> Member:
        """From all the rows. It takes cells `with_prediction`."""
        weights, bias, support = self._fit(np.arange(len(self.errors)))
        direct, binned = np.split(weights, [self.encoder.width])
        embedding = Embedding(self.bins, binned.reshape(-1, _BINS, 1))
        layer = Layer(np.r_[direct, np.ones(len(self.bins.inputs))][:, None], bias, "linear")
        predictor = Predictor(MLP([layer]), embedding, logarithmic=True)
        return Member(self.encoder, [predictor], np.ones(1), support)

    def _fit(
        self, rows: RowIndices
    ) -> tuple[Float[np.ndarray, " features"], Float[np.ndarray, " 1"], Support]:
        rows = rows[:: 1 + len(rows) // _MOST_ROWS]
        x, errors = self.features[rows], self.errors[rows]
        typical = float(errors.mean())
        if not (typical and x.size):
            return np.zeros(x.shape[1]), np.zeros(1), Support(1.0, 1.0)
        means, spreads = x.mean(axis=0), x.std(axis=0).clip(min=0.25)
        x, errors = np.asfortranarray((x - means) / spreads), (errors / typical) ** _POWER
        penalty = _PENALTY * np.sqrt(np.log(2 * x.shape[1]) / len(np.unique(self.units[rows])))
        lasso = Lasso(penalty, fit_intercept=False, tol=1e-3, max_iter=100, warm_start=True)
        # A fit to the logarithms starts a gamma regression, whose rounds are least squares too.
        working = np.log(errors + _LEAST_SCALE**_POWER)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for _ in range(_ROUNDS):
                bias = working.mean()
                logs = x @ lasso.fit(x, working - bias, check_input=False).coef_ + bias
                working = logs + (errors / np.exp(logs)).clip(max=_MOST_SURPRISE) - 1
        weights, bias, logs = lasso.coef_ / spreads / _POWER, bias / _POWER, logs / _POWER
        low, high = typical * np.exp([logs.min(), logs.max()]).clip(min=_LEAST_SCALE)
        bias = np.array([bias + np.log(typical) - means @ weights])
        return weights, bias, Support(float(low), float(high))
