"""A table as the data of a sweep, with nothing of a held-out row in what is learnt from."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped
from sklearn.preprocessing import StandardScaler

from jaxnet.checks import whole_number
from jaxnet.supervised.folds import Fold
from jaxnet.tabular.features.encoding import MOST_VALUES, Encoder, check_size
from jaxnet.tabular.features.labelled import Examples
from jaxnet.tabular.features.leaks import find_leaks
from jaxnet.tabular.features.problem import Problem
from jaxnet.tabular.features.schema import Cells, Schema
from jaxnet.tabular.features.splitting.dependence import find_dependence
from jaxnet.tabular.features.splitting.splits import Validation, headline, split_rows
from jaxnet.tabular.reading.labels import quote
from jaxnet.training.data.dataset import Dataset

_MOST_VALUES_IN_ALL_FOLDS = 10 * MOST_VALUES


class SweepData(NamedTuple):
    """With folds, `dataset` has a copy of the table for each, encoded by its training rows."""

    dataset: Dataset
    loss: str
    folds: list[Fold] | None


def sweep_data(problem: Problem, folds: int | None = None) -> tuple[SweepData, list[str]]:
    """With notes on the folds. Inputs are standardized, as is a numeric target."""
    schema = Schema.of(problem.features)
    examples, _ = Examples.of(
        schema.cells(problem.features), problem.target.to_numpy(), problem.task
    )
    count = examples.cells.rows
    divisions, notes = None, list[str]()
    if folds is not None:
        validation, notes = _validation(examples, schema, problem, folds)
        divisions = [Fold(np.union1d(train, stop), test) for train, stop, test in validation.judged]
        examples = examples._replace(cells=schema.emptied(examples.cells, validation.unused))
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
    return SweepData(Dataset(x, y), loss, shifted), notes


def _validation(
    examples: Examples, schema: Schema, problem: Problem, count: int
) -> tuple[Validation, list[str]]:
    """The one that a fit would lead with."""
    whole_number("folds", count, 2)
    dependence = find_dependence(examples, schema, **problem.ties)
    validation = headline(split_rows(examples, schema, dependence, count, seed=0, fewest=count))
    notes = problem.advice_on_folds(dependence.findings)
    notes += [f"These folds score {validation.title}."] * bool(dependence.subjects)
    leaks = find_leaks(examples, schema, dependence)
    return validation, [*notes, str(leaks)] if leaks.columns else notes


def _inputs(cells: Cells, train: Int[np.ndarray, " train"]) -> Float[np.ndarray, "rows inputs"]:
    x = Encoder.fit(cells.take(train))(cells, plain=True)
    if not x.size:
        return x
    scaler = StandardScaler().fit(x[train])
    if len(train) < len(x):
        # At a spread of 1, the mark of a rare gap or label would drown a held-out row's inputs.
        scaler.scale_ = scaler.scale_.clip(min=0.5)
    return np.asarray(scaler.transform(x))


def _targets(examples: Examples, train: Int[np.ndarray, " train"]) -> Shaped[np.ndarray, " rows"]:
    y = examples.y
    return y if examples.classes else (y - y[train].mean()) / (y[train].std() or 1.0)
