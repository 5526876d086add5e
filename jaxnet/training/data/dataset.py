"""Inputs and targets."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from jaxnet.checks import Numbers, as_numbers, check_precision, type_name, whole_number
from jaxnet.network.examples import as_weights, check_rows
from jaxnet.network.pytree import pytree

MOST_CLASSES = 10_000


@pytree("x", "y", "weights")
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Dataset:
    """Rows of inputs `x` with targets `y`, and optionally each row's weight in the loss.

    Targets that are all 0 or 1 are class targets. Other whole numbers are class indices under
    `cross_entropy` and plain numbers under `mse`. `classes` is the largest index plus one, unless
    you give it: do so where a class may be absent, or `y` is traced.

    >>> Dataset([[0, 0], [0, 1], [1, 1]], [0, 2, 1]).classes
    3
    """

    x: Float[Numbers, "rows inputs"]
    y: Float[Numbers, "rows *outputs"]
    weights: Float[Numbers, " rows"] | None
    classes: int | None

    def __init__(self, x: Any, y: Any, weights: Any = None, *, classes: int | None = None) -> None:
        x, y = as_numbers("x", x), as_numbers("y", y)
        check_rows(x.shape, y.shape)
        # Checked here too, since `jax.jit` would round the data before training could check it.
        widest = jax.dtypes.canonicalize_dtype(float)
        check_precision("x", x, widest)
        check_precision("y", y, widest)
        vars(self).update(
            x=x,
            y=y,
            weights=None if weights is None else as_weights(weights, len(x)),
            classes=_count_classes(y) if classes is None else whole_number("classes", classes, 2),
        )

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        return f"Dataset(x={np.shape(self.x)}, y={np.shape(self.y)})"

    def take(self, rows: Any) -> "Dataset":
        """The given rows (indices, a mask or a slice), with the same number of classes."""
        rows = rows if isinstance(rows, slice) else np.asarray(rows)
        weights = None if self.weights is None else self.weights[rows]
        return Dataset(self.x[rows], self.y[rows], weights, classes=self.classes)

    def split(self, test_share: float = 0.25, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A random division into training and test rows."""
        held_out = round(test_share * len(self))
        if not 0 < held_out < len(self):
            raise ValueError(f"a test share of {test_share} of {len(self)} rows empties one side")
        order = np.random.default_rng(seed).permutation(len(self))
        return self.take(np.sort(order[held_out:])), self.take(np.sort(order[:held_out]))


def check_dataset(data: object, name: str = "data") -> None:
    if not isinstance(data, Dataset):
        raise TypeError(f"{name} must be a jaxnet.Dataset(x, y) or a Task, not {type_name(data)}")
    check_rows(data.x.shape, data.y.shape)


def _count_classes(y: Numbers) -> int | None:
    if not isinstance(y, np.ndarray) or y.size != len(y):
        return None
    are_indices = y.min() >= 0 and y.max() < MOST_CLASSES and (y == y.round()).all()
    return max(int(y.max()) + 1, 2) if are_indices else None
