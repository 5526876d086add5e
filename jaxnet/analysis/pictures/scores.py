"""A metric's value for each setting, and a scale on which most of them can be told apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import Formatter, PercentFormatter

from jaxnet.analysis.pictures.endings import error_ceiling
from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import Runs


@dataclass(frozen=True)
class Scores:
    """Each setting's score and share of `diverged` runs. The `typical` scores set the scale."""

    metric: Metric
    values: Float[np.ndarray, " settings"]
    diverged: Float[np.ndarray, " settings"]
    typical: Float[np.ndarray, " typical"]

    @property
    def label(self) -> str:
        return self.metric.name if self.metric.is_rate else f"median {self.metric.name}"

    @property
    def is_share(self) -> bool:
        return self.metric.is_share

    @property
    def more_is_better(self) -> bool:
        return self.metric.sign > 0

    @property
    def never(self) -> str:
        """The label for an infinite value in a setting that didn't diverge."""
        return f"never {self.metric.name.removesuffix('_at')}"

    @property
    def formatter(self) -> Formatter | None:
        return PercentFormatter(1) if self.is_share else None

    def text(self, value: float) -> str:
        if not self.is_share:
            return f"{value:,.0f}" if 100 <= value < 1e5 else f"{value:.3g}"
        # Don't round to 0% or 100%.
        return "<1%" if 0 < value < 0.01 else ">99%" if 0.99 < value < 1 else f"{value:.0%}"

    def norm(self, trim: float = 0) -> Normalize:
        """A linear or log scale over the typical values, less a share `trim` at each end."""
        if self.metric.is_rate or not self.typical.size:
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


def scores_of(result: Runs, table: pd.DataFrame, name: str | None) -> Scores:
    """The scores of the lines in `table`, which comes from `settings_table`."""
    rows = np.flatnonzero(np.isin(result.lines, table.index))
    # Some settings may lack the metric, and are then left blank.
    known = rows
    if name in result.metrics:
        known = rows[~np.isnan(result.values(result.metrics[name])[rows])]
    metric = result.metric(name, known if len(known) else rows)
    diverged = (
        pd.Series(result.failed).groupby(result.lines).mean().loc[table.index].to_numpy(float)
    )
    column = f"{metric.name}_{'rate' if metric.is_rate else 'median'}"
    values = diverged if metric.name == result.failure else table[column].to_numpy(float)
    sound = finite = np.isfinite(values)
    if (ceiling := error_ceiling(result, rows)) < np.inf:
        sound = finite & (table[f"{result.main_curve}_median"].to_numpy() <= ceiling)
    return Scores(metric, values, diverged, values[sound if sound.any() else finite])
