"""A model's answers for new rows, as a table."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.features.schema import Cells
from jaxnet.tabular.reading import label_key, label_text
from jaxnet.tabular.reading.labels import flag, matching, quote

USUAL_COVERAGE = 0.9

# Pairs of classes in which the second is plainly the one that a threshold is for.
_PLAIN_PAIRS = (("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true"))


def numbers_for(model: TableModel, cells: Cells, coverage: float) -> pd.DataFrame:
    prediction, (lower, upper) = model.estimate(cells, coverage)
    return pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper})


def classes_for(
    model: TableModel, cells: Cells, threshold: float | None, positive: str | None
) -> pd.DataFrame:
    """`prediction`, and then a probability for each class."""
    labels, probabilities = class_labels(model), model.outputs(cells)
    if threshold is not None:
        chosen = _past_threshold(probabilities, _positive_class(labels, positive), threshold)
    elif positive is None:
        chosen = probabilities.argmax(axis=1)
    else:
        raise ValueError("--positive names the class that --threshold is for, so it needs that too")
    table = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in labels])
    table.insert(0, "prediction", np.take(labels, chosen))
    return table


def class_labels(model: TableModel) -> list[str]:
    return [] if model.classes is None else [*map(label_text, model.classes)]


def _positive_class(labels: list[str], named: str | None) -> int:
    if named is not None:
        if len(found := matching(labels, named)) != 1:
            raise ValueError(f"{flag('positive', named)} must be one of {quote(labels, most=20)}")
        return labels.index(found[0])
    keys = [*map(label_key, labels)]
    for pair in _PLAIN_PAIRS:
        if sorted(keys) == sorted(pair):
            return keys.index(pair[1])
    raise ValueError(
        f"--threshold could be for any of {quote(labels, most=20)}; name the class with "
        "--positive CLASS"
    )


def _past_threshold(
    probabilities: Float[np.ndarray, "rows classes"], positive: int, threshold: float
) -> Int[np.ndarray, " rows"]:
    """The positive class where it is likely enough, and elsewhere the likeliest other."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must be from 0 to 1, not {threshold}")
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, others.argmax(axis=1))
