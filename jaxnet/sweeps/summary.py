"""From a row per run to a row per setting."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

Values = Float[np.ndarray, "*shape"]

Z_95 = 1.959963984540054
_METRICS = ("loss", "accuracy", "test_loss", "test_accuracy", "grad_norm", "solved_at")
_QUANTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}


def wilson(rate: Values, trials: Values) -> tuple[Values, Values]:
    """The 95% Wilson interval. Unlike SciPy's, this takes a rate that was averaged over folds.

    >>> [round(float(limit), 3) for limit in wilson(0.0, 50)]
    [0.0, 0.071]
    """
    spread = Z_95**2 / trials
    middle = (rate + spread / 2) / (1 + spread)
    half = np.sqrt(rate * (1 - rate) * spread + spread**2 / 4) / (1 + spread)
    return np.where(rate == 0, 0, middle - half), np.where(rate == 1, 1, middle + half)


def metric_values(runs: pd.DataFrame, metric: str) -> Float[np.ndarray, " runs"]:
    """A column as floats. A run that never solves takes for ever, rather than being left out."""
    values = runs[metric].to_numpy(float, na_value=np.nan)
    if metric == "solved_at":
        return np.where(metric_values(runs, "solved") == 0, np.inf, values)
    return values


def summarize(runs: pd.DataFrame, keys: list[str], lines: Int[np.ndarray, " runs"]) -> pd.DataFrame:
    """`lines` says which line of the summary each run belongs to."""
    _, first, counts = np.unique(lines, return_index=True, return_counts=True)
    table = runs[keys].iloc[first].reset_index(drop=True).assign(runs=counts)
    names = ["solved", "diverged", *(metric for metric in _METRICS if metric in runs)]
    values = pd.DataFrame({name: metric_values(runs, name) for name in names})
    table["diverged"] = values.pop("diverged").groupby(lines).sum().to_numpy(int)
    if "fold" in runs:
        # Folds share their rows, so a seed's folds together make one trial.
        by_line = values.groupby([lines, runs["seed"].to_numpy()]).mean().groupby(level=0)
    else:
        by_line = values.groupby(lines)
    rate = by_line["solved"].mean().to_numpy()
    low, high = wilson(rate, by_line.size().to_numpy(float))
    table = table.assign(solved_rate=rate, solved_low=low, solved_high=high)
    table["diverged"] = table.pop("diverged")
    spread = {suffix: _quantile(by_line, share) for suffix, share in _QUANTILES.items()}
    for metric in names[2:]:
        for suffix, quantiles in spread.items():
            table[f"{metric}_{suffix}"] = quantiles[metric].to_numpy()
    return table


def _quantile(groups: "pd.api.typing.DataFrameGroupBy[Any, Any]", share: float) -> pd.DataFrame:
    # Interpolating beside an infinite value gives NaN, where the answer is the upper neighbour.
    between = groups.quantile(share)
    return between.fillna(groups.quantile(share, interpolation="higher"))
