"""Dividing rows so that none both shapes a model and judges it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit

from jaxnet.tabular.features.examples import Examples, Rows
from jaxnet.tabular.features.splitting.copies import find_copies

FEWEST_FOLDS = 3


class Split(NamedTuple):
    """A member learns from `train`, is stopped and weighed on `stop`, and is judged on `score`."""

    train: Rows
    stop: Rows
    score: Rows


def shuffled_folds(examples: Examples, groups: Any, count: int, seed: int) -> list[Split]:
    """As many as `count`, if there are enough rows or groups."""
    part = deal(examples, groups, count, seed, fewest=FEWEST_FOLDS)
    count, folds = part.max() + 1, []
    for index in range(count):
        # A rare class lies in neighbouring parts, so a distant part leaves it some training rows.
        score, stop = part == index, part == (index + count // 2) % count
        folds.append(Split(*map(np.flatnonzero, (~score & ~stop, stop, score))))
    return folds


def deal(examples: Examples, groups: Any, count: int, seed: int, fewest: int) -> Rows:
    """Each row's part, stratified by class. A group, or a row with its copies, stays whole."""
    units = find_copies(examples)
    if groups is not None:
        units = _join(units, _codes("groups", groups))
    _, firsts = np.unique(units, return_index=True)
    _check_enough(len(firsts), "distinct rows" if groups is None else "groups", fewest)
    count, strata = min(count, len(firsts)), examples.y[firsts]
    stratify = examples.classes and np.bincount(strata).max() >= count
    splitter = (StratifiedKFold if stratify else KFold)(count, shuffle=True, random_state=seed)
    part = np.empty(len(firsts), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for index, (_, held_out) in enumerate(splitter.split(firsts, strata)):
            part[held_out] = index
    return np.asarray(part[units])


def forward_folds(examples: Examples, times: Any, count: int) -> list[Split]:
    """Training rows come before stopping rows, and those before scored rows.

    The last fold has all the rows and none to score: it is the one that predicts.
    """
    # A later copy of a row is nothing new, so it counts from when it first appeared.
    moments = pd.Series(_codes("times", times)).groupby(find_copies(examples)).transform("min")
    distinct, order = np.unique(moments, return_inverse=True)
    _check_enough(len(distinct), "distinct times", 4)
    # The first half is never scored, as a member that knows less says little about the last one.
    count = min(count, len(distinct) // 2)
    splitter = TimeSeriesSplit(count, test_size=len(distinct) // 2 // count)
    spans = [(future[0], future[-1] + 1) for _, future in splitter.split(distinct)]
    folds = []
    for now, end in [*spans, (len(distinct), len(distinct))]:
        stage = np.digitize(order, [now - max(1, now // 10), now, end])
        folds.append(Split(*(np.flatnonzero(stage == index) for index in range(3))))
    return folds


def _join(first: Rows, second: Rows) -> Rows:
    """Rows that share a number in either labelling end up sharing one."""
    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    _, components = connected_components(links, directed=False)
    return np.asarray(pd.factorize(components[first])[0])


def _codes(name: str, values: Any) -> Rows:
    codes, _ = pd.factorize(pd.Series(values), sort=True)
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing value in row {codes.argmin()}: every row needs one")
    return codes


def _check_enough(count: int, what: str, least: int) -> None:
    if count < least:
        raise ValueError(f"the folds need at least {least} {what}, and there are {count}")
