"""A fold's linear models: constants, ridge or logistic regression, and a lasso if it is wide."""

import warnings

import numpy as np
from jaxtyping import Float
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV

from jaxnet.network.mlp import MLP, Layer
from jaxnet.tabular.ensemble.learning.fold_data import FoldData, logarithm
from jaxnet.tabular.ensemble.member import Predictor
from jaxnet.tabular.features.schema import Design, Examples, PerRow

Coefficients = tuple[Float[np.ndarray, "inputs outputs"], Float[np.ndarray, " outputs"]]

_FEWEST_ROWS, _MOST_ROWS, _INNER_FOLDS = 8, 8000, 4
# With this many rows for each input, leaving inputs out could lower the error by 1% at most.
_ROWS_PER_INPUT = 50
# The smallest penalty keeps an exactly linear relation exact.
_RIDGE_PENALTIES = np.array([1e-7, *np.logspace(-3, 4, 15)])
_LOGISTIC_C = {"strong penalty": 0.1, "weak penalty": 3.0}
_MOST_SPARSE_CLASSES = 3
# In time order, this share of the training rows gives the level that a series has reached.
_LATEST = 0.01
_ABSENT_LOGIT = -20.0


def fit_linear_models(fold: FoldData) -> dict[str, Predictor]:
    """The models by name, as the data decides which are fitted. The first is the constant."""
    # A group's rows are put next to each other, so that the lasso's own folds seldom split them.
    groups = fold.cv.groups
    order = np.argsort(fold.rng.permutation(len(groups))[groups[fold.train_rows]], kind="stable")
    train = fold.examples.take(fold.train_rows[order[:_MOST_ROWS]])
    x = fold.encoder(train.cells, plain=True)
    # Scaled to unit variance, a rare indicator would escape its share of the penalty.
    means, spreads = x.mean(axis=0), x.std(axis=0).clip(min=0.5)
    x, train = (x - means) / spreads, train._replace(weights=train.weights / train.weights.mean())

    def predictor(fitted: Coefficients, logarithmic: bool) -> Predictor:
        (weights, bias), output = fitted, "softmax" if train.classes else "linear"
        layer = Layer(weights / spreads[:, None], bias - means / spreads @ weights, output)
        return Predictor(MLP([layer]), plain=True, logarithmic=logarithmic)

    models = {"constant": predictor(_constant(x, fold.train), False)}
    if (timeline := fold.cv.timeline) and not train.classes:
        times = timeline.times[fold.train_rows]
        latest = fold.train.take(times >= np.quantile(times, 1 - _LATEST, method="lower"))
        models["latest"] = predictor(_constant(x, latest), False)
    if x.size and len(x) >= _FEWEST_ROWS and np.ptp(train.y):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            found = _classify(x, train) if train.classes else _regress(x, train, fold.logarithmic)
        models |= {name: predictor(fitted, fold.logarithmic) for name, fitted in found.items()}
    return models


def _constant(x: Design, rows: Examples) -> Coefficients:
    mean = np.average(rows.targets, axis=0, weights=rows.weights)
    bias = np.log(mean + np.exp(_ABSENT_LOGIT)) if rows.classes else mean
    return np.zeros((x.shape[1], len(mean))), bias


def _regress(x: Design, train: Examples, logarithmic: bool) -> dict[str, Coefficients]:
    y = logarithm(train.y) if logarithmic else train.y
    y, spread = (y - y.mean()) / y.std(), y.std()

    def with_bias(weights: Float[np.ndarray, " inputs"]) -> Coefficients:
        if logarithmic:
            # Smearing: the exponential of the mean logarithm would lie below the mean.
            bias = np.log(np.average(train.y / np.exp(x @ weights), weights=train.weights))
        else:
            bias = np.average(train.y - x @ weights, weights=train.weights)
        return weights[:, None], np.array([bias])

    models = {"ridge": with_bias(spread * RidgeCV(_RIDGE_PENALTIES).fit(x, y, train.weights).coef_)}
    return models | ({"lasso": with_bias(spread * _lasso(x, y, train))} if _is_wide(x) else {})


def _classify(x: Design, train: Examples) -> dict[str, Coefficients]:
    models = {name: _logistic(x, train, c) for name, c in _LOGISTIC_C.items()}
    present = np.unique(train.y)
    if len(present) <= _MOST_SPARSE_CLASSES and _is_wide(x):
        # The lasso finds a few inputs that tell each class, and a logistic model weighs those sums.
        targets = [1.0 * (train.y == label) for label in present[len(present) == 2 :]]
        sums = np.column_stack([_lasso(x, y / y.std(), train) for y in targets])
        weights, bias = _logistic(x @ sums, train, 1.0)
        models["lasso"] = (sums @ weights, bias)
    return models


def _is_wide(x: Design) -> bool:
    return bool(len(x) < _ROWS_PER_INPUT * x.shape[1])


def _lasso(x: Design, y: PerRow, train: Examples) -> Float[np.ndarray, " inputs"]:
    least = 1e-2 if x.shape[1] > len(x) else 1e-3
    lasso = LassoCV(eps=least, alphas=12, cv=_INNER_FOLDS, tol=1e-3, max_iter=200)
    return np.asarray(lasso.fit(x, y, train.weights).coef_)


def _logistic(x: Design, train: Examples, c: float) -> Coefficients:
    assert train.classes
    # Scaling the weights sets the inverse penalty C, in any version of scikit-learn.
    model = LogisticRegression(tol=1e-3, max_iter=50).fit(x, train.y, c * train.weights)
    weights, bias = np.zeros((x.shape[1], train.classes)), np.full(train.classes, _ABSENT_LOGIT)
    bias[model.classes_] = 0
    # Of two classes, only the second has weights.
    weighted = model.classes_[-len(model.coef_) :]
    weights[:, weighted], bias[weighted] = model.coef_.T, model.intercept_
    return weights, bias
