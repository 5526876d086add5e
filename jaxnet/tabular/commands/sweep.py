"""`jaxnet sweep`: a table as its data, with each fold encoded by its own training rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from jaxnet.checks import whole_number
from jaxnet.supervised.folds import Fold
from jaxnet.tabular.commands.problem import Flags, Problem, read_problem
from jaxnet.tabular.features.encoding import MOST_VALUES, Encoder, check_size
from jaxnet.tabular.features.leaks import find_leaks
from jaxnet.tabular.features.schema import Cells, Design, Examples, RowIndices, Schema
from jaxnet.tabular.features.splitting.dependence import find_dependence
from jaxnet.tabular.features.splitting.splits import CrossValidation, split_rows
from jaxnet.tabular.reading.labels import condensed, quote
from jaxnet.training.data.dataset import Dataset

_MOST_VALUES_IN_ALL_FOLDS = 10 * MOST_VALUES


class SweepData(NamedTuple):
    """With folds, `dataset` has a copy of the table for each, encoded by its training rows."""

    dataset: Dataset
    loss: str
    folds: list[Fold] | None


def read_for_sweep(
    path: str, target: str, roles: Flags, flags: Flags, folds: int | None
) -> tuple[SweepData, list[str]]:
    """The data for a sweep, and notes on how the table was read and split."""
    table, problem = read_problem(Path(path), target, roles, flags)
    data, about_folds = sweep_data(problem, folds)
    notes = [*condensed(table.notes), *problem.about_left_out(), *problem.notes, *about_folds]
    if problem.task == "numbers":
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
    return data, notes


def sweep_data(problem: Problem, folds: int | None = None) -> tuple[SweepData, list[str]]:
    """The data and notes on its folds. Inputs are standardized, as is a numeric target."""
    schema = Schema.of(problem.features)
    cells, count = schema.cells(problem.features), len(problem.features)
    examples = Examples.of(cells, problem.target.to_numpy(), problem.task)
    splits, notes = list[Fold](), list[str]()
    if folds is not None:
        cv, notes = _cross_validation(examples, schema, problem, folds)
        splits = [Fold(np.union1d(train, stop), test) for train, stop, test in cv.scored_splits]
        examples = cv.examples
    trains = [fold.train for fold in splits] or [np.arange(count)]
    width = Encoder.fit(examples.cells).width
    if not width:
        raise ValueError(f"no column is left to predict {quote(str(problem.target.name))} from")
    check_size(count, width)
    if len(trains) * count * width > _MOST_VALUES_IN_ALL_FOLDS:
        most = _MOST_VALUES_IN_ALL_FOLDS // (count * width)
        raise ValueError(f"each fold holds a copy of the table, so this one can have {most:,}")

    inputs = [_inputs(examples.cells, rows) for rows in trains]
    widest = max(x.shape[1] for x in inputs)
    x = np.concatenate([np.pad(x, ((0, 0), (0, widest - x.shape[1]))) for x in inputs])
    y = examples.y
    targets = [y if examples.classes else (y - y[r].mean()) / (y[r].std() or 1) for r in trains]
    loss = {None: "mse", 2: "bce"}.get(examples.classes, "cross_entropy")
    shifted = [Fold(train + k * count, test + k * count) for k, (train, test) in enumerate(splits)]
    return SweepData(Dataset(x, np.concatenate(targets)), loss, shifted or None), notes


def _cross_validation(
    examples: Examples, schema: Schema, problem: Problem, count: int
) -> tuple[CrossValidation, list[str]]:
    """The folds whose score `fit` would report first, and notes on them."""
    whole_number("folds", count, 2)
    dependence = find_dependence(examples, schema, **problem.fold_options)
    schemes = split_rows(examples, schema, dependence, count, seed=0, fewest=count)
    cv = next(each for each in schemes if each.can_headline)
    notes = problem.advice_on_folds(dependence.findings)
    notes += [f"These folds score {cv.title}."] * bool(dependence.subjects)
    leaks = find_leaks(examples, schema, dependence)
    return cv, [*notes, str(leaks)] if leaks.columns else notes


def _inputs(cells: Cells, train: RowIndices) -> Design:
    x = Encoder.fit(cells.take(train))(cells, plain=True)
    if not x.size:
        return x
    scaler = StandardScaler().fit(x[train])
    if len(train) < len(x):
        # Scaled to unit variance, a rare indicator would drown a held-out row's other inputs.
        scaler.scale_ = scaler.scale_.clip(min=0.5)
    return np.asarray(scaler.transform(x))
