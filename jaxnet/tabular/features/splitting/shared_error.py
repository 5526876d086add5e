"""The test of whether rows depend on each other.

A quick model predicts each group of rows (a subject, a sample or a stretch of time) with the whole
group held out. If the errors within a group are correlated, a model that trains on part of a group
scores better than it will on new groups.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.stats import rankdata

from jaxnet.tabular.features.schema import Examples, Outputs, PerRow, RowIndices

# The least shared error, in variances of the target, for groups that no column names. Any rows that
# lie close together share a little, which the quick model misses.
NOTICEABLE = 0.03
_STANDARD_ERRORS, _STANDARD_ERRORS_OF_A_SLOPE = 3.0, 4.0
# The least share of the squared error. Overlooking this much takes 90% coverage down to 87%.
_LEAST_SHARE = 0.15
_MOST_ROWS = 480
_MOST_LEVELS = 30
_WAVES = np.arange(1, 5)
# The length scale of a sharp curve, in steps from one distinct value to the next.
_BEND = 2.0
_PENALTIES = (0.003, 0.1, 3.0)


def shared_error(errors: Outputs, earlier: Outputs, margin: float = _STANDARD_ERRORS) -> float:
    """The covariance of errors within groups, or 0 if it is small or insignificant.

    `earlier` has the mean error of the earlier rows of each row's group, or NaN if there are none.
    To be significant, the covariance must exceed `margin` standard errors.
    """
    known = np.isfinite(earlier).all(axis=1)
    own, others = errors[known], earlier[known]
    error, products = float(np.mean(errors**2)), np.sum(own * others, axis=1)
    # A compromise between the homoscedastic standard error and the robust one, which is too large
    # for a few rows ever to be significant.
    even = np.linalg.norm(own) * np.linalg.norm(others) / np.sqrt(max(own.size, 1))
    if products.sum() <= margin * np.sqrt(even * np.linalg.norm(products)):
        return 0.0
    shared = float(np.mean(own * others))
    return shared * (shared > _LEAST_SHARE * error)


@dataclass(frozen=True, eq=False)
class DependenceTest:
    """Kernel ridge regression, whose leave-one-group-out errors have a closed form.

    Errors are in variances of the target. Of rows that share a number in `copies`, one counts.
    """

    columns: pd.DataFrame
    examples: Examples
    copies: RowIndices

    def shared_error(
        self,
        groups: RowIndices,
        without: Collection[str] = (),
        along: str | None = None,
        margin: float = _STANDARD_ERRORS,
        slopes: bool = False,
    ) -> float:
        """The error shared by rows with the same number in `groups`. Rows with -1 are left out.

        With `slopes`, it is the error in their slope in some number, and not in their level.
        The model omits the columns in `without`, and can fit a sharp curve in the column `along`.
        """
        rows = _sample(np.where(pd.Index(self.copies).duplicated(), -1, groups))
        y, groups = _standardized(self.examples.take(rows)), groups[rows]
        columns = self.columns.iloc[rows].drop(columns=list(without))
        sharp = np.zeros(())
        if along is not None:
            places = columns[along].rank(method="dense").fillna(0).to_numpy()
            sharp = np.exp(-(((places - places[:, None]) / _BEND) ** 2))
        earlier = np.tril(groups[:, None] == groups, -1)
        earlier = earlier / np.where(earlier.any(axis=1), earlier.sum(axis=1), np.nan)[:, None]
        errors = _held_out_errors(kernel := _kernel(columns, y) + sharp, y, groups)
        if not slopes:
            return shared_error(errors, earlier @ errors, margin)
        inputs = _within_groups(columns, groups)
        # Each input is one more chance of a false alarm.
        margin = np.sqrt(_STANDARD_ERRORS_OF_A_SLOPE**2 + 2 * np.log(inputs.shape[1] or 1))

        def shared_slope(errors: Outputs, x: PerRow) -> float:
            """A group's own slope in `x` is a level of the errors times `x`."""
            products = errors * x[:, None] - x @ errors / len(x)
            return shared_error(products, earlier @ products, margin)

        for x in inputs.T:
            if shared_slope(errors, x):
                # A slope that the other inputs predict is only an interaction.
                varying = np.outer(x, x) * (_kernel(columns, y * x[:, None]) + sharp)
                return shared_slope(_held_out_errors(kernel + varying, y, groups), x)
        return 0.0


def _held_out_errors(
    kernel: Float[np.ndarray, "rows rows"], y: Outputs, groups: RowIndices
) -> Outputs:
    blocks = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    errors = min((_cv_errors(kernel, y, blocks, p) for p in _PENALTIES), key=np.linalg.norm)
    return np.asarray((errors - errors.mean(axis=0)).clip(-3 * errors.std(), 3 * errors.std()))


def _within_groups(columns: pd.DataFrame, groups: RowIndices) -> Float[np.ndarray, "rows inputs"]:
    """The ranks of the numbers that vary within groups, centred in each and standardized."""
    ranks = columns.select_dtypes(float).rank()
    centred = (ranks - ranks.groupby(groups).transform("mean")).fillna(0).to_numpy()
    varying = centred[:, centred.any(axis=0)]
    return np.asarray(varying / varying.std(axis=0))


def _sample(groups: RowIndices) -> RowIndices:
    """A few rows from each of as many groups as fit, with groups of one row last."""
    rng, sizes = np.random.default_rng(0), np.bincount(groups[groups >= 0])
    rows = rng.permutation(np.flatnonzero(groups >= 0))
    each = max(8, _MOST_ROWS // int(np.count_nonzero(sizes)))
    rows = rows[pd.Series(rows).groupby(groups[rows]).cumcount().to_numpy() < each]
    order = rng.random(len(sizes)) + (sizes == 1)
    return rows[np.argsort(order[groups[rows]], kind="stable")[:_MOST_ROWS]]


def _standardized(examples: Examples) -> Outputs:
    y = examples.y
    y = y[:, None] == np.unique(y) if examples.classes else rankdata(y)[:, None]
    return np.asarray((y - y.mean(axis=0)) / (np.sqrt(y.var(axis=0).mean()) or 1))


def _kernel(columns: pd.DataFrame, y: Outputs) -> Float[np.ndarray, "rows rows"]:
    """A smooth curve in each column, plus interactions, weighted by each column's relevance."""
    numbers, labels = columns.select_dtypes(float), columns.select_dtypes("category")
    ranks = numbers.rank(pct=True).fillna(0.5).to_numpy()
    waves = np.cos(np.pi * ranks.T[..., None] * _WAVES) / _WAVES**1.5
    blocks = [*np.concatenate([3 * ranks.T[..., None], waves], axis=2)]
    for codes in (column.cat.codes for _, column in labels.items()):
        blocks.append(codes.to_numpy()[:, None] == codes.value_counts().index[:_MOST_LEVELS].values)
    blocks = [block - block.mean(axis=0) for block in blocks]
    relevance = np.array([np.sum((y.T @ block) ** 2) / y.size / len(y) + 0.01 for block in blocks])
    scales = np.sqrt(relevance / relevance.sum())
    x = np.column_stack([np.zeros(len(y)), *map(np.multiply, blocks, scales)])
    products = x @ x.T
    squares = np.diag(products)
    return np.asarray(1 + products + np.exp(products - (squares + squares[:, None]) / 2))


def _cv_errors(
    kernel: Float[np.ndarray, "rows rows"], y: Outputs, blocks: list[RowIndices], penalty: float
) -> Outputs:
    inverse = np.linalg.inv(kernel + penalty * np.eye(len(y)))
    errors = inverse @ y
    for rows in blocks:
        errors[rows] = np.linalg.solve(inverse[rows[:, None], rows], errors[rows])
    return np.asarray(errors)
