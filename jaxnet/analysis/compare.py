"""Is A better than B, or is that the seed?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.analysis.intervals import mean_interval, rate_interval
from jaxnet.checks import check_name
from jaxnet.sweeps.grid import as_written
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.summary import metric_values

# 1 where more is better, -1 where less is.
DIRECTIONS = {
    "solved": 1,
    "solved_at": -1,
    "diverged": -1,
    "loss": -1,
    "accuracy": 1,
    "test_loss": -1,
    "test_accuracy": 1,
    "grad_norm": -1,
}
_RATES = ("solved", "diverged")


@dataclass(frozen=True, repr=False)
class Comparison:
    """`difference` is `mean_a - mean_b`, and `low` to `high` is its 95% interval over seeds.

    `a` and `b` are the settings that were measured, and `seeds` is on how many.
    """

    a: dict[str, Any]
    b: dict[str, Any]
    metric: str
    mean_a: float
    mean_b: float
    low: float
    high: float
    seeds: int
    notes: tuple[str, ...]

    @property
    def difference(self) -> float:
        return self.mean_a - self.mean_b

    @property
    def significant(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0

    def __repr__(self) -> str:
        a, b = describe(self.a), describe(self.b)
        if not self.significant:
            verdict = f"The difference between {a} and {b} could be luck"
        else:
            better = self.difference * DIRECTIONS[self.metric] > 0
            verdict = f"{a} is {'better' if better else 'worse'} than {b}"
        form = ".1%" if self.metric in _RATES or "accuracy" in self.metric else ".3g"
        sentence = (
            f"{verdict}: {self.metric} {self.mean_a:{form}} against {self.mean_b:{form}}, a "
            f"difference of {self.difference:+{form}} (95% interval {self.low:+{form}} to "
            f"{self.high:+{form}}, {self.seeds:,} paired seeds)."
        )
        return " ".join([sentence, *self.notes])


def describe(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={as_written(value)}" for name, value in setting.items()) or "the recipe"


def default_metric(result: SweepResult, rows: Any = np.s_[:]) -> str:
    """The held-out score if there is one; else whether a run solved the task; else its fit."""
    runs = result.runs
    choices = ("test_accuracy", "test_loss", "solved", "accuracy", "loss")
    known = [name for name in choices if name in runs and runs[name].notna().all()]
    # On noisy data nothing is ever solved, and that would make every setting look the same.
    return next(name for name in known if name != "solved" or runs["solved"].iloc[rows].any())


def compare(
    result: SweepResult, a: Mapping[str, Any], b: Mapping[str, Any], metric: str | None = None
) -> Comparison:
    """The difference in a metric's mean between two settings, with a 95% interval over seeds.

    `a` and `b` pick settings, as in `{"hidden": (3,)}`. Where one matches several, the best is
    chosen on half of the seeds, and the comparison is made on the other half. Each seed is one
    trial: its folds and datasets are averaged. The default metric is `test_accuracy` or
    `test_loss` if rows were held out, and otherwise `solved`; if no run is, `accuracy` or `loss`.
    """
    sides = [_matching_rows(result, side) for side in (a, b)]
    metric = metric or default_metric(result, np.concatenate(sides))
    check_name("metric", metric, [name for name in DIRECTIONS if name in result.runs])
    values, notes = _values(result, metric, np.concatenate(sides))
    tables = [_by_seed(result, values, rows) for rows in sides]
    seeds = tables[0].index.intersection(tables[1].index)
    choosing = any(table.shape[1] > 1 for table in tables)
    if len(seeds) < (4 if choosing else 2):
        raise ValueError(
            f"this comparison needs at least {4 if choosing else 2} seeds that both sides "
            f"finished, and has {len(seeds)}; folds are not independent trials"
        )
    choose_on, measure_on = (seeds[::2], seeds[1::2]) if choosing else (seeds, seeds)
    best = [(DIRECTIONS[metric] * table.loc[choose_on].mean()).idxmax() for table in tables]
    first, second = (t[s].loc[measure_on].to_numpy() for t, s in zip(tables, best, strict=True))
    if choosing:
        counts = " and ".join(str(table.shape[1]) for table in tables)
        notes.append(f"They are the best of {counts} settings on {len(choose_on):,} other seeds.")
    if result.plan.folds:
        notes.append("The interval is over seeds, on these folds of this data.")
    low, high = (rate_interval if metric in _RATES else mean_interval)(first, second)
    name_a, name_b = (_name(result, side, s) for side, s in zip((a, b), best, strict=True))
    means = float(first.mean()), float(second.mean())
    return Comparison(name_a, name_b, metric, *means, low, high, len(first), tuple(notes))


def _matching_rows(result: SweepResult, side: Mapping[str, Any]) -> Int[np.ndarray, " rows"]:
    if not isinstance(side, Mapping):
        raise TypeError(f"a and b pick settings, such as {{'hidden': (3,)}}, unlike {side!r}")
    if "solved" in side:
        raise ValueError("a and b pick settings; picking by the outcome would bias the comparison")
    rows = result.where(**side)
    if not len(rows):
        keys = [key for key in result.keys if key in side] or result.keys
        have = "; ".join(
            f"{key} has {list(result.runs[key].unique()[:12].tolist())}" for key in keys
        )
        raise ValueError(f"no run has {describe(side)}. {have}")
    return rows


def _values(
    result: SweepResult, metric: str, rows: Int[np.ndarray, " rows"]
) -> tuple[Float[np.ndarray, " runs"], list[str]]:
    """The metric, with a finite stand-in for the runs that have none, and a note on those."""
    values = metric_values(result.runs, metric)
    if "solved" in metric and result.runs["solved"].iloc[rows].isna().any():
        raise ValueError(
            f"{metric} is missing, as the targets aren't classes: sweep with tolerance="
        )
    finite = np.isfinite(values)
    if metric == "solved_at":
        # The restricted mean of survival analysis: time spent unsolved, up to a common horizon.
        lengths = {result.plan.settings[s].epochs for s in np.unique(result.settings[rows])}
        if len(lengths) > 1 and result.plan.record_at is None:
            raise ValueError(
                "runs of different lengths are recorded at different epochs, which would bias "
                "solved_at: give the sweep one record_at"
            )
        horizon = min(lengths)
        late = np.sum(values[rows] > horizon)
        note = f"{late:,} runs unsolved at epoch {horizon:,} count as taking that long."
        return np.minimum(values, horizon), [note] if late else []
    if finite[rows].all():
        return values, []
    if not finite[rows].any():
        raise ValueError(f"every run on both sides diverged, so there is no {metric} to compare")
    worst = values[rows][finite[rows]].max()
    note = f"{np.sum(~finite[rows]):,} diverged runs count as the worst finite run, {worst:.3g}."
    return np.where(finite, values, worst), [note]


def _by_seed(
    result: SweepResult, values: Float[np.ndarray, " runs"], rows: Int[np.ndarray, " rows"]
) -> pd.DataFrame:
    """Seeds by settings. A seed that an interrupted sweep left incomplete is dropped."""
    seeds = result.runs["seed"].to_numpy()[rows]
    grouped = pd.Series(values[rows]).groupby([seeds, result.settings[rows]])
    complete = grouped.size() == grouped.size().max()
    return grouped.mean()[complete].unstack().dropna()


def _name(result: SweepResult, side: Mapping[str, Any], setting: Any) -> dict[str, Any]:
    plan = result.plan
    given = {"loss" if name == "loss_function" else name: value for name, value in side.items()}
    chosen = {field: getattr(plan.settings[setting], field) for field in plan.fields}
    return {name: plan.label(value) for name, value in (given | chosen).items()}
