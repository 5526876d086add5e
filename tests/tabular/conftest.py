import numpy as np
import pandas as pd
import pytest

from jaxnet.tabular.features.schema import Examples, Schema
from jaxnet.tabular.features.splitting.dependence import find_dependence


@pytest.fixture
def posed():
    """Gives examples and their schema. A target of integers or booleans is classes."""

    def pose(x, y):
        frame, y = pd.DataFrame(x).rename(columns=str), np.asarray(y)
        schema, classes = Schema.of(frame), None if y.dtype.kind == "f" else int(y.max()) + 1
        y = y if classes is None else y.astype(int)
        return Examples(schema.cells(frame), y, np.ones(len(y)), classes), schema

    return pose


@pytest.fixture
def dependence(posed):
    return lambda x, y: find_dependence(*posed(x, y))
