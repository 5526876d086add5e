"""The one test of whether rows depend on each other.

A quick model, a Gaussian process, is fitted with and without a random effect, which carries a row's
error over to the rows that share a subject, a sample or a stretch of time with it. If the effect
clearly raises the likelihood, a score is flattered unless those rows are held out together.
"""

from collections.abc import Callable, Sequence
from contextlib import ContextDecorator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import cholesky, lapack
from threadpoolctl import threadpool_limits

from jaxnet.tabular.features.schema import Examples, Mask, Outputs, PerRow, RowIndices

Kernel = Float[np.ndarray, "rows rows"]

# The least share of the error. Overlooking this much takes 90% coverage down to about 87%.
_LEAST_SHARE = 0.12
# The statistic at which an effect clearly improves on its rivals.
_BEYOND_RIVALS = 6
_MOST_ROWS, _MOST_LEVELS = 320, 30
_MOST_ROUNDS, _TOLERANCE, _LEAST_NOISE = 40, 0.5, 1e-8
_WAVES = np.arange(1, 5)
# On a table's small matrices, the threads of NumPy and of SciPy only wait for each other.
one_blas_thread: Callable[[], ContextDecorator] = partial(threadpool_limits.wrap, 1, "blas")


class Hypothesis(NamedTuple):
    """That errors have the covariances `shared`, beside the harmless ones in `controls`.

    Attributes:
        rivals: Kernels that could pass for the shared ones, such as those of smooth curves.
        needed: The least likelihood ratio statistic, which is a squared count of standard errors.
        least: The least shared variance, as a share of the target's.
        misfit: The share of what the rivals fit that they may miss, and so leave to be shared.
        lead: Rivals that lead by more than this statistic must be clearly improved on.
    """

    shared: list[Kernel]
    controls: list[Kernel]
    rivals: list[Kernel]
    needed: float = 9
    least: float = 0
    misfit: float = 0
    lead: float = -np.inf


class RandomEffect(Protocol):
    """The quick model doesn't see the `hidden` columns."""

    @property
    def hidden(self) -> tuple[str, ...]: ...

    def sample(self, eligible: Mask) -> RowIndices: ...

    def hypothesis(self, rows: RowIndices, y: Outputs, slopes: Kernel) -> Hypothesis:
        """`slopes` is the covariance of the effects of the inputs."""


class MixedModel(NamedTuple):
    """Of rows that share a number in `copies`, one counts."""

    columns: pd.DataFrame
    examples: Examples
    copies: RowIndices

    @one_blas_thread()
    def confirms(self, effect: RandomEffect, given: Sequence[RandomEffect] = ()) -> bool:
        """Whether the `effect` matters, beyond the inputs and the `given` effects."""
        rows = effect.sample(~pd.Index(self.copies).duplicated())
        y = self.examples.take(rows).targets
        y = y[:, y.any(axis=0)] if self.examples.classes else _tamed(y)
        y = (y - y.mean(axis=0)) / (np.sqrt(y.var(axis=0).mean()) or 1)
        hidden = [name for each in (effect, *given) for name in each.hidden]
        x = _inputs(self.columns.iloc[rows].drop(columns=hidden), y)
        slopes, squares = x @ x.T, np.sum(x**2, axis=1)
        smooth = slopes + np.exp(slopes - (squares + squares[:, None]) / 2)
        claim = effect.hypothesis(rows, y, slopes)
        known = [part for each in given for part in each.hypothesis(rows, y, slopes).shared]
        plain, own = [np.eye(len(y)), smooth, *claim.controls, *known], -len(claim.shared)
        fit = _fit(y, plain + claim.shared)
        variance = fit.variances[own:].sum()
        if variance <= max(claim.least, _LEAST_SHARE * (fit.error + variance)):
            return False
        if claim.rivals:
            both = _fit(y, plain + claim.rivals + claim.shared)
            curve = both.terms[len(plain) : own].sum(axis=0)
            if both.variances[own:].sum() < claim.misfit * curve.var():
                return False
            rival = _fit(y, plain + claim.rivals).score
            if both.score - rival < _BEYOND_RIVALS and rival - fit.score > claim.lead:
                return False
        return fit.score - _fit(y, plain).score > claim.needed


def same(groups: RowIndices | PerRow) -> Kernel:
    return np.asarray(groups[:, None] == groups, float)


def curves(values: PerRow, finest: float, slopes: Kernel) -> list[Kernel]:
    """Smooth curves with length scales from `finest` up, and last `slopes` that follow them."""
    count = 1 + int(np.emath.logn(4, 1 + np.ptp(values) / finest))
    smooth = [np.exp(-(((values[:, None] - values) / finest / 4**k) ** 2)) for k in range(count)]
    return [*smooth, sum(smooth) * slopes]


class _Fit(NamedTuple):
    """`score` is twice the log likelihood, and `error` that of a row which is held out alone."""

    score: float
    error: float
    variances: Float[np.ndarray, " parts"]
    terms: Float[np.ndarray, "parts rows outputs"]


def _fit(y: Outputs, kernels: list[Kernel]) -> _Fit:
    """The variances of the `kernels` that maximize the likelihood, by MacKay's updates."""
    parts, variances, likelihood = np.array(kernels), np.ones(len(kernels)) / len(kernels), -np.inf
    for _ in range(_MOST_ROUNDS):
        covariance = 1 + np.tensordot(variances, parts, 1)
        factor = cholesky(covariance.T, overwrite_a=True, check_finite=False)
        weights, last = lapack.dpotrs(factor, y)[0], likelihood
        likelihood = -np.sum(y * weights) / y.shape[1] / 2 - np.log(factor.diagonal()).sum()
        # The lower half of the inverse, which is all that the traces need.
        inverse = lapack.dpotri(factor, overwrite_c=True)[0].T
        traces = 2 * np.tensordot(parts, inverse) - parts.diagonal(0, 1, 2) @ inverse.diagonal()
        terms = variances[:, None, None] * (parts @ weights)
        variances = np.mean(weights * terms, axis=2).sum(axis=1).clip(min=0) / (abs(traces) + 1e-9)
        variances[0] = max(variances[0], _LEAST_NOISE * (1 + variances.sum()))
        if abs(likelihood - last) < _TOLERANCE:
            break
    return _Fit(2 * likelihood, np.mean((weights.T / inverse.diagonal()) ** 2), variances, terms)


def sample(blocks: RowIndices, eligible: Mask, each: int) -> RowIndices:
    """At least `each` rows from as many blocks as fit, with blocks of one row last."""
    rng, sizes = np.random.default_rng(0), np.bincount(blocks[eligible])
    rows = rng.permutation(np.flatnonzero(eligible))
    each = max(each, _MOST_ROWS // int(np.count_nonzero(sizes)))
    rows = rows[pd.Series(rows).groupby(blocks[rows]).cumcount().to_numpy() < each]
    order = rng.random(len(sizes)) + (sizes == 1)
    return rows[np.argsort(order[blocks[rows]], kind="stable")[:_MOST_ROWS]]


def _tamed(x: Float[np.ndarray, "rows numbers"]) -> Float[np.ndarray, "rows numbers"]:
    """Centred, scaled and softly clipped. Ranks would add a jitter that passes for a walk."""
    x = x - np.median(x, axis=0)
    return np.asarray(2 * np.arcsinh(x / (3 * abs(x).mean(axis=0) + 1e-300)))


def _inputs(columns: pd.DataFrame, y: Outputs) -> Float[np.ndarray, "rows inputs"]:
    """A line and a few waves for each number, and one-hot labels, weighted by their relevance."""
    numbers, labels = columns.select_dtypes(float), columns.select_dtypes("category")
    numbers = numbers.fillna(numbers.median()).fillna(0)
    waves = np.cos(np.pi * numbers.rank(pct=True).to_numpy().T[..., None] * _WAVES) / _WAVES**1.5
    blocks = [*np.concatenate([_tamed(numbers.to_numpy()).T[..., None], waves], axis=2)]
    for codes in (column.cat.codes for _, column in labels.items()):
        blocks.append(codes.to_numpy()[:, None] == codes.value_counts().index[:_MOST_LEVELS].values)
    blocks = [block - block.mean(axis=0) for block in blocks]
    relevance = np.array([np.sum((y.T @ block) ** 2) / y.size / len(y) + 0.01 for block in blocks])
    scales = np.sqrt(relevance / relevance.sum())
    return np.column_stack([np.zeros(len(y)), *map(np.multiply, blocks, scales)])
