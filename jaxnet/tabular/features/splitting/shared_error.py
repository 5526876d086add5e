"""The one test of whether rows depend on each other.

A quick model predicts rows that are held out together with their mates: the rows that share a
subject, a sample or a stretch of time with them. If the mates' errors would have corrected those
predictions, a model that sees the mates does better than it will on rows that have none.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.stats import rankdata

from jaxnet.tabular.features.labelled import Examples, RowIndices

Errors = Float[np.ndarray, "rows outputs"]

# In variances of the target. Rows that no column names must share this much, as any rows that lie
# close together share what the quick model misses.
NOTICEABLE = 0.03
_STANDARD_ERRORS = 3.0
# Of the squared error. Overlooking this much takes a 90% interval down to 87%.
_LEAST_SHARE = 0.15
_MOST_ROWS = 480
_MOST_LEVELS = 30
_WAVES = np.arange(1, 5)
# In steps from one value to the next.
_BEND = 2.0
_PENALTIES = (0.003, 0.1, 3.0)


def shared_error(errors: Errors, of_mates: Errors, margin: float = _STANDARD_ERRORS) -> float:
    """The mean squared error that rows share with their mates: 0 if it is little, or may be luck.

    `of_mates` are the mean errors of each row's earlier mates, or NaN if it has none. What
    they share must be beyond a `margin` of standard errors.
    """
    known = np.isfinite(of_mates).all(axis=1)
    own, others = errors[known], of_mates[known]
    error, products = float(np.mean(errors**2)), np.sum(own * others, axis=1)
    # Between the standard error for even noise, and the robust one, which few rows never exceed.
    even = np.linalg.norm(own) * np.linalg.norm(others) / np.sqrt(max(own.size, 1))
    if products.sum() <= margin * np.sqrt(even * np.linalg.norm(products)):
        return 0.0
    shared = float(np.mean(own * others))
    return shared * (shared > _LEAST_SHARE * error)


class Probe:
    """Kernel ridge regression, whose errors on held-out groups of rows need no second fit.

    Errors are in variances of the target. Of rows that share a number in `copies`, one counts.
    """

    def __init__(self, columns: pd.DataFrame, examples: Examples, copies: RowIndices) -> None:
        self.columns, self.examples, self.copies = columns, examples, copies

    def measure(
        self,
        units: RowIndices,
        without: Collection[str] = (),
        along: str | None = None,
        margin: float = _STANDARD_ERRORS,
    ) -> float:
        """The `shared_error` of rows that share a number in `units`. Those with -1 take no part.

        The model lacks the columns `without`. It follows even a sharp curve `along` a number.
        """
        rows = _sample(np.where(pd.Index(self.copies).duplicated(), -1, units))
        y, units = _standardized(self.examples.take(rows)), units[rows]
        kernel = _kernel(self.columns.iloc[rows].drop(columns=list(without)), y)
        if along is not None:
            places = self.columns[along].iloc[rows].rank(method="dense").fillna(0).to_numpy()
            kernel += np.exp(-(((places - places[:, None]) / _BEND) ** 2))
        groups = [np.flatnonzero(units == unit) for unit in np.unique(units)]
        errors = min((_held_out(kernel, y, groups, p) for p in _PENALTIES), key=np.linalg.norm)
        errors = (errors - errors.mean(axis=0)).clip(-3 * errors.std(), 3 * errors.std())
        by_unit = pd.DataFrame(errors).groupby(units)
        earlier = by_unit.cumcount().where(lambda count: count > 0).to_numpy()[:, None]
        return shared_error(errors, (by_unit.cumsum().to_numpy() - errors) / earlier, margin)


def _sample(units: RowIndices) -> RowIndices:
    """Some rows each of as many units as fit, those with mates first."""
    rng, sizes = np.random.default_rng(0), np.bincount(units[units >= 0])
    rows = rng.permutation(np.flatnonzero(units >= 0))
    each = max(8, _MOST_ROWS // int(np.count_nonzero(sizes)))
    rows = rows[pd.Series(rows).groupby(units[rows]).cumcount().to_numpy() < each]
    order = rng.random(len(sizes)) + (sizes == 1)
    return rows[np.argsort(order[units[rows]], kind="stable")[:_MOST_ROWS]]


def _standardized(examples: Examples) -> Errors:
    y = examples.y
    y = y[:, None] == np.unique(y) if examples.classes else rankdata(y)[:, None]
    return np.asarray((y - y.mean(axis=0)) / (np.sqrt(y.var(axis=0).mean()) or 1))


def _kernel(columns: pd.DataFrame, y: Errors) -> Float[np.ndarray, "rows rows"]:
    """A smooth curve in each column, and interactions among those that say most of `y` alone."""
    numbers, labels = columns.select_dtypes(float), columns.select_dtypes("category")
    ranks = numbers.rank(pct=True).fillna(0.5).to_numpy()
    waves = np.cos(np.pi * ranks.T[..., None] * _WAVES) / _WAVES**1.5
    blocks = [*np.concatenate([3 * ranks.T[..., None], waves], axis=2)]
    for codes in (column.cat.codes for _, column in labels.items()):
        blocks.append(codes.to_numpy()[:, None] == codes.value_counts().index[:_MOST_LEVELS].values)
    blocks = [block - block.mean(axis=0) for block in blocks]
    told = np.array([np.sum((y.T @ block) ** 2) / y.size / len(y) + 0.01 for block in blocks])
    x = np.column_stack([np.zeros(len(y)), *map(np.multiply, blocks, np.sqrt(told / told.sum()))])
    products = x @ x.T
    squares = np.diag(products)
    return np.asarray(1 + products + np.exp(products - (squares + squares[:, None]) / 2))


def _held_out(
    kernel: Float[np.ndarray, "rows rows"],
    y: Errors,
    groups: list[RowIndices],
    penalty: float,
) -> Errors:
    inverse = np.linalg.inv(kernel + penalty * np.eye(len(y)))
    errors = inverse @ y
    for rows in groups:
        errors[rows] = np.linalg.solve(inverse[rows[:, None], rows], errors[rows])
    return np.asarray(errors)
