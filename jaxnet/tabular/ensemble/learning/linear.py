"""A fold's linear models: constants, dense ones and, if it has few rows, a sparse one."""

import warnings

import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.target import logarithm
from jaxnet.tabular.features.labelled import Examples

Design = Float[np.ndarray, "rows inputs"]
Line = tuple[Float[np.ndarray, "inputs outputs"], Float[np.ndarray, " outputs"]]

_MOST_ROWS = 8000
_FEWEST_ROWS = 8
_INNER_FOLDS = 4
# With this many rows for each input, leaving inputs out could lower the error by 1% at most.
_ROWS_AN_INPUT = 50
# The least penalty leaves an exact line exact.
_RIDGE_PENALTIES = np.array([1e-7, *np.logspace(-3, 4, 15)])
_LOGISTIC_FREEDOMS = {"cautious": 0.1, "bold": 3.0}
_MOST_SPARSE_CLASSES = 3
# In time order, this share of the training rows gives the level that a series has reached.
_LATEST = 0.01
# The logit of a class that no training row has.
_NEVER = -20.0


def fit_lines(fold: FoldData) -> dict[str, Predictor]:
    """By name, as which of them there are depends on the rows. The first is the constant."""
    # Copies of a row are kept together, so that the lasso's own folds seldom part them.
    units = fold.validation.units
    order = np.argsort(fold.rng.permutation(len(units))[units[fold.training]], kind="stable")
    train = fold.examples.take(fold.training[order[:_MOST_ROWS]])
    x = fold.encoder(train.cells, plain=True)
    # At a spread of 1, the mark of a rare gap or label would escape its share of the penalty.
    means, spreads = x.mean(axis=0), x.std(axis=0).clip(min=0.5)
    x, train = (x - means) / spreads, train._replace(weights=train.weights / train.weights.mean())

    def predictor(line: Line, logarithmic: bool) -> Predictor:
        (weights, bias), output = line, "softmax" if train.classes else "linear"
        layer = Layer(weights / spreads[:, None], bias - means / spreads @ weights, output)
        return Predictor(MLP([layer]), plain=True, logarithmic=logarithmic)

    lines = {"constant": predictor(_constant(x, fold.train), False)}
    if (timeline := fold.validation.timeline) and not train.classes:
        moments = timeline.moments[fold.training]
        latest = fold.train.take(moments >= np.quantile(moments, 1 - _LATEST, method="lower"))
        lines["latest"] = predictor(_constant(x, latest), False)
    if x.size and len(x) >= _FEWEST_ROWS and np.ptp(train.y):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = _classify(x, train) if train.classes else _regress(x, train, fold.logarithmic)
        lines |= {name: predictor(line, fold.logarithmic) for name, line in fitted.items()}
    return lines


def _constant(x: Design, rows: Examples) -> Line:
    mean = np.average(rows.targets, axis=0, weights=rows.weights)
    return np.zeros((x.shape[1], len(mean))), np.log(
        mean + np.exp(_NEVER)
    ) if rows.classes else mean


def _regress(x: Design, train: Examples, logarithmic: bool) -> dict[str, Line]:
    y = logarithm(train.y) if logarithmic else train.y
    y, spread = (y - y.mean()) / y.std(), y.std()

    def line(weights: Float[np.ndarray, " inputs"]) -> Line:
        if logarithmic:
            # So that the prediction is the mean, which is above the mean logarithm's exponential.
            bias = np.log(np.average(train.y / np.exp(x @ weights), weights=train.weights))
        else:
            bias = np.average(train.y - x @ weights, weights=train.weights)
        return weights[:, None], np.array([bias])

    lines = {"ridge": line(spread * RidgeCV(_RIDGE_PENALTIES).fit(x, y, train.weights).coef_)}
    return lines | ({"lasso": line(spread * _lasso(x, y, train))} if _is_wide(x) else {})


def _classify(x: Design, train: Examples) -> dict[str, Line]:
    lines = {name: _logistic(x, train, freedom) for name, freedom in _LOGISTIC_FREEDOMS.items()}
    present = np.unique(train.y)
    if len(present) <= _MOST_SPARSE_CLASSES and _is_wide(x):
        # The lasso finds a few inputs that tell each class, and a logistic model weighs those sums.
        marks = [1.0 * (train.y == label) for label in present[len(present) == 2 :]]
        sums = np.column_stack([_lasso(x, mark / mark.std(), train) for mark in marks])
        weights, bias = _logistic(x @ sums, train, 1.0)
        lines["lasso"] = (sums @ weights, bias)
    return lines


def _is_wide(x: Design) -> bool:
    return bool(len(x) < _ROWS_AN_INPUT * x.shape[1])


def _lasso(
    x: Design, y: Float[np.ndarray, " rows"], train: Examples
) -> Float[np.ndarray, " inputs"]:
    least = 1e-2 if x.shape[1] > len(x) else 1e-3
    lasso = LassoCV(eps=least, alphas=12, cv=_INNER_FOLDS, tol=1e-3, max_iter=200)
    return np.asarray(lasso.fit(x, y, train.weights).coef_)


def _logistic(x: Design, train: Examples, freedom: float) -> Line:
    assert train.classes
    # Heavier rows weaken the penalty, whose own name differs between versions of scikit-learn.
    model = LogisticRegression(tol=1e-3, max_iter=50).fit(x, train.y, freedom * train.weights)
    weights, bias = np.zeros((x.shape[1], train.classes)), np.full(train.classes, _NEVER)
    bias[model.classes_] = 0
    # Of two classes, only the second has weights.
    weighted = model.classes_[-len(model.coef_) :]
    weights[:, weighted], bias[weighted] = model.coef_.T, model.intercept_
    return weights, bias
