"""A table as the data of a sweep, with nothing of a held-out row in what is learnt from."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from sklearn.preprocessing import StandardScaler

from jaxnet.checks import whole_number
from jaxnet.sweeps.folds import Fold
from jaxnet.tabular.features.encoding import MOST_VALUES, Encoder, check_size
from jaxnet.tabular.features.examples import Examples, Rows
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.features.splitting.splits import deal
from jaxnet.tabular.reading.labels import quote
from jaxnet.training.dataset import Dataset

_MOST_VALUES_IN_ALL_FOLDS = 10 * MOST_VALUES


class SweepData(NamedTuple):
    """With folds, `dataset` has a copy of the table for each, encoded by its training rows."""

    dataset: Dataset
    loss: str
    folds: list[Fold] | None


def sweep_data(problem: Problem, folds: int | None = None) -> SweepData:
    """The inputs are standardized, as is a target of numbers."""
    examples = _examples(problem)
    count = examples.cells.rows
    divisions = None if folds is None else _divide(examples, problem, folds)
    training_rows = [fold.train for fold in divisions] if divisions else [np.arange(count)]
    width = Encoder.fit(examples.cells).width
    if not width:
        raise ValueError(f"no column is left to predict {quote(str(problem.target.name))} from")
    check_size(count, width)
    if len(training_rows) * count * width > _MOST_VALUES_IN_ALL_FOLDS:
        most = _MOST_VALUES_IN_ALL_FOLDS // (count * width)
        raise ValueError(f"each fold holds a copy of the table, so this one can have {most:,}")

    inputs = [_inputs(examples.cells, rows) for rows in training_rows]
    widest = max(x.shape[1] for x in inputs)
    x = np.concatenate([np.pad(x, ((0, 0), (0, widest - x.shape[1]))) for x in inputs])
    y = np.concatenate([_targets(examples, rows) for rows in training_rows])
    loss = {None: "mse", 2: "bce"}.get(examples.classes, "cross_entropy")
    shifted = divisions and [
        Fold(fold.train + copy * count, fold.test + copy * count)
        for copy, fold in enumerate(divisions)
    ]
    return SweepData(Dataset(x, y), loss, shifted)


def _examples(problem: Problem) -> Examples:
    cells = Schema.as_read(problem.features).cells(problem.features)
    if problem.task == "numbers":
        return Examples(cells, problem.target.to_numpy(np.float64), np.ones(cells.rows), None)
    labels, y = np.unique(problem.target, return_inverse=True)
    return Examples(cells, y, np.ones(cells.rows), len(labels))


def _divide(examples: Examples, problem: Problem, count: int) -> list[Fold]:
    part = deal(examples, problem.groups, whole_number("folds", count, 2), seed=0, fewest=count)
    return [Fold(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(count)]


def _inputs(cells: Cells, train: Rows) -> Float[np.ndarray, "rows inputs"]:
    x = Encoder.fit(cells.take(train))(cells, plain=True)
    if not x.size:
        return x
    scaler = StandardScaler().fit(x[train])
    if len(train) < len(x):
        # At a spread of 1, the mark of a rare gap or label would drown a held-out row's inputs.
        scaler.scale_ = scaler.scale_.clip(min=0.5)
    return np.asarray(scaler.transform(x))


def _targets(examples: Examples, train: Rows) -> Float[np.ndarray, " rows"]:
    y = examples.y
    return y if examples.classes else (y - y[train].mean()) / (y[train].std() or 1.0)
