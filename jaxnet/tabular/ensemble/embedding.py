"""Piecewise-linear embeddings of numbers (Gorishniy, Rubachev and Babenko, 2022).

A network that sees a number as it is learns smooth functions easily, and thresholds slowly. One
that can also stretch each bin of the number's range on its own learns both.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxnet.checks import Numbers
from jaxnet.tabular.features.schema import Design, Outputs, PerRow

_MOST_BINNED = 16
_SCREENING_BINS = _BINS_PER_CUT = 8
# The least gain of a cut, in variances of the target. The best cut of noise seldom gains this.
_LEAST_GAIN = 12


class Bins(NamedTuple):
    """The bins of the numbers at the indices `inputs`. An unused bin has a slope of 0."""

    inputs: Int[Numbers, " binned"]
    centers: Float[Numbers, "binned bins"]
    slopes: Float[Numbers, "binned bins"]

    @classmethod
    def fit(cls, x: Design, y: Outputs, count: int) -> "Bins":
        """Up to `count` bins for each input with over two values, or the most relevant of those."""
        inputs = np.flatnonzero(((x > x.min(axis=0)) & (x < x.max(axis=0))).any(axis=0))
        if len(inputs) > _MOST_BINNED:
            inputs = inputs[np.argsort(-_explained(x[:, inputs], y))[:_MOST_BINNED]]
        centers, slopes = np.zeros((2, len(inputs), count), np.float32)
        for row, index in enumerate(inputs):
            edges = _edges(x[:, index], y, count)
            centers[row, : len(edges) - 1] = (edges[1:] + edges[:-1]) / 2
            slopes[row, : len(edges) - 1] = 1 / np.diff(edges)
        return cls(np.array(inputs, np.int32), centers, slopes)

    def ramps(self, x: Float[Numbers, "rows inputs"]) -> Float[Numbers, "rows binned bins"]:
        """For each bin, -1/2 below it, 1/2 above it, and a straight line between."""
        binned = x[:, self.inputs, None]
        return ((binned - self.centers[None]) * self.slopes[None]).clip(-0.5, 0.5)


class Embedding(NamedTuple):
    """A few learnt functions of each binned input, each a weighted sum of its ramps."""

    bins: Bins
    weights: Float[Numbers, "binned bins functions"]

    def __call__(self, x: Float[Numbers, "rows inputs"]) -> Float[Array, "rows values"]:
        precision = jax.lax.Precision.HIGHEST
        values = jnp.einsum("rib,ibf->rif", self.bins.ramps(x), self.weights, precision=precision)
        return values.reshape(len(x), -1)


def _edges(values: PerRow, y: Outputs, count: int) -> Float[np.ndarray, " edges"]:
    # Rounded, as values that differ only by rounding would make a bin too steep for float32.
    values = values.astype(float).round(5)
    if len(distinct := np.unique(values)) <= count + 1:
        return distinct
    # A threshold needs a narrow bin of its own, so one goes wherever a small tree would split.
    order = np.argsort(values)
    cuts = _cuts(values[order], y[order], count // _BINS_PER_CUT)
    quantiles = np.quantile(values, np.linspace(0, 1, count + 1 - 2 * len(cuts)), method="nearest")
    return np.unique(np.concatenate([quantiles, values[order[cuts - 1]], values[order[cuts]]]))


def _cuts(ordered: PerRow, y: Outputs, most: int) -> Int[np.ndarray, " cuts"]:
    """The rows at which a best-first regression tree splits, while the gain is significant."""
    sums = np.pad(np.cumsum(y - y.mean(axis=0), axis=0), ((1, 0), (0, 0)))
    places, ends = np.flatnonzero(np.diff(ordered)) + 1, np.array([0, len(y)])
    for _ in range(most):
        leaves = np.searchsorted(ends, places, side="right")
        first, last = ends[leaves - 1], ends[leaves]
        part = (places - first) / (last - first)
        excess = sums[places] - sums[first] - part[:, None] * (sums[last] - sums[first])
        gains = np.sum(excess**2, axis=1) / (part * (last - places)).clip(min=0.5)
        if gains.max() <= _LEAST_GAIN * y.var(axis=0).sum():
            break
        ends = np.union1d(ends, places[gains.argmax()])
    return ends[1:-1]


def _explained(x: Design, y: Outputs) -> Float[np.ndarray, " inputs"]:
    """For each number, the sum of squares of y that its means in a few bins account for."""
    edges = np.quantile(x, np.arange(1, _SCREENING_BINS) / _SCREENING_BINS, axis=0)
    members, y = sum(x > edge for edge in edges), y - y.mean(axis=0)
    insides = (np.asarray(members == index, float) for index in range(_SCREENING_BINS))
    return np.asarray(sum(((y.T @ i) ** 2).sum(axis=0) / i.sum(axis=0).clip(1) for i in insides))
