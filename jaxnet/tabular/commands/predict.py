"""`jaxnet predict`: a table of predictions for new rows, and their scores."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxnet.tabular.commands import metrics
from jaxnet.tabular.ensemble.table_model import TableModel
from jaxnet.tabular.ensemble.uncertainty.calibration import DEFAULT_COVERAGE
from jaxnet.tabular.features.schema import Outputs
from jaxnet.tabular.reading import ReadOptions, find_column
from jaxnet.tabular.reading.labels import condensed, flag, label_text, line_list, matching, quote

# Pairs of classes in which the second is plainly the positive one.
_PLAIN_PAIRS = (("0", "1"), ("-1", "1"), ("no", "yes"), ("false", "true"))


def predict_file(
    model: TableModel,
    path: Path,
    flags: dict[str, Any],
    *,
    carry: list[str],
    threshold: float | None,
    positive: str | None,
    coverage: float | None,
) -> tuple[pd.DataFrame, list[str]]:
    """A row of predictions for each row of the file, and notes and warnings for the user."""
    labels, schema = model.labels, model.schema
    if labels and coverage is not None:
        raise ValueError("--coverage is for a model of numbers, and this one predicts classes")
    if not labels and (threshold, positive) != (None, None):
        raise ValueError("--threshold and --positive are for classes; this model predicts numbers")
    coverage = DEFAULT_COVERAGE if coverage is None else coverage

    table = schema.read(path, ReadOptions.from_flags(flags))
    cells, lines = model.cells(table.frame), table.lines
    if labels:
        output = _class_table(labels, model.outputs(cells), threshold, positive)
    else:
        prediction, (lower, upper) = model.estimate(cells, coverage)
        output = pd.DataFrame({"prediction": prediction, "lower": lower, "upper": upper})
    names = list(dict.fromkeys(find_column(table.frame.columns, name) for name in carry))
    if taken := [name for name in names if name in output]:
        raise ValueError(f"--carry would give two columns named {quote(taken)}; rename yours")

    notes = list(table.notes)
    for warning in model.warnings(cells, table.frame):
        notes.append(f"warning: {warning} (line {line_list([lines[r] for r in warning.rows])})")
    if skipped := sorted({*range(lines[0], lines[-1])} - {*lines}):
        notes.append(f"No row starts on line {line_list(skipped)}, so it has no answer.")
    notes = condensed(notes)
    if schema.target in table.frame:
        notes += _score_lines(table.frame[schema.target], output, labels, coverage)
    return table.written[names].join(output) if names else output, notes


def _class_table(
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
    plain = (pair[1] for pair in _PLAIN_PAIRS if sorted(pair) == sorted(map(str.lower, labels)))
    listed, spelling = quote(labels, most=20), next(plain, None) if named is None else named
    if spelling is None:
        raise ValueError(f"--threshold may be for any of {listed}; name the class with --positive")
    if len(found := matching(labels, spelling)) != 1:
        raise ValueError(f"{flag('positive', named)} must be one of {listed}")
    return labels.index(found[0])


def _score_lines(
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
