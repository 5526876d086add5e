"""What a sweep found, in plain words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int

from jaxnet.analysis.compare import describe, name_setting
from jaxnet.analysis.intervals import mean_interval, rate_interval
from jaxnet.analysis.pairing import (
    RATES,
    Side,
    best_first,
    default_metric,
    direction_of,
    fewest_seeds,
    format_of,
    pair,
    words_for,
)
from jaxnet.analysis.selection import fair_sample
from jaxnet.sweeps.results.result import SweepResult
from jaxnet.training.knobs import MissingFunctionError

_MOST_NAMED, _MOST_DIAGNOSED, _MOST_LINES_DIAGNOSED = 4, 200, 12
_MOST_SEEDS = 1_000_000


@dataclass(frozen=True, repr=False)
class Findings:
    """Printed, it is a few paragraphs.

    Attributes:
        best: The setting with the best mean of `metric`, or None if none can be ranked.
        rivals: The settings that can't be told from it, best first.
        more_seeds: About how many more would settle the nearest gap, if there is one.
        cause: The usual cause of failure, or None. `remedy` is what to try for it.
    """

    metric: str
    best: dict[str, Any] | None
    rivals: list[dict[str, Any]]
    more_seeds: int | None
    cause: str | None
    remedy: str | None
    paragraphs: list[str]

    def __repr__(self) -> str:
        return "\n\n".join(self.paragraphs)


def findings(result: SweepResult, metric: str | None = None, *, trials: bool = True) -> Findings:
    """The best setting, those that can't be told from it, and the usual cause of failure.

    A setting is called worse than the best only by an interval wide enough for every pair of
    settings at once. So there is at most a 5% chance that any is, wrongly, however many there are.
    `trials` is as for `diagnose`.
    """
    if not len(result):
        raise ValueError("this result has no finished runs")
    metric = metric or default_metric(result)
    best, rivals, more_seeds, ranking = _rank(result, metric)
    cause, remedy, failures = _usual_failure(result, trials)
    paragraphs = [
        " ".join(sentences).replace(" \n", "\n") for sentences in (ranking, failures) if sentences
    ]
    return Findings(metric, best, rivals, more_seeds, cause, remedy, paragraphs)


def _rank(result: SweepResult, metric: str) -> tuple[Any, list[Any], int | None, list[str]]:
    if result.runs["diverged"].all():
        return None, [], None, ["Every run diverged."]
    # After an interruption, a setting that had hardly begun would leave the others little to share.
    has_value = result.runs[metric].notna() if metric in result.records else None
    finished = np.bincount(result.settings, has_value)
    rows = np.flatnonzero(2 * finished[result.settings] > finished.max())
    (table,), span, notes = pair(result, metric, [Side(rows)])
    if table.empty:
        return None, [], None, ["The settings finished no runs in common, so none can be ranked."]
    table = table[best_first(result, direction_of(metric) * table.mean(), result.settings)]
    means, (seeds, count) = table.mean().to_numpy(), table.shape
    if count < len(result.plan.settings):
        notes.append(f"{len(result.plan.settings) - count:,} unfinished settings are left out.")
    names = [name_setting(result, setting, {}) for setting in table.columns]
    labels = [f"{describe(n)} ({m:{format_of(metric)}})" for n, m in zip(names, means, strict=True)]
    repeats = pd.Series(result.is_repeat).groupby(result.settings).all()[table.columns].to_numpy()
    mean = f"{means[0]:{format_of(metric)}}"
    score = f"{mean} {metric}" if metric in RATES else f"a mean {metric} of {mean}"
    score += " in a run that every seed repeats" if repeats[0] else f" over {_count(seeds, 'seed')}"
    if count == 1:
        return names[0], [], None, [f"There is one setting to judge, with {score}.", *notes]

    top, ahead, _ = words_for(metric)
    said = [f"The {top} of {count:,} settings is {describe(names[0])}, with {score}."]
    if seeds < fewest_seeds(metric) or repeats.all():
        said.append(
            "Each setting is a single trial, so nothing can be said of luck."
            if repeats.all()
            else f"That could be luck: it takes {fewest_seeds(metric)} seeds or more to tell."
        )
        return names[0], names[1:], None, said + notes
    values, tail = direction_of(metric) * table.to_numpy().T, 0.05 / (count * (count - 1))
    leads = _least_leads(values, metric, span, tail)
    rivals = 1 + np.flatnonzero(~(leads > 0) | (repeats[0] & repeats[1:]))
    if not len(rivals):
        said.append(f"It is {ahead} than {labels[1]}" + " and all the others" * (count > 2) + ".")
        return names[0], [], None, said + notes
    listed = "; ".join(labels[k] for k in rivals[:_MOST_NAMED])
    rest = len(rivals) - _MOST_NAMED
    said.append(
        (f"Allowing for having picked the {top} of {count:,}, it" if count > 2 else "It")
        + f" can't be told from {listed}"
        + (f"; and {rest:,} more." if rest > 0 else ".")
    )
    if beaten := count - 1 - len(rivals):
        said.append(f"It is {ahead} than the other {f'{beaten:,}' if beaten > 1 else 'one'}.")
    behind = [k for k in rivals if not math.isclose(means[k], means[0])]
    more = _seeds_to_settle(values[[0, behind[0]]], metric, span, tail) if behind else None
    if not behind:
        words = "They tie, so more seeds may never part them: try another metric."
    elif more is None:
        words = "The nearest gap is so small that a million more seeds wouldn't settle it."
    else:
        words = (
            f"If the nearest gap is as large as it looks, about {_count(more, 'more seed')} of "
            "each setting would settle it."
        )
    return names[0], [names[k] for k in rivals], more, [*said, words, *notes]


def _least_leads(
    values: Float[np.ndarray, "settings seeds"], metric: str, span: float, tail: float
) -> Float[np.ndarray, " others"]:
    """By how much, at least, the first setting is ahead of each other. More is better here."""
    first, others = values[:1], values[1:]
    if metric not in RATES:
        seen = np.maximum(first.max(), others.max(1)) - np.minimum(first.min(), others.min(1))
        return mean_interval(first, others, np.maximum(span, seen), tail)[0]
    # A rate of which less is better has been negated.
    shift = direction_of(metric) < 0
    leads = rate_interval(first + shift, others + shift, tail)[0]
    # So far into its tail, Newcombe's interval is a little too short.
    return np.minimum(leads, mean_interval(first, others, 0, tail)[0]) if len(others) > 1 else leads


def _seeds_to_settle(
    values: Float[np.ndarray, "2 seeds"], metric: str, span: float, tail: float
) -> int | None:
    """How many more give four chances in five, if they are like these. None if over a million."""
    seeds, gap = values.shape[1], np.ptp(values.mean(1))
    widening = 1 - scipy.special.ndtri(0.8) / scipy.special.ndtri(tail)
    while values.shape[1] <= _MOST_SEEDS:
        values = np.tile(values, 2)
        share = widening * (gap - _least_leads(values, metric, span, tail)[0]) / gap
        if share < 1:
            # Between two doublings, a margin shrinks with the square root of the seeds.
            needed = values.shape[1] * max(share**2, 0.5)
            return max(math.ceil(float(f"{needed - seeds:.2g}")), 1)
    return None


def _usual_failure(result: SweepResult, trials: bool) -> tuple[str | None, str | None, list[str]]:
    runs = result.runs
    solved, judged = runs["solved"].to_numpy(bool, na_value=False), runs["solved"].notna().all()
    if solved.all():
        return None, None, ["Every run solved the task."]
    failed = np.flatnonzero(~solved)
    said = [f"{len(failed):,} of {_count(len(runs), 'run')} didn't solve the task."] * int(judged)
    if not result.plan.keep_nets:
        return None, None, [*said, "To find why runs fail, sweep without keep_nets=False."]
    # Only now, so that a first sweep in which all goes well is answered sooner.
    from jaxnet.analysis.diagnosis.diagnose import diagnose, typical_failure

    try:
        diagnosis = diagnose(result, _sample(result, failed).tolist(), trials=trials)
    except MissingFunctionError as error:
        return None, None, [*said, f"The runs can't be diagnosed, as {error}."]
    if (example := typical_failure(diagnosis)) is None:
        return None, None, said
    cause, count = example["cause"], np.sum(diagnosis["cause"] == example["cause"])
    setting = describe({key: runs.at[example.name, key] for key in result.keys})
    said.append(
        f"The usual cause of failure is {cause.replace('_', ' ')}, in {count:,} of the "
        f"{len(diagnosis):,} examined. In one of them: {example['evidence']}"
    )
    said.append(f"\nTo mend it{f' where {setting}' * bool(result.keys)}:\n  {example['remedy']}")
    return cause, example["remedy"], said


def _sample(result: SweepResult, rows: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " some"]:
    """Evenly spread, and from few settings, as each takes a moment to examine."""
    many_lines = len(np.unique(result.lines[rows])) > _MOST_LINES_DIAGNOSED
    count = min(len(rows), _MOST_LINES_DIAGNOSED if many_lines else _MOST_DIAGNOSED)
    return fair_sample(rows, rows, count / len(rows))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
