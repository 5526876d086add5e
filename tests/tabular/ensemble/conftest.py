import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.ensemble.fitting import fit_table
from jaxnet.tabular.ensemble.learning.fold_data import FoldData
from jaxnet.tabular.ensemble.settings import Settings
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.splits import CrossValidation, Split


class Fitted:
    """A fit to the columns of an array. A target of integers is classes."""

    def __init__(self, x, y, settings=None, **options):
        frame, task = self._frame(x), "numbers" if y.dtype.kind == "f" else "classes"
        self.fit = fit_table(frame, Schema.of(frame), y, task, settings or Settings(), **options)
        self.model, self.held_out = self.fit.model, self.fit.held_out[0]

    def cells(self, x):
        return self.model.cells(self._frame(x))

    def estimate(self, x):
        """Predictions, and their lower and upper 90% bounds."""
        predictions, bounds = self.model.estimate(self.cells(x), 0.9)
        return predictions, *bounds

    def warnings(self, x):
        return self.model.warnings(self.cells(x), self._frame(x))

    def covers(self, x, y):
        _, lower, upper = self.estimate(x)
        return (lower <= y) & (y <= upper)

    def error(self, x, y):
        return np.sqrt(np.mean((self.estimate(x)[0] - y) ** 2))

    @staticmethod
    def _frame(x):
        return pd.DataFrame(x).rename(columns=str)


@pytest.fixture
def fold_of(posed):
    """The first `count` rows are for training, and the rest for validation."""

    def build(x, y, count):
        examples, rows = posed(x, y)[0], np.arange(len(y))
        split = Split(rows[:count], rows[count:], rows[:0])
        return FoldData.of(CrossValidation(examples, [split], rows), split, [0])

    return build


@pytest.fixture(scope="session")
def fitted():
    return Fitted
