"""Dividing rows so that none both shapes a model and judges it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from jaxnet.tabular.features.labelled import Examples, RowIndices
from jaxnet.tabular.features.schema import Schema
from jaxnet.tabular.features.splitting.dependence import Dependence, find_dependence
from jaxnet.tabular.features.splitting.time_order import Timeline

FEWEST_FOLDS = 3


class Split(NamedTuple):
    """A member learns from `train`, is stopped and weighed on `stop`, and is judged on `score`."""

    train: Int[np.ndarray, " train"]
    stop: Int[np.ndarray, " stop"]
    score: Int[np.ndarray, " score"]


class Validation(NamedTuple):
    """In time order, the last split has all the rows and none to score: it predicts."""

    splits: list[Split]
    dependence: Dependence

    @property
    def timeline(self) -> Timeline | None:
        return self.dependence.timeline

    @property
    def judged(self) -> list[Split]:
        return [split for split in self.splits if len(split.score)]


def split_rows(
    examples: Examples,
    schema: Schema,
    count: int,
    seed: int,
    *,
    groups: Any = None,
    times: Any = None,
    independent_rows: bool = False,
    fewest: int = FEWEST_FOLDS,
) -> Validation:
    """As many as `count` folds, if there are enough rows, groups or times."""
    dependence = find_dependence(examples, schema, groups, times, independent_rows)
    units, timeline = dependence.units, dependence.timeline
    if timeline is None:
        _check_enough(int(units.max()) + 1, "distinct rows" if groups is None else "groups", fewest)
        return Validation(_shuffled(examples, units, count, seed), dependence)
    # A later copy of a row is nothing new, so it counts from when it first appeared.
    moments = pd.Series(timeline.moments).groupby(units).transform("min")
    order = np.unique(moments, return_inverse=True)[1]
    _check_enough(int(order.max()) + 1, "distinct times", 4)
    return Validation(_forward(order, count), dependence)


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
    splits = []
    for index in range(count):
        # A rare class lies in neighbouring parts, so a distant part leaves it some training rows.
        score, stop = part[units] == index, part[units] == (index + count // 2) % count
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
