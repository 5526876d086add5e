"""Setting held-out rows aside for a search's final score, so that they choose nothing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxnet.supervised.folds import Fold, as_folds, make_folds
from jaxnet.training.data.dataset import Dataset


def divide_held_out(data: Any, test: Any, folds: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of `sweep` for choosing, and those for scoring.

    A task needs no division, as new seeds draw new rows.
    """
    if test is not None:
        halves = [_half(test, half) for half in (0, 1)]
        return {"test": halves[0], "folds": folds}, {"test": halves[1], "folds": folds}
    datasets = list(data.values()) if isinstance(data, Mapping) else [data]
    if folds is None or not any(isinstance(each, Dataset) for each in datasets):
        folds = folds if folds is None or np.isscalar(folds) else list(folds)
        return {"folds": folds}, {"folds": folds}
    if np.isscalar(folds) and len(datasets) > 1:
        raise ValueError("a search on several datasets needs test, or folds as pairs of rows")
    rows = min(map(len, datasets))
    *others, last = make_folds(datasets[0], folds) if np.isscalar(folds) else as_folds(folds, rows)  # type: ignore[arg-type]
    # Even as training rows they would steer the choice towards their own noise.
    inner = [Fold(*(np.setdiff1d(side, last.test) for side in fold)) for fold in others]
    if not (inner := [fold for fold in inner if len(fold.train) and len(fold.test)]):
        raise ValueError("a search keeps its last fold for the score, so it needs 3 folds or more")
    return {"folds": inner}, {"folds": [last]}


def _half(test: Any, half: int) -> Any:
    if isinstance(test, Mapping):
        return {name: _half(each, half) for name, each in test.items()}
    if not isinstance(test, Dataset):
        return test
    if len(test) < 2:
        raise ValueError("a search needs at least 2 test rows: some to choose, and some to score")
    return test.take(make_folds(test, 2)[half].test)
