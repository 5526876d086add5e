"""A fold's linear models: a constant, a dense one and a sparse one."""

import warnings

import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.learning.lesson import Lesson, target_table
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.ensemble.target import logarithm
from jaxnet.tabular.features.labelled import Examples

Inputs = Float[np.ndarray, "rows inputs"]
Line = tuple[Float[np.ndarray, "inputs outputs"], Float[np.ndarray, " outputs"]]

_MOST_ROWS = 8000
_FEWEST_ROWS = 8
_INNER_FOLDS = 4
# The least penalty leaves an exact line exact.
_RIDGE_PENALTIES = np.array([1e-7, *np.logspace(-3, 4, 15)])
_LOGISTIC_FREEDOMS = (0.1, 3.0)
_MOST_SPARSE_CLASSES = 3
# The logit of a class that no training row has.
_NEVER = -20.0


def fit_lines(lesson: Lesson) -> list[Predictor]:
    train = lesson.examples.take(lesson.rng.permutation(lesson.training)[:_MOST_ROWS])
    x = lesson.encoder(train.cells, plain=True)
    # At a spread of 1, the mark of a rare gap or label would escape its share of the penalty.
    means, spreads = x.mean(axis=0), x.std(axis=0).clip(min=0.5)
    x, train = (x - means) / spreads, train._replace(weights=train.weights / train.weights.mean())
    guess = np.average(target_table(train), axis=0, weights=train.weights)
    guess = np.log(guess + np.exp(_NEVER)) if train.classes else guess
    lines = [(np.zeros((x.shape[1], len(guess))), guess, False)]
    if x.size and len(x) >= _FEWEST_ROWS and np.ptp(train.y):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("ignore", "The number of unique classes")
            fitted = (
                _classify(x, train) if train.classes else _regress(x, train, lesson.logarithmic)
            )
        lines += [(*line, lesson.logarithmic) for line in fitted]
    output = "softmax" if train.classes else "linear"
    return [
        Predictor(
            MLP([Layer(weights / spreads[:, None], bias - means / spreads @ weights, output)]),
            plain=True,
            logarithmic=logarithmic,
        )
        for weights, bias, logarithmic in lines
    ]


def _regress(x: Inputs, train: Examples, logarithmic: bool) -> list[Line]:
    y = logarithm(train.y) if logarithmic else train.y
    center, spread = y.mean(), y.std()
    y = (y - center) / spread
    ridge = RidgeCV(_RIDGE_PENALTIES).fit(x, y, train.weights)
    sparse = _lasso(x, y, train)
    lines = []
    for weights in (ridge.coef_ * spread, sparse * spread):
        if logarithmic:
            # So that the prediction is the mean, which is above the mean logarithm's exponential.
            bias = np.log(np.average(train.y / np.exp(x @ weights), weights=train.weights))
        else:
            bias = np.average(train.y - x @ weights, weights=train.weights)
        lines.append((weights[:, None], np.array([bias])))
    return lines


def _classify(x: Inputs, train: Examples) -> list[Line]:
    lines = [_logistic(x, train, freedom) for freedom in _LOGISTIC_FREEDOMS]
    present = np.unique(train.y)
    if len(present) <= _MOST_SPARSE_CLASSES:
        # The lasso finds a few inputs that tell each class, and a logistic model weighs those sums.
        marks = [1.0 * (train.y == label) for label in present[len(present) == 2 :]]
        sums = np.column_stack([_lasso(x, mark / mark.std(), train) for mark in marks])
        weights, bias = _logistic(x @ sums, train, 1.0)
        lines.append((sums @ weights, bias))
    return lines


def _lasso(
    x: Inputs, y: Float[np.ndarray, " rows"], train: Examples
) -> Float[np.ndarray, " inputs"]:
    least = 1e-2 if x.shape[1] > len(x) else 1e-3
    lasso = LassoCV(eps=least, alphas=12, cv=_INNER_FOLDS, tol=1e-3, max_iter=200)
    return np.asarray(lasso.fit(x, y, train.weights).coef_)


def _logistic(x: Inputs, train: Examples, freedom: float) -> Line:
    assert train.classes
    model = LogisticRegression(C=freedom, tol=1e-3, max_iter=50).fit(x, train.y, train.weights)
    weights, bias = np.zeros((x.shape[1], train.classes)), np.full(train.classes, _NEVER)
    bias[model.classes_] = 0
    # Of two classes, only the second has weights.
    weighted = model.classes_[-len(model.coef_) :]
    weights[:, weighted], bias[weighted] = model.coef_.T, model.intercept_
    return weights, bias
