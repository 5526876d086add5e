"""From a row per run to a row per setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Real

Values = Float[np.ndarray, "*shape"]

Z_95 = 1.959963984540054
# Epochs by which something happened. Where it never did, they count as infinite.
WAITS = ("solved_at", "stopped_at")
_METRICS = ("loss", "accuracy", "test_loss", "test_accuracy", "grad_norm", *WAITS)
_QUANTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}


def wilson(
    rate: Values, trials: Real[np.ndarray, "#*shape"], z: float = Z_95
) -> tuple[Values, Values]:
    """Wilson's interval, by default 95%. Unlike SciPy's, it takes a rate averaged over folds.

    >>> [round(float(limit), 3) for limit in wilson(0.0, 50)]
    [0.0, 0.071]
    """
    spread = z**2 / trials
    middle = (rate + spread / 2) / (1 + spread)
    half = np.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return np.where(rate == 0, 0, middle - half), np.where(rate == 1, 1, middle + half)


def metric_values(runs: pd.DataFrame, metric: str) -> Float[np.ndarray, " runs"]:
    """A column as floats. A run that never solves takes for ever, rather than being left out."""
    values = runs[metric].to_numpy(float, na_value=np.nan)
    if metric == "solved_at":
        return np.where(metric_values(runs, "solved") == 0, np.inf, values)
    return np.where(np.isnan(values), np.inf, values) if metric == "stopped_at" else values


def summarize(
    runs: pd.DataFrame,
    keys: list[str],
    lines: Int[np.ndarray, " runs"],
    is_repeat: Bool[np.ndarray, " runs"],
    folds: int,
    records: Sequence[str] = (),
) -> pd.DataFrame:
    """`lines` says which line of the summary each run belongs to."""
    _, first, counts = np.unique(lines, return_index=True, return_counts=True)
    table = runs[keys].iloc[first].reset_index(drop=True).assign(runs=counts)
    names = ["solved", "diverged", *(metric for metric in _METRICS if metric in runs), *records]
    values = pd.DataFrame({name: metric_values(runs, name) for name in names})
    diverged = values.pop("diverged").groupby(lines).sum().to_numpy(int)
    trials: Any
    if folds > 1:
        # Folds share their rows, so a seed's folds together make one trial, once all are finished.
        by_seed = values.groupby([lines, runs["seed"].to_numpy()])
        is_whole = by_seed.size() == folds
        by_line = by_seed.mean().where(is_whole, axis=0).groupby(level=0)
        trials = is_whole.groupby(level=0).sum().to_numpy()
    else:
        by_line, trials = values.groupby(lines), counts
    trials = np.where(is_repeat[first], np.minimum(trials, 1), trials)
    rate = by_line["solved"].mean().to_numpy()
    low, high = wilson(rate, np.maximum(trials, 1.0))
    table = table.assign(solved_rate=rate, solved_low=low, solved_high=high)
    table = table.assign(diverged=diverged, trials=trials)
    spread = {suffix: _quantile(by_line, share) for suffix, share in _QUANTILES.items()}
    for metric in names[2:]:
        for suffix, quantiles in spread.items():
            table[f"{metric}_{suffix}"] = quantiles[metric].to_numpy()
    return table


def _quantile(groups: "pd.api.typing.DataFrameGroupBy[Any, Any]", share: float) -> pd.DataFrame:
    # Interpolating beside an infinite value gives NaN, where the answer is the upper neighbour.
    between = groups.quantile(share)
    return between.fillna(groups.quantile(share, interpolation="higher"))
