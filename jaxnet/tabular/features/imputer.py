"""Likely values for unknown cells, given the rest of their row.

Networks that have hardly met a gap in a column don't know what to make of one. So they get several
plausible values instead, and how much their answers then differ is how much the gap matters.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from sklearn.utils.extmath import randomized_svd

from jaxnet.tabular.features.encoding import (
    frequent_labels,
    from_normal_scores,
    normal_scores,
    one_hot,
    quantiles_of,
)
from jaxnet.tabular.features.schema import Cells, Gaps

_MOST_ROWS = 2000
_MOST_FACTORS = 32
DRAWS = 2 * _MOST_FACTORS
# Keeps columns that happen to agree in a small table from being taken to agree exactly.
_LEAST_NOISE = 0.05

NormalScores = Float[np.ndarray, "rows scores"]


@dataclass(frozen=True, eq=False)
class Imputer:
    """A normal distribution of *scores*: numbers' ranks, then one-hot labels. It holds no rows.

    Scores are `means`, plus `loadings` times independent factors, plus noise of variance `noise`.
    """

    quantiles: Float[np.ndarray, "numbers levels"]
    categories: list[list[str]]
    means: Float[np.ndarray, " scores"]
    loadings: Float[np.ndarray, "factors scores"]
    noise: float

    @classmethod
    def fit(cls, cells: Cells) -> "Imputer":
        quantiles, categories = quantiles_of(cells.numbers), [*map(frequent_labels, cells.labels.T)]
        sample = cells.take(np.random.default_rng(0).permutation(cells.rows)[:_MOST_ROWS])
        scores = np.ma.masked_invalid(_scores(sample, quantiles, categories))
        means = scores.mean(axis=0).filled(0)
        centred, width = (scores - means).filled(0) / np.sqrt(sample.rows), len(means)
        if not width:
            return cls(quantiles, categories, means, np.empty((0, 0)), _LEAST_NOISE)
        _, spreads, axes = randomized_svd(centred, _MOST_FACTORS, random_state=0)
        unexplained = (np.sum(centred**2) - np.sum(spreads**2)) / max(width - len(spreads), 1)
        noise = max(float(unexplained), _LEAST_NOISE)
        loadings = np.sqrt(np.maximum(spreads**2 - noise, 0))[:, None] * axes
        return cls(quantiles, categories, means, loadings, noise)

    def fill(self, cells: Cells, unknown: Gaps) -> Cells:
        """Each row `DRAWS` times in turn, with likely values where `unknown` is true."""
        drawn = self._draw(_scores(cells, self.quantiles, self.categories))
        repeats = np.repeat(np.arange(cells.rows), DRAWS)
        filled, unknown = cells.take(repeats), unknown.take(repeats)
        for column, quantiles in enumerate(self.quantiles):
            rows = unknown.numbers[:, column]
            filled.numbers[rows, column] = from_normal_scores(drawn[rows, column], quantiles)
        first = len(self.quantiles)
        for column, labels in enumerate(self.categories):
            if labels:
                rows = unknown.labels[:, column]
                likeliest = drawn[rows, first : first + len(labels)].argmax(axis=1)
                filled.labels[rows, column] = np.array(labels, object)[likeliest]
            first += len(labels)
        return filled

    def _draw(self, scores: NormalScores) -> Float[np.ndarray, "draws scores"]:
        count, width = self.loadings.shape
        luck, jitter = np.split(_luck(count + width), [count], axis=1)
        factors = np.empty((len(scores), DRAWS, count))
        patterns, pattern_of = np.unique(np.isfinite(scores), axis=0, return_inverse=True)
        for index, known in enumerate(patterns):
            rows, loadings = pattern_of == index, self.loadings[:, known]
            covariance = np.linalg.inv(np.eye(count) + loadings @ loadings.T / self.noise)
            means = (scores[rows] - self.means)[:, known] @ loadings.T @ covariance / self.noise
            factors[rows] = means[:, None] + luck @ np.linalg.cholesky(covariance).T
        drawn = self.means + factors @ self.loadings + np.sqrt(self.noise) * jitter
        return np.asarray(drawn.reshape(len(scores) * DRAWS, width))


def _luck(width: int) -> Float[np.ndarray, "draws width"]:
    """The same for all rows, so that an answer doesn't depend on a row's neighbours.

    Then its errors would never average out, so its means and spreads are made exact.
    """
    size = DRAWS // 2
    normal = np.random.default_rng(0).normal(size=(width // size + 1, size, size))
    half = np.sqrt(size) * np.hstack([*np.linalg.qr(normal).Q])[:, :width]
    return np.concatenate([half, -half])


def _scores(
    cells: Cells, quantiles: Float[np.ndarray, "numbers levels"], categories: list[list[str]]
) -> NormalScores:
    """NaN for a gap. Labels are doubled, which gives a yes or no the spread of a number."""
    ranks = np.empty_like(cells.numbers)
    for column, values in enumerate(cells.numbers.T):
        ranks[:, column] = normal_scores(values, quantiles[column])
    labels = (
        np.where((column == "")[:, None], np.nan, 2 * one_hot(column, known))
        for column, known in zip(cells.labels.T, categories, strict=True)
    )
    return np.column_stack([np.where(np.isnan(cells.numbers), np.nan, ranks), *labels])
