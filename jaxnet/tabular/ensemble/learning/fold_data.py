"""One fold's training and validation sets, and the scale that suits its target."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import RidgeCV

from jaxnet.tabular.features.encoding import Encoder, check_size
from jaxnet.tabular.features.schema import Design, Examples, PerRow, RowIndices
from jaxnet.tabular.features.splitting.splits import CrossValidation, Split

# Below this coefficient of variation, a target's logarithm is almost linear in the target.
_LEAST_VARIATION = 0.3
_MOST_ROWS = 2000


class FoldData(NamedTuple):
    """A fold's rows of `examples`. The encoder and the scale come from the training rows."""

    examples: Examples
    cv: CrossValidation
    train_rows: RowIndices
    val_rows: RowIndices
    encoder: Encoder
    logarithmic: bool
    rng: np.random.Generator

    @classmethod
    def of(cls, cv: CrossValidation, split: Split, seed: list[int]) -> Self:
        examples, train, val_rows = cv.examples, cv.examples.take(split.train), split.stop
        encoder, rng = Encoder.fit(train.cells), np.random.default_rng(seed)
        check_size(examples.cells.rows, encoder.width)
        logarithmic = not train.classes and is_multiplicative(encoder(train.cells), train.y)
        if train.classes and (known := np.isin(examples.y[val_rows], train.y)).any():
            # On a class that it never saw, a network only gets worse, and would stop at once.
            val_rows = val_rows[known]
        return cls(examples, cv, split.train, val_rows, encoder, logarithmic, rng)

    @property
    def train(self) -> Examples:
        return self.examples.take(self.train_rows)

    @property
    def val(self) -> Examples:
        return self.examples.take(self.val_rows)


def logarithm(y: PerRow) -> PerRow:
    """The logarithm of non-negative values. If any is zero, all are shifted up a little first."""
    return np.asarray(np.log(y if y.min() > 0 else y + y.mean() / 10))


def is_multiplicative(x: Design, y: PerRow) -> bool:
    """Whether a linear model fits log(y) better than y, by Box and Cox's likelihood."""
    if y.min() < 0 or y.std() <= _LEAST_VARIATION * y.mean() or not x.size or len(y) < 3:
        return False
    rows = np.s_[:: 1 + len(y) // _MOST_ROWS]
    logs = logarithm(y)[rows]
    # Multiplied by the geometric mean, errors in logarithms are in the target's units.
    both = np.column_stack([y[rows], logs * np.exp(logs.mean())]) / y.mean()
    ridge = RidgeCV(np.logspace(-3, 4, 8), alpha_per_target=True).fit(x[rows], both)
    return bool(ridge.best_score_[1] > ridge.best_score_[0])
