"""What a table of runs shows, in plain words."""

import functools
from typing import Any

import numpy as np

from jaxnet.stats.compare import caveats_for_mean
from jaxnet.stats.failures import Failures
from jaxnet.stats.intervals import Interval
from jaxnet.stats.labels import count_of, describe, html_paragraph
from jaxnet.stats.metrics import Metric
from jaxnet.stats.ranking import Ranking
from jaxnet.stats.runs import Runs, check_runs
from jaxnet.stats.samples import FEWEST_SEEDS, count_seeds

_MOST_NAMED = 4


class Findings:
    """The result of `findings`. It prints as paragraphs, and diagnoses failures on first use.

    Attributes:
        best: The setting with the best mean of `metric`. It is None if none can be ranked, as
            where the metric has no direction.
        highest, lowest: The settings at the two ends, or None.
        score: The score to expect from `best`, corrected for the winner's curse. `low` to
            `high` is its 95% interval. Each is NaN where the runs are too few to tell.
        more_seeds: About how many more seeds would separate `best` from its nearest rival.
        verdict: The first paragraph, on the settings.
    """

    def __init__(self, result: Runs, metric: Metric, trials: bool) -> None:
        self.metric, self._metric, self._result, self._trials = metric.name, metric, result, trials
        self.best: dict[str, Any] | None = None
        self.highest: dict[str, Any] | None = None
        self.lowest: dict[str, Any] | None = None
        self.score = self.low = self.high = float("nan")
        self.more_seeds: int | None = None
        self._rivals = np.zeros(0, int)
        self.verdict = " ".join(self._write_verdict())

    @functools.cached_property
    def rivals(self) -> list[dict[str, Any]]:
        """The settings that aren't significantly worse than the best, best first."""
        return [self._result.name_of(setting) for setting in self._rivals]

    @functools.cached_property
    def failures(self) -> Failures:
        return self._result.failures(self._trials)

    @property
    def cause(self) -> str | None:
        """The usual cause of failure."""
        return self.failures.cause

    @property
    def remedy(self) -> str | None:
        """What to try for that cause."""
        return self.failures.remedy

    @property
    def paragraphs(self) -> list[str]:
        return [self.verdict, *filter(None, [self.failures.text])]

    def __repr__(self) -> str:
        return "\n\n".join(self.paragraphs)

    def _repr_html_(self) -> str:
        return "".join(map(html_paragraph, self.paragraphs))

    def _write_verdict(self) -> list[str]:
        result, metric = self._result, self._metric
        if result.failed.all():
            return [f"Every run {result.failure}."]
        ranking = Ranking(result, metric)
        if not ranking.tasks:
            return ["The settings have no finished runs in common, so none can be ranked."]
        count, notes = len(ranking.order), result.caveats(metric, np.s_[:]) + ranking.notes
        if len(ranking.passed_over):
            names = "; ".join(
                describe(result.name_of(each)) for each in ranking.passed_over[:_MOST_NAMED]
            )
            notes.append(f"That passes over {names}, half or more of whose runs {result.failure}.")
        if rate := ranking.failure_rates[ranking.settings[0]]:
            notes.append(f"Of the best setting's runs, {100 * rate:.2g}% {result.failure}.")
        if unfinished := result.shape[0] - count - len(ranking.passed_over):
            left_out = count_of(unfinished, "unfinished setting")
            notes.append(f"That leaves out {left_out}, with too few runs.")
        ends = [result.name_of(setting) for setting in ranking.settings[[0, -1]]]
        self.highest, self.lowest = ends[:: metric.sign]
        ahead, loses = ranking.first_against_rest()
        if count > 1 and not metric.direction:
            return self._highest_and_lowest(ranking, bool(ahead[-1])) + notes

        rivals = 1 + np.flatnonzero(~ahead)
        self.best, self._rivals = ends[0] if metric.direction else None, ranking.settings[rivals]
        self.score, self.low, self.high = expected = ranking.expected(len(rivals))
        score = self._score_in_words(ranking, expected)
        said = [f"The best of {count:,} settings is {describe(ends[0])}, with {score}."]
        if count == 1:
            said = [f"There is one setting to judge, with {score}."]
        rows = np.flatnonzero(result.settings == ranking.settings[0])
        if warning := result.learnt_nothing(metric, rows, expected):
            return [warning, *said, *notes]
        if count > 1:
            said += self._against_the_rest(ranking, rivals, loses)
        return said + notes

    def _score_in_words(self, ranking: Ranking, expected: Interval) -> str:
        metric, seen, width = self._metric, ranking.means[0], expected.high - expected.low
        score, low, high, as_seen = (metric.write(each, width) for each in (*expected, seen))
        score = as_seen if np.isnan(expected.estimate) else score
        words = f"{score} {metric.name}" if metric.is_rate else f"a mean {metric.name} of {score}"
        seeds = count_seeds(ranking.scores(0))
        runs = (
            count_of(seeds.max(), "seed")
            if self._result.is_crossed
            else count_of(seeds.sum(), "run")
        )
        words += " in a run that every seed repeats" if ranking.repeats[0] else f" over {runs}"
        if score != as_seen:
            words += f", once the luck that made it {as_seen} is taken out"
        return words + f" (95% interval {low} to {high})" * bool(width > 0)

    def _label(self, ranking: Ranking, rank: int) -> str:
        gap = abs(ranking.means[rank or -1] - ranking.means[0])
        mean = self._metric.write(ranking.means[rank], 10 * gap)
        return f"{describe(self._result.name_of(ranking.settings[rank]))} ({mean})"

    def _highest_and_lowest(self, ranking: Ranking, differ: bool) -> list[str]:
        highest, lowest = (self._label(ranking, rank) for rank in (0, len(ranking.order) - 1))
        has_direction = self._result.metrics[self.metric].direction
        return [
            f"Of {len(ranking.order):,} settings, the mean {self.metric} is highest for {highest}, "
            f"and lowest for {lowest}.",
            "That gap is more than luck." if differ else "That gap could be luck.",
            "Neither is called best, as nothing says which way is better"
            + ("." if has_direction else ": give minimize or maximize."),
        ]

    def _against_the_rest(self, ranking: Ranking, rivals: Any, loses: Any) -> list[str]:
        count = len(ranking.order)
        if ranking.repeats.all():
            return ["Each setting is a single trial, so nothing can be said of luck."]
        if not ranking.can_test:
            return [f"That could be luck: it takes {FEWEST_SEEDS} seeds or more to tell."]
        caveats = []
        if not self._metric.is_rate:
            caveats = caveats_for_mean(
                ranking.scores(0), ranking.scores(1), ranking.tasks, ranking.design
            )
        if not len(rivals):
            others = " and all the others" * (count > 2)
            return [f"It is better than {self._label(ranking, 1)}{others}.", *caveats]
        if loses.any():
            winner = self._label(ranking, 1 + loses.argmax())
            return [f"But most of its runs lose to those of {winner}.", *caveats]
        listed = "; ".join(self._label(ranking, rank) for rank in rivals[:_MOST_NAMED])
        rest = len(rivals) - _MOST_NAMED
        said = [
            (f"Allowing for having picked the best of {count:,}, it" if count > 2 else "It")
            + f" can't be told from {listed}"
            + (f"; and {rest:,} more." if rest > 0 else ".")
        ]
        if beaten := count - 1 - len(rivals):
            said.append(f"It is better than the other {f'{beaten:,}' if beaten > 1 else 'one'}.")
        behind = rivals[~np.isclose(ranking.means[rivals], ranking.means[0], rtol=1e-9, atol=0)]
        self.more_seeds = ranking.seeds_to_settle(behind[0]) if len(behind) else None
        if not len(behind):
            words = "They tie, so more seeds may never part them: try another metric."
        elif self.more_seeds is None:
            words = "The nearest gap is so small that a million more seeds wouldn't settle it."
        else:
            words = (
                "If the nearest gap is as large as it looks, about "
                f"{count_of(self.more_seeds, 'more seed')} of each setting would settle it."
            )
        return [*said, words, *caveats]


def findings(result: Runs, metric: str | None = None, *, trials: bool = True) -> Findings:
    """The best setting, its fair score, those that can't be told from it, and why runs fail.

    A setting is called worse than the best only by an interval wide enough for every pair of
    settings at once. So there is at most a 5% chance of wrongly calling any setting worse.
    `trials` is as for `diagnose`, except that the trials cost no more than the sweep did.
    """
    check_runs(result)
    if not len(result):
        raise ValueError("this result has no finished runs")
    return Findings(result, result.metric(metric), trials)
