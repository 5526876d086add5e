"""Multiple imputation of missing cells, given the rest of their row.

A network that saw few missing values in a column can't handle one. It gets several plausible values
instead, and the spread of its predictions shows how much the missing value matters.
"""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from sklearn.utils.extmath import randomized_svd

from jaxnet.tabular.features import encoding
from jaxnet.tabular.features.schema import Cells

_MOST_ROWS = 2000
_MOST_FACTORS = 32
DRAWS = 2 * _MOST_FACTORS
# Keeps columns that happen to agree in a small table from being taken to agree exactly.
_LEAST_NOISE = 0.05

Quantiles = Float[np.ndarray, "numbers levels"]
NormalScores = Float[np.ndarray, "rows scores"]


@dataclass(frozen=True, eq=False)
class Imputer:
    """Probabilistic PCA of *scores*: the numbers' normal scores, then the one-hot labels.

    Scores are `means`, plus `loadings` times independent factors, plus noise of variance `noise`.
    """

    quantiles: Quantiles
    categories: list[list[str]]
    means: Float[np.ndarray, " scores"]
    loadings: Float[np.ndarray, "factors scores"]
    noise: float

    @classmethod
    def fit(cls, cells: Cells) -> "Imputer":
        quantiles = encoding.quantiles_of(cells.numbers)
        categories = [*map(encoding.frequent_labels, cells.labels.T)]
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

    def fill(self, cells: Cells, unknown: Bool[np.ndarray, "rows columns"]) -> Cells:
        """Each row `DRAWS` times in turn, imputed where `unknown`: numbers first, then labels."""
        repeats, first = np.repeat(np.arange(cells.rows), DRAWS), len(self.quantiles)
        given = cells._replace(labels=np.where(unknown[:, first:], "", cells.labels))
        drawn = self._draw(_scores(given, self.quantiles, self.categories))
        filled, masks, levels = cells.take(repeats), unknown[repeats].T, encoding.LEVEL_SCORES
        for column, (rows, quantiles) in enumerate(zip(masks, self.quantiles, strict=False)):
            filled.numbers[rows, column] = np.interp(drawn[rows, column], levels, quantiles)
        for column, (rows, labels) in enumerate(zip(masks[first:], self.categories, strict=True)):
            if labels:
                likeliest = drawn[rows, first : first + len(labels)].argmax(axis=1)
                filled.labels[rows, column] = np.array(labels, object)[likeliest]
            first += len(labels)
        return filled

    def _draw(self, scores: NormalScores) -> Float[np.ndarray, "draws scores"]:
        count, width = self.loadings.shape
        normal, jitter = np.split(_normal_draws(count + width), [count], axis=1)
        factors = np.empty((len(scores), DRAWS, count))
        patterns, pattern_of = np.unique(np.isfinite(scores), axis=0, return_inverse=True)
        for index, known in enumerate(patterns):
            rows, loadings = pattern_of == index, self.loadings[:, known]
            covariance = np.linalg.inv(np.eye(count) + loadings @ loadings.T / self.noise)
            means = (scores[rows] - self.means)[:, known] @ loadings.T @ covariance / self.noise
            factors[rows] = means[:, None] + normal @ np.linalg.cholesky(covariance).T
        drawn = self.means + factors @ self.loadings + np.sqrt(self.noise) * jitter
        return np.asarray(drawn.reshape(len(scores) * DRAWS, width))


def _normal_draws(width: int) -> Float[np.ndarray, "draws width"]:
    """Draws that all rows share, so that a prediction doesn't depend on the other rows.

    Their sampling error would never average out, so their means and variances are made exact.
    """
    size = DRAWS // 2
    normal = np.random.default_rng(0).normal(size=(width // size + 1, size, size))
    half = np.sqrt(size) * np.hstack([*np.linalg.qr(normal).Q])[:, :width]
    return np.concatenate([half, -half])


def _scores(cells: Cells, quantiles: Quantiles, categories: list[list[str]]) -> NormalScores:
    """NaN for a missing cell. One-hot labels are doubled, to have the spread of a number."""
    ranks = np.reshape([*map(encoding.normal_scores, cells.numbers.T, quantiles)], (-1, cells.rows))
    labels = (
        np.where((column == "")[:, None], np.nan, 2 * encoding.one_hot(column, known))
        for column, known in zip(cells.labels.T, categories, strict=True)
    )
    return np.column_stack([np.where(np.isnan(cells.numbers), np.nan, ranks.T), *labels])
