"""From a result's runs to a number for each seed of each setting, on equal terms."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxnet.analysis.guessing import examples_of, guessing_loss
from jaxnet.checks import check_name
from jaxnet.sweeps.results.result import SweepResult
from jaxnet.sweeps.results.summary import WAITS, metric_values

# 1 where more is better, -1 where less is.
DIRECTIONS = {
    "solved": 1,
    "solved_at": -1,
    "stopped_at": -1,
    "diverged": -1,
    "loss": -1,
    "accuracy": 1,
    "test_loss": -1,
    "test_accuracy": 1,
    "grad_norm": -1,
}
RATES = ("solved", "diverged")
SHARES = (*RATES, "accuracy", "test_accuracy")


def direction_of(metric: str) -> int:
    """Nothing says which way a record is better, so settings are ranked from its highest."""
    return DIRECTIONS.get(metric, 1)


def metrics_of(result: SweepResult) -> list[str]:
    return [name for name in (*DIRECTIONS, *result.records) if name in result.runs]


def words_for(metric: str) -> tuple[str, str, str]:
    """For the first in rank, for being ahead, and for being behind."""
    return ("best", "better", "worse") if metric in DIRECTIONS else ("highest", "higher", "lower")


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


def default_metric(result: SweepResult, rows: Any = np.s_[:]) -> str:
    """The held-out score if there is one; else whether a run solved the task; else its fit."""
    runs = result.runs
    choices = ("test_accuracy", "test_loss", "solved", "accuracy", "loss")
    known = [name for name in choices if name in runs and runs[name].notna().all()]
    # On noisy data nothing is ever solved, and that would make every setting look the same.
    return next(name for name in known if name != "solved" or runs["solved"].iloc[rows].any())


def best_first(
    result: SweepResult, scores: "pd.Series[float]", owners: Int[np.ndarray, " runs"]
) -> Int[np.ndarray, " ranks"]:
    """The labels of `scores`, from the highest. A tie goes to the lower median loss of its runs."""
    loss = result.runs["test_loss" if result.plan.holds_out else "loss"]
    medians = loss.groupby(owners).median()[scores.index]
    return np.asarray(scores.index[np.lexsort([medians, -scores])])


def format_of(metric: str) -> str:
    return ".1%" if metric in SHARES else ".3g"


def fewest_seeds(metric: str) -> int:
    """Fewer may all end in the same way, and so give a mean a false air of certainty."""
    return 2 if metric in RATES else 5


def pair(result: SweepResult, metric: str, sides: Sequence[Side]) -> Paired:
    """A seed's folds and datasets are averaged: those that every setting finished."""
    check_name("metric", metric, metrics_of(result))
    involved = np.concatenate([side.rows for side in sides])
    values, notes = _values(result, metric, involved)
    counts = {"data": result.plan.shape[1], "fold": result.plan.shape[2]}
    places = {"data": result.lines % counts["data"], "fold": result.runs.get("fold", 0)}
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
    is_short = len(common) < len(result.plan.seeds) * np.prod([counts[name] for name in shared])
    if is_short and len(result) < result.plan.size:
        notes.append("The sweep was interrupted, so only what every setting finished is counted.")
    tables = [table.loc[common].groupby("seed").mean() for table in tables]
    return Paired(tables, _span_of_failing(result, metric, involved), notes)


def _span_of_failing(result: SweepResult, metric: str, rows: Int[np.ndarray, " rows"]) -> float:
    """Where runs solve a task, another seed may get stuck: about halfway from guessing."""
    solved = rows[result.runs["solved"].to_numpy(bool, na_value=False)[rows]]
    if not len(solved):
        return 0
    if metric in ("loss", "test_loss"):
        guessing = guessing_loss(examples_of(result, solved[0]), result.recipe(solved[0]).loss)
        return float(np.nan_to_num(guessing)) / 2
    return 0.25 if metric in ("accuracy", "test_accuracy") else 0


def _values(
    result: SweepResult, metric: str, rows: Int[np.ndarray, " rows"]
) -> tuple[Float[np.ndarray, " runs"], list[str]]:
    """The metric, with a finite stand-in for the runs that have none, and a note on those."""
    values = metric_values(result.runs, metric)
    if metric in ("solved", "solved_at") and result.runs["solved"].iloc[rows].isna().any():
        raise ValueError(
            f"{metric} is missing, as the targets aren't classes: sweep with tolerance="
        )
    finite = np.isfinite(values)
    if metric in WAITS:
        # The restricted mean of survival analysis: time spent unsolved, up to a common horizon.
        lengths = {result.plan.settings[s].epochs for s in np.unique(result.settings[rows])}
        if len(lengths) > 1 and result.plan.record_at is None:
            raise ValueError(
                "runs of different lengths are recorded at different epochs, which would bias "
                f"{metric}: give the sweep one record_at"
            )
        horizon = min(lengths)
        late = np.sum(values[rows] > horizon)
        state = "unsolved" if metric == "solved_at" else "still going"
        note = f"{late:,} runs {state} at epoch {horizon:,} count as taking that long."
        return np.minimum(values, horizon), [note] if late else []
    if finite[rows].all():
        return values, []
    if not finite[rows].any():
        raise ValueError(f"every run on both sides diverged, so there is no {metric} to compare")
    if metric in result.records:
        note = (
            f"{np.sum(~finite[rows]):,} runs have no finite {metric}, so their seeds are left out."
        )
        return np.where(finite, values, np.nan), [note]
    worst = values[rows][finite[rows]].max()
    note = f"{np.sum(~finite[rows]):,} diverged runs count as the worst finite run, {worst:.3g}."
    return np.where(finite, values, worst), [note]
