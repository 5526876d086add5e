"""From a row per run to a row per setting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxnet.stats.intervals import wilson
from jaxnet.stats.labels import as_written
from jaxnet.stats.metrics import Metric

_QUANTILES = {"median": 0.5, "q25": 0.25, "q75": 0.75}


def summarize(
    values: pd.DataFrame,
    rates: Sequence[str],
    lines: Int[np.ndarray, " runs"],
    seeds: Any,
    is_repeat: Bool[np.ndarray, " runs"],
    folds: int,
    failure: str,
) -> pd.DataFrame:
    """A row for each distinct value of `lines`, from `values`, which has each run's metrics.

    The column named `failure` is given as a count, and other rates with Wilson's interval.
    """
    _, first, counts = np.unique(lines, return_index=True, return_counts=True)
    table: dict[str, Any] = {"runs": counts}
    failed = values[failure].groupby(lines).sum().to_numpy(int)
    trials: Any
    if folds > 1:
        # Folds share their data, so a seed's folds together make one trial, once all are finished.
        by_seed = values.groupby([lines, np.asarray(seeds)])
        is_whole = by_seed.size() == folds
        by_line = by_seed.mean().where(is_whole, axis=0).groupby(level=0)
        trials = is_whole.groupby(level=0).sum().to_numpy()
    else:
        by_line, trials = values.groupby(lines), counts
    trials = np.where(is_repeat[first], np.minimum(trials, 1), trials)
    for name in (name for name in rates if name != failure):
        table[f"{name}_rate"] = rate = by_line[name].mean().to_numpy()
        table[f"{name}_low"], table[f"{name}_high"] = wilson(rate, np.maximum(trials, 1.0))
    table |= {failure: failed, "trials": trials}
    if others := [name for name in values if name not in rates]:
        spread = {suffix: _quantile(by_line[others], share) for suffix, share in _QUANTILES.items()}
        table |= {f"{name}_{s}": spread[s][name].to_numpy() for name in others for s in spread}
    return pd.DataFrame(table)


def _quantile(groups: "pd.api.typing.DataFrameGroupBy[Any, Any]", share: float) -> pd.DataFrame:
    # Interpolating beside an infinite value gives NaN, where the answer is that value.
    between = groups.quantile(share)
    if not between.isna().any(axis=None):
        return between
    lower, higher = (groups.quantile(share, interpolation=side) for side in ("lower", "higher"))
    return between.fillna(higher.where(lower > -np.inf, lower))


def as_text(
    summary: pd.DataFrame,
    keys: list[str],
    metrics: Sequence[Metric],
    folds: int,
    failure: str,
    shows_runs: bool,
) -> pd.DataFrame:
    """The summary as strings: each rate with its interval, and each other metric's median."""
    table = summary[keys].map(as_written)
    if shows_runs:
        table["runs"] = summary["runs"].map(str)
    if (summary["trials"] < summary["runs"] // folds).any():
        table["distinct trials"] = summary["trials"].map(str)
    for metric in metrics:
        name = metric.name
        if not metric.is_rate:
            table[f"median {name}"] = summary[f"{name}_median"].map("{:.3g}".format)
        elif summary[f"{name}_rate"].notna().any():
            rates = summary[[f"{name}_{part}" for part in ("rate", "low", "high")]].to_numpy()
            table[f"{name} (95% interval)"] = [
                "" if np.isnan(rate) else f"{rate:.1%} ({low:.1%} to {high:.1%})"
                for rate, low, high in rates
            ]
    if summary[failure].any():
        table[failure] = summary[failure].map(str)
    return table
