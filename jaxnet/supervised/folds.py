"""Divisions of a dataset into training and held-out rows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jaxnet.checks import whole_number
from jaxnet.training.data.dataset import Dataset
from jaxnet.training.data.task import Data, check_data


class Fold(NamedTuple):
    train: Int[np.ndarray, " train"]
    test: Int[np.ndarray, " test"]


def make_folds(data: Data, count: int, seed: int = 0) -> list[Fold]:
    """`count` pairs of (training, held-out) row indices: shuffled, and stratified for classes.

    `sweep(folds=k)` uses `make_folds(data, k)`. Join the lists of several seeds to repeat a
    cross-validation on new divisions. A task's folds are only shuffled, as its rows differ by seed.
    """
    check_data(data)
    if whole_number("folds", count, 2) > len(data):
        raise ValueError(f"{count} folds need at least as many rows, and there are {len(data)}")
    order = np.random.default_rng(seed).permutation(len(data))
    if isinstance(data, Dataset):
        y = np.asarray(data.y).reshape(len(data), -1)
        if data.classes is not None or np.isin(y, (0, 1)).all():
            order = order[np.lexsort(y[order].T)]
    # Dealing the rows out in turn gives each fold its share of every class.
    fold_of = np.empty(len(data), int)
    fold_of[order] = np.arange(len(data)) % count
    rows = np.arange(len(data), dtype=np.int32)
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(count)]


def as_folds(pairs: Iterable[Any], rows: int) -> list[Fold]:
    """Check a user's pairs of row indices."""
    folds = []
    for number, pair in enumerate(pairs):
        if not hasattr(pair, "__len__") or len(pair) != 2:
            raise TypeError(f"fold {number} must be a pair: (training rows, held-out rows)")
        fold = Fold(*(_indices(side, rows, number) for side in pair))
        if (shared := np.intersect1d(*fold)).size:
            raise ValueError(f"fold {number} both trains and tests on row {shared[0]}")
        folds.append(fold)
    if not folds:
        raise ValueError("folds is empty; a splitter's generator can be used only once")
    return folds


def _indices(side: Any, rows: int, number: int) -> Int[np.ndarray, " rows"]:
    indices = np.asarray(side)
    if indices.size == 0:
        raise ValueError(f"fold {number} has no rows on one side")
    if indices.ndim != 1 or indices.dtype.kind not in "iu":
        raise TypeError(f"fold {number} must list whole row numbers, not {indices.dtype} values")
    if (outside := indices[(indices < 0) | (indices >= rows)]).size:
        raise ValueError(f"fold {number} names row {outside[0]}, but the data has {rows} rows")
    return indices.astype(np.int32)
