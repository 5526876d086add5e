"""What a sweep found, in plain words."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float

from jaxnet.stats.intervals import mean_interval, rate_interval
from jaxnet.stats.labels import count_of, describe
from jaxnet.stats.metrics import Metric
from jaxnet.stats.pairing import Side, best_first, pair
from jaxnet.stats.runs import Runs

_MOST_NAMED = 4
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


def findings(result: Runs, metric: str | None = None, *, trials: bool = True) -> Findings:
    """The best setting, those that can't be told from it, and the usual cause of failure.

    A setting is called worse than the best only by an interval wide enough for every pair of
    settings at once. So there is at most a 5% chance that any is, wrongly, however many there are.
    `trials` is as for `diagnose`.
    """
    if not len(result):
        raise ValueError("this result has no finished runs")
    by = result.metric(metric)
    best, rivals, more_seeds, ranking = _rank(result, by)
    cause, remedy, failures = result.failures(trials)
    paragraphs = [
        " ".join(sentences).replace(" \n", "\n") for sentences in (ranking, failures) if sentences
    ]
    return Findings(by.name, best, rivals, more_seeds, cause, remedy, paragraphs)


def _rank(result: Runs, metric: Metric) -> tuple[Any, list[Any], int | None, list[str]]:
    if result.diverged.all():
        return None, [], None, ["Every run diverged."]
    # After an interruption, a setting that had hardly begun would leave the others little to share.
    has_value = None if metric.direction else ~np.isnan(result.values(metric))
    finished = np.bincount(result.settings, has_value)
    rows = np.flatnonzero(2 * finished[result.settings] > finished.max())
    (table,), span, notes = pair(result, metric, [Side(rows)])
    if table.empty:
        return None, [], None, ["The settings finished no runs in common, so none can be ranked."]
    table = table[best_first(result, metric.sign * table.mean(), result.settings)]
    means, (seeds, count) = table.mean().to_numpy(), table.shape
    if count < result.shape[0]:
        notes.append(f"{result.shape[0] - count:,} unfinished settings are left out.")
    names = [result.name_of(setting) for setting in table.columns]
    labels = [f"{describe(n)} ({m:{metric.format}})" for n, m in zip(names, means, strict=True)]
    repeats = pd.Series(result.is_repeat).groupby(result.settings).all()[table.columns].to_numpy()
    mean = f"{means[0]:{metric.format}}"
    score = f"{mean} {metric.name}" if metric.is_rate else f"a mean {metric.name} of {mean}"
    score += (
        " in a run that every seed repeats" if repeats[0] else f" over {count_of(seeds, 'seed')}"
    )
    if count == 1:
        return names[0], [], None, [f"There is one setting to judge, with {score}.", *notes]

    top, ahead, _ = metric.words
    said = [f"The {top} of {count:,} settings is {describe(names[0])}, with {score}."]
    if seeds < metric.fewest_seeds or repeats.all():
        said.append(
            "Each setting is a single trial, so nothing can be said of luck."
            if repeats.all()
            else f"That could be luck: it takes {metric.fewest_seeds} seeds or more to tell."
        )
        return names[0], names[1:], None, said + notes
    values, tail = metric.sign * table.to_numpy().T, 0.05 / (count * (count - 1))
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
            f"If the nearest gap is as large as it looks, about {count_of(more, 'more seed')} of "
            "each setting would settle it."
        )
    return names[0], [names[k] for k in rivals], more, [*said, words, *notes]


def _least_leads(
    values: Float[np.ndarray, "settings seeds"], metric: Metric, span: float, tail: float
) -> Float[np.ndarray, " others"]:
    """By how much, at least, the first setting is ahead of each other. More is better here."""
    first, others = values[:1], values[1:]
    if not metric.is_rate:
        seen = np.maximum(first.max(), others.max(1)) - np.minimum(first.min(), others.min(1))
        return mean_interval(first, others, np.maximum(span, seen), tail)[0]
    # A rate of which less is better has been negated.
    shift = metric.sign < 0
    leads = rate_interval(first + shift, others + shift, tail)[0]
    # So far into its tail, Newcombe's interval is a little too short.
    return np.minimum(leads, mean_interval(first, others, 0, tail)[0]) if len(others) > 1 else leads


def _seeds_to_settle(
    values: Float[np.ndarray, "2 seeds"], metric: Metric, span: float, tail: float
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
