"""What `jaxnet predict` gives for new rows: a table of predictions, and their scores."""

import numpy as np
import pandas as pd

from jaxnet.tabular.features.schema import Outputs
from jaxnet.tabular.reading.labels import flag, label_key, label_text, matching, quote
from jaxnet.tabular.report import metrics

# Pairs of classes in which the second is plainly the positive one.
_PLAIN_PAIRS = (("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true"))


def class_table(
    labels: list[str], probabilities: Outputs, threshold: float | None, positive: str | None
) -> pd.DataFrame:
    """The column `prediction`, and then a probability for each class."""
    ranking = probabilities.copy()
    if threshold is not None:
        index = _positive_class(labels, positive)
        if not 0 <= threshold <= 1:
            raise ValueError(f"--threshold must be from 0 to 1, not {threshold}")
        ranking[:, index] = np.where(probabilities[:, index] >= threshold, np.inf, -np.inf)
    elif positive is not None:
        raise ValueError("--positive names the class that --threshold is for, so it needs that too")
    table = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in labels])
    table.insert(0, "prediction", np.take(labels, ranking.argmax(axis=1)))
    return table


def _positive_class(labels: list[str], named: str | None) -> int:
    keys, listed = [*map(label_key, labels)], quote(labels, most=20)
    if named is not None:
        if len(found := matching(labels, named)) != 1:
            raise ValueError(f"{flag('positive', named)} must be one of {listed}")
        return labels.index(found[0])
    for pair in _PLAIN_PAIRS:
        if sorted(keys) == sorted(pair):
            return keys.index(pair[1])
    raise ValueError(
        f"--threshold could be for any of {listed}; name the class with --positive CLASS"
    )


def score_lines(
    truth: pd.Series, table: pd.DataFrame, labels: list[str], coverage: float
) -> list[str]:
    """The scores of a `table` of predictions, over the rows whose `truth` is known."""
    truth, table = truth.dropna(), table[truth.notna()]
    if truth.empty or not (labels or truth.dtype.kind == "f"):
        return []
    if labels:
        found = {cell: matching(labels, label_text(cell)) for cell in truth.unique()}
        indices = {cell: labels.index(same[0]) if same else -1 for cell, same in found.items()}
        y, chosen = truth.map(indices).to_numpy(), table["prediction"].map(labels.index).to_numpy()
        probabilities = table.drop(columns="prediction").to_numpy()
        scores = metrics.class_scores(y, chosen, probabilities)
        more = metrics.rare_class_blocks(y, chosen, probabilities, labels)
        if new := [label_text(cell) for cell, index in indices.items() if index < 0]:
            more.append(f"Classes that the model never saw count as missed: {quote(new)}.")
    else:
        y, (predictions, lower, upper) = truth.to_numpy(), table.to_numpy().T
        scores = metrics.number_scores(y, predictions)
        more = metrics.coverage_blocks(y, predictions, (lower, upper), coverage)
    listed = ", ".join(f"{name} {metrics.format_score(score)}" for name, score in scores.items())
    rows = f"{len(y):,} row{'s' * (len(y) > 1)}"
    return metrics.as_lines([f"Against {quote(str(truth.name))} in {rows}: {listed}.", *more])
