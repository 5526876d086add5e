"""Rows with their answers."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from jaxnet.tabular.features.schema import Cells

RowIndices = Int[np.ndarray, " _"]


class Examples(NamedTuple):
    """`y` holds indices below `classes`, or numbers where `classes` is None."""

    cells: Cells
    y: Shaped[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]
    classes: int | None

    def take(self, rows: Any) -> "Examples":
        return Examples(self.cells.take(rows), self.y[rows], self.weights[rows], self.classes)

    def losses(self, outputs: Float[np.ndarray, "rows outputs"]) -> Float[np.ndarray, " rows"]:
        """Each row's log loss, given probabilities, or its squared error, given numbers."""
        if self.classes is None:
            return np.asarray((outputs[:, 0] - self.y) ** 2)
        return np.asarray(-np.log(outputs[np.arange(len(outputs)), self.y].clip(1e-6)))

    def loss(self, outputs: Float[np.ndarray, "rows outputs"]) -> float:
        return float(np.average(self.losses(outputs), weights=self.weights))
