"""What one fold's networks and linear models learn from. It never holds the fold's scored rows."""

from typing import NamedTuple

import numpy as np

from jaxnet.tabular.ensemble.target import is_multiplicative
from jaxnet.tabular.features.encoding import Encoder, check_size
from jaxnet.tabular.features.labelled import Examples, RowIndices
from jaxnet.tabular.features.splitting.splits import Split, Validation


class FoldData(NamedTuple):
    """`training` and `stopping` index `examples`. Only the training rows decide the rest."""

    examples: Examples
    validation: Validation
    training: RowIndices
    stopping: RowIndices
    encoder: Encoder
    logarithmic: bool
    rng: np.random.Generator

    @classmethod
    def of(
        cls, examples: Examples, validation: Validation, split: Split, seed: list[int]
    ) -> "FoldData":
        train, stopping = examples.take(split.train), split.stop
        encoder = Encoder.fit(train.cells)
        check_size(examples.cells.rows, encoder.width)
        logarithmic = not train.classes and is_multiplicative(encoder(train.cells), train.y)
        if train.classes and (known := np.isin(examples.y[stopping], train.y)).any():
            # On a class that it was never shown, a network only gets worse, and would stop at once.
            stopping = stopping[known]
        rng = np.random.default_rng(seed)
        return cls(examples, validation, split.train, stopping, encoder, logarithmic, rng)

    @property
    def train(self) -> Examples:
        return self.examples.take(self.training)

    @property
    def stop(self) -> Examples:
        return self.examples.take(self.stopping)
