"""A metric's value for each setting, and a scale on which most of them can be told apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import Formatter, PercentFormatter

from jaxnet.analysis.pairing import RATES, SHARES, default_metric, direction_of, metrics_of
from jaxnet.analysis.pictures.endings import loss_ceiling
from jaxnet.checks import check_name
from jaxnet.sweeps.results.result import SweepResult


@dataclass(frozen=True)
class Scores:
    """`diverged` is each setting's share of such runs. The `typical` values set the scale."""

    metric: str
    values: Float[np.ndarray, " settings"]
    diverged: Float[np.ndarray, " settings"]
    typical: Float[np.ndarray, " typical"]

    @property
    def label(self) -> str:
        return self.metric if self.metric in RATES else f"median {self.metric}"

    @property
    def is_share(self) -> bool:
        return self.metric in SHARES

    @property
    def more_is_better(self) -> bool:
        return direction_of(self.metric) > 0

    @property
    def never(self) -> str:
        """What an infinite value means, where runs didn't diverge."""
        return f"never {self.metric.removesuffix('_at')}"

    @property
    def formatter(self) -> Formatter | None:
        return PercentFormatter(1) if self.is_share else None

    def text(self, value: float) -> str:
        if not self.is_share:
            return f"{value:,.0f}" if 100 <= value < 1e5 else f"{value:.3g}"
        # Nearly all is not all, and a rare event is not none.
        return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"

    def norm(self, trim: float = 0) -> Normalize:
        """A scale over the typical values, less a share `trim` at each end."""
        if self.metric in RATES or not self.typical.size:
            return Normalize(0, 1)
        positive = self.typical[self.typical > 0]
        if not self.is_share and positive.size and self.typical.min() >= 0:
            low, high = np.quantile(positive, [trim, 1 - trim], method="nearest")
            if high > 30 * low:
                return LogNorm(low, high)
        low, high = np.quantile(self.typical, [trim, 1 - trim], method="nearest")
        room = 0 if high > low else 0.05 * abs(high) or 0.05
        possible = (0, 1) if self.is_share else (-np.inf, np.inf)
        return Normalize(*np.clip([low - room, high + room], *possible))


def scores_of(result: SweepResult, table: pd.DataFrame, metric: str | None) -> Scores:
    """`table` is from `settings_table`."""
    rows = np.flatnonzero(np.isin(result.lines, table.index))
    metric = metric or default_metric(result, rows)
    check_name("metric", metric, metrics_of(result))
    if metric in ("solved", "solved_at") and table["solved_rate"].isna().all():
        raise ValueError(
            f"{metric} is missing, as the targets aren't classes: sweep with tolerance="
        )
    diverged = result.runs["diverged"].groupby(result.lines).mean().loc[table.index].to_numpy(float)
    column = "solved_rate" if metric == "solved" else f"{metric}_median"
    values = diverged if metric == "diverged" else table[column].to_numpy(float)
    finite = np.isfinite(values)
    sound = finite & (table["loss_median"].to_numpy() <= loss_ceiling(result, rows))
    return Scores(metric, values, diverged, values[sound if sound.any() else finite])
