"""A table with a row for each run, which is all that the statistics know of."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxnet.checks import check_name
from jaxnet.stats.labels import as_written, count_of
from jaxnet.stats.metrics import DIVERGED, SOLVED, Metric
from jaxnet.stats.summary import summarize

RunRows = Int[np.ndarray, " _"]


class Failures(NamedTuple):
    """The usual cause of failure and its remedy, if they are known, and what to say of them."""

    cause: str | None
    remedy: str | None
    sentences: list[str]


class Runs(ABC):
    """Runs of some settings, on some datasets and folds, from some seeds.

    Attributes:
        settings: For each run, the number of its setting. So too `datasets` and `folds`.
        shape: How many settings, datasets, folds and seeds there are, or were to be.
        keys: The columns that tell the lines of `summary()` apart.
        metrics: The columns that settings can be compared by.
        curves: Names to arrays of shape (runs, recorded steps), in the order of `runs`.
        steps: The recorded steps, which are counted in `unit`.
    """

    settings: RunRows
    datasets: RunRows
    folds: RunRows
    shape: tuple[int, int, int, int]
    keys: list[str]
    metrics: dict[str, Metric]
    curves: dict[str, Float[np.ndarray, "runs ..."]]
    steps: Int[np.ndarray, " steps"]
    unit: ClassVar[str] = "step"

    @property
    @abstractmethod
    def runs(self) -> pd.DataFrame: ...

    @abstractmethod
    def where(self, **values: Any) -> RunRows: ...

    @abstractmethod
    def name_of(self, setting: Any, picked: Any = None) -> dict[str, Any]:
        """A setting's values, after those that it was `picked` by."""

    @property
    @abstractmethod
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        """For each run, whether every seed gives the same one: they are then a single trial."""

    @abstractmethod
    def horizon(self, metric: Metric, rows: RunRows) -> int:
        """Until when all these runs were watched."""

    @property
    def lines(self) -> RunRows:
        """For each run, a number that it shares with those of the same setting and dataset."""
        return np.asarray(self.settings * self.shape[1] + self.datasets)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.overview().to_string(index=False, max_rows=40)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.headline}</p>{self.overview().to_html(index=False, max_rows=40)}"

    @property
    def planned(self) -> int:
        """How many runs there were to be."""
        return int(np.prod(self.shape, dtype=object))

    @property
    def headline(self) -> str:
        nouns = ("setting", "dataset", "fold", "seed")
        factors = [count_of(n, noun) for n, noun in zip(self.shape, nouns, strict=True) if n > 1]
        part = "" if len(self) == self.planned else f"{len(self):,} of "
        return (
            part + count_of(self.planned, "run") + (f": {' x '.join(factors)}" if factors else "")
        )

    def summary(self) -> pd.DataFrame:
        """A row per setting and dataset, with each rate and each other metric's quartiles.

        The 95% intervals and the quartiles are over seeds, each averaged over its folds. Where
        the seeds can't differ, they count as one of the `trials`.
        """
        values = pd.DataFrame({name: self.values(metric) for name, metric in self.metrics.items()})
        rates = [name for name, metric in self.metrics.items() if metric.is_rate]
        table = summarize(
            values, rates, self.lines, self.runs["seed"], self.is_repeat, self.shape[2]
        )
        first = np.unique(self.lines, return_index=True)[1]
        return pd.concat([self.runs[self.keys].iloc[first].reset_index(drop=True), table], axis=1)

    def overview(self) -> pd.DataFrame:
        """The heart of `summary()` as text, narrow enough for a terminal."""
        summary = self.summary()
        table = summary[self.keys].map(as_written)
        if (summary["trials"] < summary["runs"] // self.shape[2]).any():
            table["distinct trials"] = summary["trials"].map(str)
        for name in self.leading_metrics:
            if not self.metrics[name].is_rate:
                table[f"median {name}"] = summary[f"{name}_median"].map("{:.3g}".format)
            elif summary[f"{name}_rate"].notna().any():
                rates = summary[[f"{name}_{part}" for part in ("rate", "low", "high")]].to_numpy()
                table[f"{name} (95% interval)"] = [
                    "" if np.isnan(rate) else f"{rate:.1%} ({low:.1%} to {high:.1%})"
                    for rate, low, high in rates
                ]
        if summary["diverged"].any():
            table["diverged"] = summary["diverged"].map(str)
        return table

    @property
    def leading_metrics(self) -> list[str]:
        """Those that the overview shows."""
        return [name for name in self.metrics if name not in ("diverged", "solved_at")]

    def metric(self, name: str | None = None, rows: Any = np.s_[:]) -> Metric:
        """By default, the one that suits these rows."""
        if name is None:
            return self.default_metric(rows)
        check_name("metric", name, self.metrics)
        return self.metrics[name]

    def default_metric(self, rows: Any) -> Metric:
        # Where nothing is solved, that would make every setting look the same.
        if self.solved[rows].any():
            return self.metrics["solved"]
        names = (name for name in self.leading_metrics if name not in ("solved", "stopped_at"))
        return self.metrics.get(next(names, "solved"), DIVERGED)

    @property
    def solved(self) -> Bool[np.ndarray, " runs"]:
        return self.values(SOLVED) == 1 if "solved" in self.runs else np.zeros(len(self), bool)

    @property
    def diverged(self) -> Bool[np.ndarray, " runs"]:
        return self.runs["diverged"].to_numpy(bool)

    def values(self, metric: Metric) -> Float[np.ndarray, " runs"]:
        """As floats. A diverged run is the worst, and a wait that never ended is infinite."""
        values = self.runs[metric.name].to_numpy(float, na_value=np.nan)
        if metric.kind == "wait":
            is_known = self.runs[metric.name if metric.name == "stopped_at" else "solved"].notna()
            never = np.isnan(values) & (is_known.to_numpy() | (metric.name == "stopped_at"))
            return np.where(never, np.inf, values)
        if not metric.direction or metric.name in ("solved", "diverged"):
            return values
        worst = float(metric.direction < 0) if metric.is_share else -metric.direction * np.inf
        return np.where(self.diverged & ~(np.isnan(values) & metric.is_share), worst, values)

    def tie_breaker(self) -> Float[np.ndarray, " runs"]:
        """Of two settings with the same score, that with the lower median of this goes first."""
        return np.zeros(len(self))

    def span_of_failing(self, metric: Metric, rows: RunRows) -> float:
        """How far from these runs another seed's may plausibly end, even if none did."""
        return 0

    def caveats(self) -> list[str]:
        """What an interval over these seeds doesn't cover."""
        return []

    def failures(self, trials: bool) -> Failures:
        """`trials` allows new runs, to try remedies."""
        runs, said = count_of(len(self), "run"), []
        if self.solved.all():
            return Failures(None, None, ["Every run solved the task."])
        if "solved" in self.runs and self.runs["solved"].notna().all():
            said.append(f"{np.sum(~self.solved):,} of {runs} didn't solve the task.")
        if 0 < (diverged := self.diverged.sum()) < len(self):
            said.append(f"{diverged:,} of {runs} diverged.")
        return Failures(None, None, said)
