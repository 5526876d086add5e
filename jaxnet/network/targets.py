"""The built-in losses' checks on targets, and their losses for the best constant prediction."""

from typing import TypeAlias

import numpy as np
from jaxtyping import Float

from jaxnet.checks import check_values

TargetTable: TypeAlias = Float[np.ndarray, "rows *outputs"]
Weights: TypeAlias = Float[np.ndarray, " rows"] | None


def check_probabilities(y: TargetTable) -> None:
    rule = "bce needs targets in [0, 1]; use cross_entropy for class indices, mse for numbers"
    check_values("y", y, (y >= 0) & (y <= 1), rule)


def check_labels(loss: str, y: TargetTable) -> None:
    check_values("y", y, (y == 0) | (y == 1), f"{loss} needs targets of 0 or 1")


def check_distributions(y: TargetTable) -> None:
    rule = "cross_entropy needs class indices, or one-hot rows that sum to 1"
    check_values("y", y, y >= 0, rule)
    check_values("the sum of y", y.sum(axis=1), abs(y.sum(axis=1) - 1) < 1e-5, rule)


def variance(y: TargetTable, weights: Weights) -> float:
    return float(np.average((y - np.average(y, 0, weights)) ** 2, 0, weights).mean())


def entropy(y: TargetTable, weights: Weights) -> float:
    shares = np.average(y, 0, weights)
    return float(-np.sum(shares * np.log(np.where(shares > 0, shares, 1))))


def binary_entropy(y: TargetTable, weights: Weights) -> float:
    """The binary entropy of each output's mean target, averaged over the outputs."""
    return (entropy(y, weights) + entropy(1 - y, weights)) / int(y[0].size)


def minority_share(y: TargetTable, weights: Weights) -> float:
    shares = np.average(y, 0, weights)
    return float(np.mean(np.minimum(shares, 1 - shares)))
