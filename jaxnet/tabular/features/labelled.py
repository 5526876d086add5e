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

    @classmethod
    def of(
        cls, cells: Cells, target: Shaped[np.ndarray, " rows"], task: str
    ) -> tuple["Examples", Shaped[np.ndarray, " classes"] | None]:
        """With the classes, if the `task` is "classes"."""
        if task != "classes":
            return cls(cells, target.astype(float), np.ones(cells.rows), None), None
        classes, y = np.unique(target, return_inverse=True)
        return cls(cells, y, np.ones(cells.rows), len(classes)), classes

    @property
    def targets(self) -> Float[np.ndarray, "rows outputs"]:
        """One column of numbers, or one-hot classes."""
        return np.eye(self.classes)[self.y] if self.classes else self.y[:, None]

    def take(self, rows: Any) -> "Examples":
        return Examples(self.cells.take(rows), self.y[rows], self.weights[rows], self.classes)

    def losses(self, outputs: Float[np.ndarray, "rows outputs"]) -> Float[np.ndarray, " rows"]:
        """Each row's log loss, given probabilities, or its squared error, given numbers."""
        if self.classes is None:
            return np.asarray((outputs[:, 0] - self.y) ** 2)
        return np.asarray(-np.log(outputs[np.arange(len(outputs)), self.y].clip(1e-6)))

    def loss(self, outputs: Float[np.ndarray, "rows outputs"]) -> float:
        return float(np.average(self.losses(outputs), weights=self.weights))
