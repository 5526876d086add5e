"""Scores of predictions, whether of held-out rows or of a new file, and their display."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.stats import mannwhitneyu
from sklearn import metrics

from jaxnet.tabular.ensemble.uncertainty.calibration import Bounds
from jaxnet.tabular.features.schema import Mask, Outputs, PerRow, RowIndices

Blocks = list[str | pd.DataFrame]  # paragraphs and tables
Classes = Int[np.ndarray, " rows"]

# A class is rare if the commonest has this many times its rows.
_RARE = 5
_MOST_RARE_CLASSES = 20
_FIFTHS = ("lowest", "2nd", "3rd", "4th", "highest")
_FEWEST_IN_A_FIFTH = 5


class Detection(NamedTuple):
    """How well one class is detected. `p_value` tests the AUC against a random ranking."""

    rows: int
    recall: float
    precision: float
    auc: float
    p_value: float


def number_scores(y: PerRow, predictions: PerRow) -> dict[str, float]:
    return {
        "R2": metrics.r2_score(y, predictions) if np.ptp(y) else np.nan,
        "RMSE": metrics.root_mean_squared_error(y, predictions),
        "mean error": metrics.mean_absolute_error(y, predictions),
    }


def class_scores(y: Classes, chosen: Classes, probabilities: Outputs) -> dict[str, float]:
    """A class that the model doesn't know is -1 in `y`."""
    chances = np.where(y < 0, 0, probabilities[np.arange(len(y)), y])
    return {
        "accuracy": np.mean(y == chosen),
        "balanced accuracy": pd.Series(y == chosen).groupby(y).mean().mean(),
        "log loss": 0 - np.log(chances.clip(1e-6)).mean(),
    }


def rare_classes(y: Classes) -> Int[np.ndarray, " rare"]:
    counts = np.bincount(y[y >= 0], minlength=1)
    return np.flatnonzero((counts > 0) & (counts * _RARE <= counts.max()))


def detection(is_case: Mask, is_chosen: Mask, chances: PerRow) -> Detection:
    cases, found = int(is_case.sum()), np.sum(is_case & is_chosen)
    test = mannwhitneyu(chances[is_case], chances[~is_case], alternative="greater")
    precision = found / is_chosen.sum() if is_chosen.any() else np.nan
    auc = test.statistic / cases / (len(is_case) - cases)
    return Detection(cases, found / cases, precision, auc, test.pvalue)


def rare_class_blocks(y: Classes, chosen: Classes, outputs: Outputs, labels: list[str]) -> Blocks:
    rows = []
    for rare in rare_classes(y)[:_MOST_RARE_CLASSES]:
        cases, *scores, _ = detection(y == rare, chosen == rare, outputs[:, rare])
        rows.append([labels[rare], f"{cases:,}", *map(format_score, scores)])
    table = pd.DataFrame(rows, columns=["class", "rows", "recall", "precision", "AUC"])
    return ["Accuracy hides how rare classes fare:", table] if rows else []


def coverage_blocks(
    y: PerRow, predictions: PerRow, bounds: Bounds, coverage: float, folds: RowIndices | None = None
) -> Blocks:
    """Coverage overall and by fifths, which shows intervals that are too narrow in some places."""
    lower, upper = bounds
    covered = (lower <= y) & (y <= upper)
    pooled = f"The {100 * coverage:g}% intervals hold {covered.mean():.1%} of the true values."
    if len(y) < len(_FIFTHS) * _FEWEST_IN_A_FIFTH:
        return [pooled]
    # A fold with large errors gets narrow bounds from the others, so rows are ranked within folds.
    widths = pd.Series(upper - lower).groupby(np.zeros(len(y)) if folds is None else folds)
    spreads, rows = widths.rank(method="first", pct=True).to_numpy(), []
    for name, values in {"predicted spread": spreads, "prediction": predictions}.items():
        fifths = np.array_split(covered[np.argsort(values, kind="stable")], len(_FIFTHS))
        rows.append([name, *(f"{fifth.mean():.0%}" for fifth in fifths)])
    return [pooled, pd.DataFrame(rows, columns=["by fifths of the", *_FIFTHS])]


def format_score(score: float) -> str:
    return "-" if np.isnan(score) else f"{score:#.4g}".removesuffix(".")


def as_lines(blocks: Blocks) -> list[str]:
    """The blocks as lines for a terminal, with tables indented and their columns aligned."""
    lines = []
    for block in blocks:
        if isinstance(block, str):
            lines.append(block)
            continue
        rows = [list(block.columns), *block.to_numpy().tolist()]
        widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
        lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return lines
