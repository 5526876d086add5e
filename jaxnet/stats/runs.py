"""A table with a row for each run: the input to all the statistics."""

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
from jaxnet.stats.logs import Log, log_notes
from jaxnet.stats.metrics import SOLVED, Directions, Metric, as_directions
from jaxnet.stats.summary import as_text, summarize

RunRows = Int[np.ndarray, " _"]


class Runs:
    """Any table of runs, for `summary`, `compare`, `findings`, the plots and the report.

    A sweep's result is one already. A missing score is a run that failed.

    Args:
        table: A DataFrame with a row for each run. Or a mapping from each setting to its scores,
            as (runs,) or (runs, tasks), which gives the columns `setting`, `task` and `score`.
        settings: The columns that tell settings apart.
        seed: The column of seeds. Two settings that have the same seeds are compared in pairs.
        data: The column of tasks, each of which counts equally.
        step: The column of steps, if the table is a log. A run's last record is then its score.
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

    # For each run, the indices of its setting, dataset and fold, and of its seed within those.
    settings: RunRows
    datasets: RunRows
    folds: RunRows
    places: RunRows
    # The planned numbers of settings, datasets, folds and seeds.
    shape: tuple[int, int, int, int]
    seeds: RunRows | None = None
    curves: dict[str, Float[np.ndarray, "runs ..."]]
    steps: np.ndarray
    # Whether every seed is meant to run on every setting, dataset and fold.
    is_crossed = False
    # The words for a step and a failed run, the datasets' column, and curves that a report skips.
    unit, failure = "step", "diverged"
    data_column: str | None = "data"
    minor_curves: tuple[str, ...] = ()
    # For a search, the line of the summary that it chose.
    chosen: int | None = None
    _own_metrics: dict[str, Metric]
    _labels: set[Any]
    _metrics_of: Any = None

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
            table, ids = tables.from_mapping(table)
        elif not isinstance(table, pd.DataFrame | Mapping) or settings is None:
            raise TypeError(
                "Runs takes a DataFrame, with settings=[the columns that tell settings apart], or "
                f"a mapping from settings to scores; it got a {type_name(table)} and {settings=}"
            )
        else:
            names = [settings] if isinstance(settings, str) else [*settings]
            ids = tables.IdColumns(names, seed, data, step)
        table = tables.checked(pd.DataFrame(table), ids, list(self.directions))
        table = tables.merge_records(table, ids) if step else table
        tables.check_distinct(table, ids)
        self.steps, self.curves = np.zeros(0, int), {}
        if step:
            log = Log(table, ids)
            table, (self.steps, self.curves), self.unit = log.last_records(), log.curves(), step
        self._arrange(table, ids)

    def _arrange(self, table: pd.DataFrame, ids: tables.IdColumns) -> None:
        self._ids, self.data_column = ids, ids.data
        self.settings = tables.numbered(table, ids.settings)
        self.datasets = tables.numbered(table, [ids.data] if ids.data else [])
        self.folds, tasks = np.zeros(len(table), int), int(self.datasets.max()) + 1
        self.keys = [*ids.settings, *([ids.data] if ids.data and tasks > 1 else [])]
        order = pd.Series(np.arange(len(table)))
        if ids.seed:
            self.seeds = tables.numbered(table, [ids.seed])
            order = pd.Series(self.seeds)
        cells = order.groupby(self.settings * tasks + self.datasets)
        self.places = cells.rank(method="first").to_numpy(int) - 1
        self.shape = int(self.settings.max()) + 1, tasks, 1, int(self.places.max()) + 1
        self._firsts = np.unique(self.settings, return_index=True)[1]
        self._table, self._own_metrics = table, {}
        self._labels = {*ids.labels, ids.step}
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
            check_name("column", name, self._ids.labels)
            column = self.runs[name]
            is_missing = value is None or value != value
            chosen &= (column.isna() if is_missing else column.isin([value])).to_numpy(bool)
        return np.flatnonzero(chosen)

    def name_of(self, setting: Any, picked: Any = None) -> dict[str, Any]:
        """A setting's values by name, merged into the `picked` values that selected it."""
        cells = (self.runs[name].iloc[self._firsts[setting]] for name in self._ids.settings)
        values = (cell.item() if isinstance(cell, np.generic) else cell for cell in cells)
        return dict(picked or {}) | dict(zip(self._ids.settings, values, strict=True))

    def task_names(self) -> list[str]:
        if not self.data_column:
            return [""]
        names = self.runs[self.data_column].iloc[np.unique(self.datasets, return_index=True)[1]]
        return [f"{self.data_column}={as_written(name)}" for name in names]

    def column_of(self, field: str) -> str:
        return field

    @functools.cached_property
    def is_repeat(self) -> Bool[np.ndarray, " runs"]:
        """For each run, whether all seeds of its setting give the same result: one trial."""
        return np.zeros(len(self), bool)

    @property
    def lines(self) -> RunRows:
        """For each run, its line of the summary: one number for each setting and dataset."""
        return np.asarray(self.settings * self.shape[1] + self.datasets)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.overview().to_string(index=False, max_rows=40)}"

    def _repr_html_(self) -> str:
        return f"<p>{self.headline}</p>{self.overview().to_html(index=False, max_rows=40)}"

    @property
    def planned(self) -> int:
        """The number of runs that were planned, whether or not they finished."""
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
        """The main columns of `summary()` as text, narrow enough for a terminal."""
        shown, folds = [self.metrics[name] for name in self.leading_metrics], self.shape[2]
        return as_text(self.summary(), self.keys, shown, folds, self.failure, not self.is_crossed)

    @property
    def leading_metrics(self) -> list[str]:
        """The metrics that the overview shows."""
        return [name for name in self.metrics if name not in (self.failure, "solved_at")]

    def metric(self, name: str | None = None, rows: Any = np.s_[:]) -> Metric:
        """The metric called `name`, or else the default metric for `rows`."""
        if name is None:
            return self.default_metric(rows)
        if name in self.runs and name not in (*self.metrics, *self._labels):
            tables.as_numbers(self.runs[name], strict=True)
        check_name("metric", name, self.metrics)
        return self.metrics[name]

    def default_metric(self, rows: Any) -> Metric:
        names = [*self.directions] or [n for n in self.leading_metrics if n != "stopped_at"]
        if not self.directions and "solved" in self._own_metrics and "solved" in names:
            # If no run is solved, the solved rate can't tell settings apart.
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
        """Each run's score. A failed run gets the worst, and a wait that never ended is inf."""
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
        """The name of the curve to draw by default."""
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
        """Warnings to print with a verdict on `rows`."""
        return log_notes(self.runs.iloc[rows], self._ids) if not self.is_crossed else []

    def failures(self, trials: bool) -> Failures:
        """What the findings say about failed runs. `trials` allows new runs, to try remedies."""
        is_known = self.has_solved and bool(self.runs["solved"].notna().all())
        return count_failures(self.solved, is_known, self.failed, self.failure)

    # Hooks for subclasses, which know more about their runs than a plain table tells.

    def horizon(self, metric: Metric, rows: RunRows) -> int:
        """For a time-to-event metric, the last step at which all of `rows` were observed."""
        raise NotImplementedError

    def tie_breaker(self) -> Float[np.ndarray, " runs"]:
        """A value for each run. Among tied settings, the lower median of it ranks first."""
        return np.zeros(len(self))

    def span_of_failing(self, metric: Metric, rows: RunRows) -> float:
        """How far from these runs' scores a failed run would land, even if none failed."""
        return 0

    def halves(self, metric: Metric) -> Float[np.ndarray, "runs 2 2"] | None:
        """If seeds share held-out rows, scores on their halves: (run, select or score, half)."""
        return None

    def sampling_error(self, metric: Metric, rows: RunRows) -> float:
        """The standard error of the mean of `rows` that comes from shared held-out data."""
        return 0

    def guessing(self, rows: RunRows) -> Float[np.ndarray, " rows"]:
        """Each run's error under the best constant prediction, or NaN if unknown."""
        return np.full(len(rows), np.nan)

    def learnt_nothing(self, metric: Metric, rows: RunRows, score: Interval) -> str:
        """A warning if `rows` score no better than a constant prediction; otherwise empty."""
        return ""

    @property
    def can_be_solved(self) -> bool:
        """Whether solving is possible, so that an unsolved run counts as a failure."""
        return self.has_solved

    def more_for_report(self) -> dict[str, Iterator[Any]]:
        """Extra blocks for the report, by the heading of their section."""
        return {}


def check_runs(result: object) -> None:
    if not isinstance(result, Runs):
        raise TypeError(
            f"expected a sweep's result or a jaxnet.Runs, not a {type_name(result)}: wrap a table "
            "of runs as jaxnet.Runs(table, settings=[...], seed=..., maximize=...)"
        )
