"""Telling copies of a row, which must share a fold, from rows that repeat by chance."""

import math

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.tabular.features.labelled import Examples, RowIndices

# A row is repeated by chance if independent columns would give it at least this often.
_CHANCE = 0.05
# Inputs that independent columns would give this often are hardly ever alone.
_CROWDED = 4


def find_copies(examples: Examples) -> RowIndices:
    """For each row, a number that it shares with its copies.

    A table of a few yes/no columns repeats itself by chance, as new rows will. Those aren't copies:
    holding them out together would hide whole combinations from the members. But where far more
    rows repeat than chance explains, they are.
    """
    # No member sees a label that appears once, such as an identifier, so it sets no row apart.
    labels = (c.where(c.duplicated(keep=False)) for c in map(pd.Series, examples.cells.labels.T))
    columns = (*examples.cells.numbers.T, *labels, examples.y)
    *inputs, target = (pd.factorize(column, use_na_sentinel=False)[0] for column in columns)
    pattern = np.zeros(len(target), np.int64)
    for codes in (*inputs, target):
        pattern, _ = pd.factorize(pattern * len(pattern) + codes)
    like_inputs = math.prod(map(_frequencies, inputs), start=np.full(len(pattern), len(pattern)))
    by_chance = like_inputs * _frequencies(target) > _CHANCE
    # Chance would leave many of these rows alone, even if the inputs decide the target.
    doubtful = by_chance & (like_inputs < _CROWDED)
    expected = np.exp(-like_inputs[doubtful]).sum()
    if np.sum(np.bincount(pattern)[pattern[doubtful]] == 1) < expected - 4 * np.sqrt(expected):
        by_chance &= ~doubtful
    by_chance |= pattern.max() < 10
    return pd.factorize(np.where(by_chance, -1 - np.arange(len(pattern)), pattern))[0]


def _frequencies(codes: RowIndices) -> Float[np.ndarray, " rows"]:
    """For each row, the share of rows that have its value."""
    return np.asarray(np.bincount(codes)[codes] / len(codes))
