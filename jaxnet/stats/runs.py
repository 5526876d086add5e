"""A table with a row for each run, which is all that the statistics know of."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxnet.checks import check_name, type_name
from jaxnet.stats import tables
from jaxnet.stats.failures import Failures, count_failures
from jaxnet.stats.intervals import Interval
from jaxnet.stats.labels import as_written, count_of, listing
from jaxnet.stats.metrics import SOLVED, Directions, Metric, as_directions
from jaxnet.stats.summary import as_text, summarize

RunRows = Int[np.ndarray, " _"]

# A run that ends before this share of the longest has ended early.
_WHOLE_RUN = 0.9


class Runs:
    """Any table of runs, for `summary`, `compare`, `findings`, the plots and the report.

    A sweep's result is one already. A missing score is a run that failed.

    Args:
        table: A DataFrame with a row for each run. Or a mapping from each setting to its scores,
            as (runs,) or (runs, tasks), which gives the columns `setting`, `task` and `score`.
        settings: The columns that tell settings apart.
        seed: The column of seeds. Two settings that have the same seeds are compared in pairs.
        data: The column of tasks, each of which counts equally.
        step: With this, a row is a record. A run's last is its score, and all are its curves.
        minimize, maximize: The name of a metric of which less, or more, is better, or a list. The
            first that is named is the default metric.

    >>> runs = Runs({"old": [1, 2, 3], "new": [2, 4, 5]}, maximize="score")
    >>> runs.summary()["score_median"].tolist()
    [2.0, 4.0]

    Attributes:
        runs: A DataFrame with a row for each run. Its columns of numbers are the `metrics`.
        keys: The columns that tell the lines of `summary()` apart.
        curves: Names to arrays of shape (runs, recorded steps), and `steps` those steps.
    """

    # For each run, the numbers of its setting, dataset and fold, and its place among their runs.
    settings: RunRows
    datasets: RunRows
    folds: RunRows
    places: RunRows
    # How many of each of those there are, or were to be.
    shape: tuple[int, int, int, int]
    seeds: RunRows | None = None
    curves: dict[str, Float[np.ndarray, "runs ..."]]
    steps: np.ndarray
    # Whether every seed is meant to run on every setting, dataset and fold.
    is_crossed = False
    # What a step, a failed run and a dataset are called, and the curves that a report can skip.
    unit, failure = "step", "diverged"
    data_column: str | None = "data"
    minor_curves: tuple[str, ...] = ()
    # The line of the summary that a search settled on.
    chosen: int | None = None
    _own_metrics: dict[str, Metric]
    _labels: set[Any]
    _metrics_of: Any = None
    _step: str | None = None

    def __init__(
        self,
        table: pd.DataFrame | Mapping[Any, Any],
        *,
        settings: str | Sequence[str] | None = None,
        seed: str | None = None,
        data: str | None = None,
        step: str | None = None,
        **directions: Unpack[Directions],
    ) -> None:
        self.directions = as_directions(directions)
        if isinstance(table, Mapping) and settings is None and not (seed or data or step):
            table, roles = tables.from_mapping(table)
        elif not isinstance(table, pd.DataFrame | Mapping) or settings is None:
            raise TypeError(
                "Runs takes a DataFrame, with settings=[the columns that tell settings apart], or "
                f"a mapping from settings to scores; it got a {type_name(table)} and {settings=}"
            )
        else:
            roles = tables.Roles(
                [settings] if isinstance(settings, str) else [*settings], seed, data, step
            )
        table = tables.checked(pd.DataFrame(table), roles, list(self.directions))
        tables.check_distinct(table, roles)
        self.steps, self.curves, self._step = np.zeros(0, int), {}, step
        if step:
            log = tables.Log(table, roles)
            table, (self.steps, self.curves), self.unit = log.last_records(), log.curves(), step
        self._arrange(table, roles)

    def _arrange(self, table: pd.DataFrame, roles: tables.Roles) -> None:
        self._roles, self.data_column = roles, roles.data
        self.settings = tables.numbered(table, roles.settings)
        self.datasets = tables.numbered(table, [roles.data] if roles.data else [])
        self.folds, tasks = np.zeros(len(table), int), int(self.datasets.max()) + 1
        self.keys = [*roles.settings, *([roles.data] if roles.data and tasks > 1 else [])]
        order = pd.Series(np.arange(len(table)))
        if roles.seed:
            self.seeds = tables.numbered(table, [roles.seed])
            order = pd.Series(self.seeds)
        cells = order.groupby(self.settings * tasks + self.datasets)
        self.places = cells.rank(method="first").to_numpy(int) - 1
        self.shape = int(self.settings.max()) + 1, tasks, 1, int(self.places.max()) + 1
        self._firsts = np.unique(self.settings, return_index=True)[1]
        self._table, self._own_metrics = table, {}
        self._labels = {*roles.labels, roles.step}
        if not (scores := list(self.directions) or list(self.metrics)):
            raise ValueError(f"the table has no column of numbers, only {listing(map(str, table))}")
        self.failure = tables.mark_failures(table, scores[:1] if self.directions else scores)
        own = [Metric(self.failure, -1, "rate")]
        own += [SOLVED] * self.metrics.get("solved", SOLVED).is_rate
        self._own_metrics, self._metrics_of = {each.name: each for each in own}, None

    @property
    def runs(self) -> pd.DataFrame:
        return self._table

    @property
    def metrics(self) -> dict[str, Metric]:
        """The columns that settings can be compared by, with any that have been added since."""
        runs = self.runs
        if self._metrics_of is not runs.columns:
            others: Any = (
                name for name in runs if name not in self._labels and name not in self._own_metrics
            )
            found = self._own_metrics | {
                name: Metric(name, kind="rate" if tables.is_binary(runs[name]) else "number")
                for name in others
                if tables.is_numeric(runs[name])
            }
            self._metrics_of = runs.columns
            self._metrics = {
                name: each._replace(direction=self.directions.get(name, each.direction))
                for name, each in found.items()
                if name in runs
            }
        return self._metrics

    def where(self, **values: Any) -> RunRows:
        """The rows that have these values of the settings, the task or the seed."""
        chosen = np.ones(len(self), bool)
        for name, value in values.items():
            check_name("column", name, self._roles.labels)
            column = self.runs[name]
            is_missing = value is None or value != value
            chosen &= (column.isna() if is_missing else column.isin([value])).to_numpy(bool)
        return np.flatnonzero(chosen)

    def name_of(self, setting: Any, picked: Any = None) -> dict[str, Any]:
        """A setting's values, after those that it was `picked` by."""
        cells = (self.runs[name].iloc[self._firsts[setting]] for name in self._roles.settings)
        values = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
        return dict(picked or {}) | dict(zip(self._roles.settings, values, strict=True))

    def task_names(self) -> list[str]:
        if not self.data_column:
            return [""]
        names = self.runs[self.data_column].iloc[np.unique(self.datasets, return_index=True)[1]]
        return [f"{self.data_column}={as_written(name)}" for name in names]

    def column_of(self, field: str) -> str:
        return field

    @functools.cached_property
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        """For each run, whether every seed gives the same one: they are then a single trial."""
        return np.zeros(len(self), bool)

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
        return math.prod(self.shape) if self.is_crossed else len(self)

    @property
    def headline(self) -> str:
        nouns = ("setting", "dataset", "fold", "seed") if self.is_crossed else ("setting", "task")
        factors = [count_of(n, noun) for n, noun in zip(self.shape, nouns, strict=False) if n > 1]
        part = "" if len(self) == self.planned else f"{len(self):,} of "
        return part + count_of(self.planned, "run") + f": {' x '.join(factors)}" * bool(factors)

    def summary(self) -> pd.DataFrame:
        """A row per setting and dataset, with each rate and each other metric's quartiles.

        The 95% intervals and the quartiles are over seeds, each averaged over its folds. Where
        the seeds can't differ, they count as one of the `trials`.
        """
        values = pd.DataFrame({name: self.values(metric) for name, metric in self.metrics.items()})
        rates = [name for name, metric in self.metrics.items() if metric.is_rate]
        table = summarize(
            values, rates, self.lines, self.places, self.is_repeat, self.shape[2], self.failure
        )
        first = np.unique(self.lines, return_index=True)[1]
        return pd.concat([self.runs[self.keys].iloc[first].reset_index(drop=True), table], axis=1)

    def overview(self) -> pd.DataFrame:
        """The heart of `summary()` as text, narrow enough for a terminal."""
        shown, folds = [self.metrics[name] for name in self.leading_metrics], self.shape[2]
        return as_text(self.summary(), self.keys, shown, folds, self.failure, not self.is_crossed)

    @property
    def leading_metrics(self) -> list[str]:
        """Those that the overview shows."""
        return [name for name in self.metrics if name not in (self.failure, "solved_at")]

    def metric(self, name: str | None = None, rows: Any = np.s_[:]) -> Metric:
        """By default, the one that suits these rows."""
        if name is None:
            return self.default_metric(rows)
        if name in self.runs and name not in (*self.metrics, *self._labels):
            tables.as_numbers(self.runs[name], strict=True)
        check_name("metric", name, self.metrics)
        return self.metrics[name]

    def default_metric(self, rows: Any) -> Metric:
        names = [*self.directions] or [
            name for name in self.leading_metrics if name != "stopped_at"
        ]
        if not self.directions and "solved" in self._own_metrics and "solved" in names:
            # Where nothing is solved, that would make every setting look the same.
            names.remove("solved")
            names = ["solved"] if self.solved[rows].any() or not names else names
        if len(names) > 1 and not (self.directions or self.is_crossed):
            raise ValueError(
                f"the table has several metrics ({listing(map(str, names))}): name one, with "
                "minimize or maximize"
            )
        return self.metrics[next(iter(names), self.failure)]

    @property
    def solved(self) -> Bool[np.ndarray, " runs"]:
        return self.values(SOLVED) == 1 if self.has_solved else np.zeros(len(self), bool)

    @property
    def has_solved(self) -> bool:
        return "solved" in self._own_metrics and "solved" in self.runs

    @property
    def failed(self) -> Bool[np.ndarray, " runs"]:
        return self.runs[self.failure].to_numpy(bool)

    def values(self, metric: Metric) -> Float[np.ndarray, " runs"]:
        """As floats. A failed run is the worst, and a wait that never ended is infinite."""
        values = self.runs[metric.name].to_numpy(float, na_value=np.nan)
        is_missing = np.isnan(values)
        if metric.kind == "wait":
            is_known = metric.name != "solved_at" or self.runs["solved"].notna().to_numpy()
            return np.where(is_missing & is_known, np.inf, values)
        if not metric.direction or metric.name == self.failure:
            return values
        worst = float(metric.direction < 0) if metric.is_share else -metric.direction * np.inf
        # In a sweep, a run that didn't fail lacks a number only if its setting has no such thing.
        lacks_it = is_missing & metric.is_share
        lost = self.failed & ~lacks_it if self.is_crossed else self.failed | is_missing
        return np.where(lost, worst, values)

    @property
    def main_curve(self) -> str | None:
        """The one to draw by default."""
        wanted = *self.directions, *(name for name in self.curves if name != "solved"), "solved"
        return next((name for name in wanted if name in self.curves), None)

    def curve(
        self, name: str, rows: RunRows
    ) -> tuple[np.ndarray, Float[np.ndarray, "rows steps elements"]]:
        """For runs of one setting: their own recorded steps, and a curve's values at those."""
        values = self.curves[name][rows]
        recorded = ~np.isnan(values).all(axis=0)
        return self.steps[recorded], values[:, recorded, None]

    def caveats(self, metric: Metric, rows: Any) -> list[str]:
        """What a verdict on these runs doesn't cover."""
        if not self._step:
            return []
        ends = self.runs[self._step].to_numpy()[rows]
        early = count_of(int(np.sum(ends < _WHOLE_RUN * ends.max())), "run")
        note = (
            f"{early} ended well before {self._step} {ends.max():,}, and their last records count."
        )
        return [] if early.startswith("0") else [note]

    def failures(self, trials: bool) -> Failures:
        """`trials` allows new runs, to try remedies."""
        is_known = self.has_solved and bool(self.runs["solved"].notna().all())
        return count_failures(self.solved, is_known, self.failed, self.failure)

    # What follows is known only of some kinds of run.

    def horizon(self, metric: Metric, rows: RunRows) -> int:
        """Until when all these runs were watched, for a metric that is a wait."""
        raise NotImplementedError

    def tie_breaker(self) -> Float[np.ndarray, " runs"]:
        """Of two settings with the same score, that with the lower median of this goes first."""
        return np.zeros(len(self))

    def span_of_failing(self, metric: Metric, rows: RunRows) -> float:
        """How far from these runs another seed's may plausibly end, even if none did."""
        return 0

    def halves(self, metric: Metric) -> Float[np.ndarray, "runs 2 2"] | None:
        """If all seeds share held-out data: what each half of it chooses by, and what it scores."""
        return None

    def sampling_error(self, metric: Metric, rows: RunRows) -> float:
        """The standard error that a mean of these runs has from such shared data."""
        return 0

    def guessing(self, rows: RunRows) -> Float[np.ndarray, " rows"]:
        """What the main curve would be for each run if it learnt nothing, or NaN if unknown."""
        return np.full(len(rows), np.nan)

    def learnt_nothing(self, metric: Metric, rows: RunRows, score: Interval) -> str:
        """Says so, if the runs of the best setting do no better than guessing."""
        return ""

    @property
    def can_be_solved(self) -> bool:
        """Whether a run that isn't solved has failed."""
        return self.has_solved

    def more_for_report(self) -> dict[str, Iterator[Any]]:
        """Blocks of a page, under the headings of the sections that they begin or add to."""
        return {}


def check_runs(result: object) -> None:
    if not isinstance(result, Runs):
        raise TypeError(
            f"expected a sweep's result or a jaxnet.Runs, not a {type_name(result)}: wrap a table "
            "of runs as jaxnet.Runs(table, settings=[...], seed=..., maximize=...)"
        )
