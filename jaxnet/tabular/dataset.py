"""A table as a `Dataset`, for a sweep."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from jaxnet.tabular.encoding import Encoder, check_size
from jaxnet.tabular.problem import pose
from jaxnet.tabular.reading.labels import quote
from jaxnet.tabular.schema import Schema
from jaxnet.training.dataset import Dataset


def table_dataset(
    frame: pd.DataFrame, target: str, task: str | None = None
) -> tuple[Dataset, str, list[str]]:
    """The encoded, standardized rows, the loss that suits them, and notes on what was decided."""
    problem = pose(frame, target, task)
    notes = [f"Left out column {quote(name)}: {why}." for name, why in problem.left_out.items()]
    notes += problem.notes
    cells = Schema.as_read(problem.features).cells(problem.features)
    encoder = Encoder.fit(cells)
    check_size(cells.rows, encoder.width)
    if not encoder.width:
        raise ValueError(f"no column is left to predict {quote(target)} from")
    x = StandardScaler().fit_transform(encoder(cells, plain=True))
    if problem.task == "numbers":
        y = problem.target.to_numpy(np.float64)
        notes.append("The target is standardized, so guessing its mean has a loss of 1.")
        return Dataset(x, (y - y.mean()) / y.std()), "mse", notes
    labels, y = np.unique(problem.target, return_inverse=True)
    return Dataset(x, y), "bce" if len(labels) == 2 else "cross_entropy", notes
