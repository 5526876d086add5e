"""From a table's runs to a number for each seed of each setting, on equal terms."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.stats.metrics import Metric
from jaxnet.stats.runs import Runs


class Side(NamedTuple):
    """Some runs, and which of `data` and `fold` they were picked by."""

    rows: Int[np.ndarray, " rows"]
    picked: Collection[str] = ()


class Paired(NamedTuple):
    """For each side, a table of seeds by settings. All have the same seeds.

    `span` is how far from the others a run may plausibly end, even if none did.
    """

    tables: list[pd.DataFrame]
    span: float
    notes: list[str]


def best_first(
    result: Runs, scores: "pd.Series[float]", owners: Int[np.ndarray, " runs"]
) -> Int[np.ndarray, " ranks"]:
    """The labels of `scores`, from the highest. `owners` has each run's label, to break ties."""
    medians = pd.Series(result.tie_breaker()).groupby(owners).median()[scores.index]
    return np.asarray(scores.index[np.lexsort([medians, -scores])])


def pair(result: Runs, metric: Metric, sides: Sequence[Side]) -> Paired:
    """A seed's folds and datasets are averaged: those that every setting finished."""
    involved = np.concatenate([side.rows for side in sides])
    values, notes = _values(result, metric, involved)
    counts = {"data": result.shape[1], "fold": result.shape[2]}
    places = {"data": result.datasets, "fold": result.folds}
    frame = pd.DataFrame(
        {"value": values, "setting": result.settings, "seed": result.runs["seed"], **places}
    )
    shared = [name for name in counts if not any(name in side.picked for side in sides)]
    tables = []
    for rows, picked in sides:
        grouped = frame.iloc[rows].groupby(["seed", *shared, "setting"])["value"]
        whole = np.prod([n for name, n in counts.items() if name not in (*shared, *picked)])
        tables.append(grouped.mean().where(grouped.count() == whole).unstack().dropna())
    common = tables[0].index.intersection(tables[-1].index)
    is_short = len(common) < result.shape[3] * np.prod([counts[name] for name in shared])
    if is_short and len(result) < result.planned:
        notes.append("The sweep was interrupted, so only what every setting finished is counted.")
    tables = [table.loc[common].groupby("seed").mean() for table in tables]
    return Paired(tables, result.span_of_failing(metric, involved), notes)


def _values(
    result: Runs, metric: Metric, rows: Int[np.ndarray, " rows"]
) -> tuple[Float[np.ndarray, " runs"], list[str]]:
    """The metric, with a finite stand-in for the runs that have none, and a note on those."""
    values, name = result.values(metric), metric.name
    if metric.kind == "wait":
        # The restricted mean of survival analysis: time spent waiting, up to a common horizon.
        horizon = result.horizon(metric, rows)
        late = np.sum(values[rows] > horizon)
        state = "unsolved" if name == "solved_at" else "still going"
        note = f"{late:,} runs {state} at {result.unit} {horizon:,} count as taking that long."
        return np.minimum(values, horizon), [note] if late else []
    finite = np.isfinite(values)
    if finite[rows].all():
        return values, []
    if not finite[rows].any():
        raise ValueError(f"every run on both sides diverged, so there is no {name} to compare")
    if not metric.direction:
        note = f"{np.sum(~finite[rows]):,} runs have no finite {name}, so their seeds are left out."
        return np.where(finite, values, np.nan), [note]
    seen = values[rows][finite[rows]]
    worst = seen.min() if metric.direction > 0 else seen.max()
    note = f"{np.sum(~finite[rows]):,} diverged runs count as the worst finite run, {worst:.3g}."
    return np.where(np.isnan(values), worst, values.clip(seen.min(), seen.max())), [note]
