"""From cells to a network's inputs, with everything fitted on the training rows alone."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import ndtri

from jaxnet.tabular.features.schema import Cells, Design, Labels, PerRow, Schema

MOST_CATEGORIES = 200
# The limit on rows times inputs, as training holds a copy of the inputs for each fold.
MOST_VALUES = 20_000_000
# Up to about this many spreads from the median, a number enters as it is.
_LINEAR_RANGE = 3.0
_LONGEST_TAIL = 30.0
_LEVELS = np.linspace(0.01, 0.99, 25)
LEVEL_SCORES = ndtri(_LEVELS)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Gives scaled and clipped numbers, missing-value indicators, and one-hot labels.

    A skewed number also enters as its rank, which resolves its dense end, and unclipped, which
    keeps its tail. `varying`, `skewed` and `gappy` (with missing values) index `Cells.numbers`.
    """

    medians: Float[np.ndarray, " numbers"]
    spreads: Float[np.ndarray, " numbers"]
    varying: Int[np.ndarray, " varying"]
    skewed: Int[np.ndarray, " skewed"]
    quantiles: Float[np.ndarray, "skewed levels"]
    deviations: Float[np.ndarray, " skewed"]
    gappy: Int[np.ndarray, " gappy"]
    categories: list[list[str]]

    @classmethod
    def fit(cls, cells: Cells) -> "Encoder":
        missing = np.isnan(cells.numbers)
        numbers = np.where(missing.all(axis=0), 0.0, cells.numbers)
        medians = np.nanmedian(numbers, axis=0)
        spreads = _spreads(abs(numbers - medians), numbers)
        quantiles = quantiles_of(numbers)
        below, above = medians - quantiles[:, 1], quantiles[:, -2] - medians
        lopsided = np.maximum(below, above) > 3 * np.minimum(below, above)
        many_valued = (np.diff(quantiles) > 0).sum(axis=1) >= 4
        skewed = np.flatnonzero(lopsided & many_valued & (spreads > 0))
        return cls(
            medians=medians,
            spreads=spreads,
            varying=np.flatnonzero(spreads),
            skewed=skewed,
            quantiles=quantiles[skewed],
            deviations=np.nanstd(numbers[:, skewed], axis=0),
            gappy=np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)),
            categories=[frequent_labels(labels) for labels in cells.labels.T],
        )

    @property
    def width(self) -> int:
        numbers = len(self.varying) + 2 * len(self.skewed) + len(self.gappy)
        return numbers + sum(map(len, self.categories))

    def __call__(self, cells: Cells, *, plain: bool = False) -> Design:
        """With `plain`, numbers are only shifted and scaled, so that a straight line stays one."""
        missing = np.isnan(cells.numbers)
        numbers = np.where(missing, self.medians, cells.numbers)
        scaled = (numbers - self.medians)[:, self.varying] / self.spreads[self.varying]
        if not plain:
            # A smooth clip that goes on rising, so that a long tail is tamed but keeps its order.
            clipped = _LINEAR_RANGE * np.arcsinh(scaled / _LINEAR_RANGE)
            ranks = map(normal_scores, numbers[:, self.skewed].T, self.quantiles)
            tails = (numbers - self.medians)[:, self.skewed] / self.deviations
            scaled = np.column_stack([clipped, *ranks, tails.clip(-_LONGEST_TAIL, _LONGEST_TAIL)])
        one_hots = map(one_hot, cells.labels.T, self.categories)
        return np.column_stack([scaled, missing[:, self.gappy], *one_hots])

    def columns(self, schema: Schema, *, plain: bool = False) -> Int[np.ndarray, " inputs"]:
        """The column that each input comes from."""
        numbers = np.r_[self.varying, np.tile(self.skewed, 0 if plain else 2), self.gappy]
        labels = np.repeat(schema.label_columns, np.array([*map(len, self.categories)], int))
        return np.concatenate([schema.number_columns[numbers], labels])


def check_size(rows: int, inputs: int) -> None:
    if rows * inputs > MOST_VALUES:
        raise ValueError(
            f"{rows:,} rows of {inputs:,} inputs (a number or a category each) are beyond the "
            f"limit of {MOST_VALUES:,} values; use fewer rows or columns"
        )


def _spreads(distances: Design, numbers: Design) -> Float[np.ndarray, " inputs"]:
    """Robust standard deviations, from the quartiles. That of a constant is 0."""
    quartiles = np.nanquantile(numbers, [0.25, 0.75], axis=0).reshape(2, -1)
    robust = (quartiles[1] - quartiles[0]) / (2 * ndtri(0.75))
    # Where most values are alike, the others' typical distance is the only scale there is.
    rounding = 1e-14 * np.nanmax(abs(numbers), axis=0)
    typical = pd.DataFrame(distances).where(distances > rounding).median().fillna(0).to_numpy()
    return np.asarray(np.maximum(robust * (robust > rounding), typical))


def quantiles_of(numbers: Float[np.ndarray, "rows numbers"]) -> Float[np.ndarray, "numbers levels"]:
    numbers = np.where(np.isnan(numbers).all(axis=0), 0.0, numbers)
    return np.nanquantile(numbers, _LEVELS, axis=0).T.reshape(-1, len(_LEVELS))


def normal_scores(values: PerRow, quantiles: Float[np.ndarray, " levels"]) -> PerRow:
    """The values' ranks among the `quantiles`, mapped to a standard normal distribution."""
    knots, ties = np.unique(quantiles, return_inverse=True)
    scores = np.bincount(ties, LEVEL_SCORES) / np.bincount(ties)
    return np.asarray(np.interp(values, knots, scores))


def frequent_labels(labels: Labels) -> list[str]:
    """The most frequent labels, without any seen once, which could only be memorized."""
    counts = Counter(labels).most_common(MOST_CATEGORIES)
    return sorted(label for label, count in counts if 1 < count < len(labels))


def one_hot(labels: Labels, categories: list[str]) -> Float[np.ndarray, "rows categories"]:
    known = {label: place for place, label in enumerate(categories)}
    places = np.array([known.get(label, -1) for label in labels], int)
    return np.asarray(places[:, None] == np.arange(len(categories)), float)
