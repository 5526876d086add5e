"""Dividing rows so that none both shapes a model and judges it."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from jaxnet.tabular.features.labelled import Examples, RowIndices
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, join
from jaxnet.tabular.features.splitting.scope import Later, Unseen
from jaxnet.tabular.features.splitting.time_order import Timeline
from jaxnet.tabular.reading.labels import quote

FEWEST_FOLDS = 3
# A score for new subjects that rests on fewer of them is too unsure to stand for a model.
_FEWEST_SUBJECTS = 10


class Split(NamedTuple):
    """A member learns from `train`, is stopped and weighed on `stop`, and is judged on `score`."""

    train: Int[np.ndarray, " train"]
    stop: Int[np.ndarray, " stop"]
    score: Int[np.ndarray, " score"]


class Validation(NamedTuple):
    """Folds whose scored rows are as new to their members as one kind of row to predict will be.

    Attributes:
        splits: With a `timeline`, the last has all the rows and none to score: it predicts.
        units: Rows that share a number here share a fold.
        title: The kind of row, such as "a new 'Pig'". It is empty if there is only one kind.
        scope: Tells rows of that kind. Without one, it is all that no earlier validation is for.
        unused: Columns that say nothing about such a row.
    """

    splits: list[Split]
    units: RowIndices
    timeline: Timeline | None = None
    title: str = ""
    scope: Later | Unseen | None = None
    unused: tuple[str, ...] = ()

    @property
    def judged(self) -> list[Split]:
        return [split for split in self.splits if len(split.score)]

    @property
    def scored(self) -> RowIndices:
        return np.concatenate([split.score for split in self.splits])


def split_rows(
    examples: Examples,
    schema: Schema,
    dependence: Dependence,
    count: int,
    seed: int,
    fewest: int = FEWEST_FOLDS,
) -> list[Validation]:
    """For each kind of row, the hardest first, `count` folds or as many as the table allows."""
    units, timeline, validations, known = dependence.units, dependence.timeline, [], ""

    def shuffled(units: RowIndices, title: str) -> Validation:
        _check_enough(int(units.max()) + 1, "groups or distinct rows", fewest)
        return Validation(_shuffled(examples, units, count, seed), units, title=title)

    for subjects in dependence.subjects:
        if (together := join(units, subjects.units)).max() + 1 >= fewest:
            inner = [e for e in dependence.subjects if e.is_name and e.lie_within(subjects.units)]
            scope = Unseen.among(examples.cells, schema, list(subjects.key))
            new = shuffled(together, f"a new {quote(subjects.key)}")
            validations.append(new._replace(scope=scope, unused=tuple(e.key[0] for e in inner)))
            known = f"a known {quote(subjects.key)}"
    if timeline is None:
        return [*validations, shuffled(units, known)]

    # A later copy of a row is nothing new, so it counts from when it first appeared.
    moments = pd.Series(timeline.moments).groupby(units).transform("min")
    order = np.unique(moments, return_inverse=True)[1]
    _check_enough(int(order.max()) + 1, "distinct times", 4)
    forward = Validation(_forward(order, count), units, timeline, known)
    if timeline.column is None:
        return [*validations, forward]
    number, time = schema.place(timeline.column), quote(timeline.column)
    later = Later(number, float(np.nanmax(examples.cells.numbers[:, number])))
    known = known and f"{known} at "
    forward = forward._replace(title=f"{known}a later {time}", scope=later)
    # Rows of one time share a fold, as a time that is asked about may have had no rows.
    past = shuffled(pd.factorize(order)[0], f"{known}a past {time}")
    return [*validations, forward, past]


def headline(validations: list[Validation]) -> Validation:
    """The one whose score is given where there is room for only one."""
    few = [
        isinstance(v.scope, Unseen) and v.units.max() + 1 < _FEWEST_SUBJECTS for v in validations
    ]
    return validations[few.index(False)]


def _shuffled(examples: Examples, units: RowIndices, count: int, seed: int) -> list[Split]:
    """Stratified by class."""
    _, firsts = np.unique(units, return_index=True)
    count, strata = min(count, len(firsts)), examples.y[firsts]
    stratify = examples.classes and np.bincount(strata).max() >= count
    splitter = (StratifiedKFold if stratify else KFold)(count, shuffle=True, random_state=seed)
    part = np.empty(len(firsts), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for index, (_, held_out) in enumerate(splitter.split(firsts, strata)):
            part[held_out] = index
    # A rare class lies in neighbouring parts, so the opposite part leaves it some training rows.
    # Intervals need the two members that hold a row out to have learnt from different rows.
    apart = count // 2 if examples.classes else min(count - 1, max(2, (count - 1) // 2))
    splits = []
    for index in range(count):
        score, stop = part[units] == index, part[units] == (index + apart) % count
        splits.append(Split(*map(np.flatnonzero, (~score & ~stop, stop, score))))
    return splits


def _forward(order: RowIndices, count: int) -> list[Split]:
    """Training rows come before stopping rows, and those before scored rows."""
    moments = int(order.max()) + 1
    # The first half is never scored, as a member that knows less says little about the last one.
    count = min(count, moments // 2)
    splitter = TimeSeriesSplit(count, test_size=moments // 2 // count)
    spans = [(future[0], future[-1] + 1) for _, future in splitter.split(np.arange(moments))]
    splits = []
    for now, end in [*spans, (moments, moments)]:
        stage = np.digitize(order, [now - max(1, now // 10), now, end])
        splits.append(Split(*(np.flatnonzero(stage == index) for index in range(3))))
    return splits


def _check_enough(count: int, what: str, least: int) -> None:
    if count < least:
        raise ValueError(f"the folds need at least {least} {what}, and there are {count}")
