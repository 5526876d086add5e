"""Rounds of ever fewer settings on ever more seeds, with new ones drawn around the best."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxnet.stats.metrics import Metric
from jaxnet.stats.samples import finite_values
from jaxnet.sweeps.grid import Expanded
from jaxnet.sweeps.result import SweepResult
from jaxnet.sweeps.running import SweepInterrupted
from jaxnet.sweeps.search.space import Points, Space
from jaxnet.system.progress import progress_bar

# Runs one round, given its number, its settings and its count of seeds.
Sweeper = Callable[[int, Expanded[Any], int], SweepResult]

_BAR = "Round {n}/{total} |{bar}| [{elapsed}<{remaining}]"
_FEWEST_PARENTS = 4


class Round(NamedTuple):
    """One round's sweep, the points that it tried, their mean scores, and the points best first."""

    result: SweepResult
    points: Points
    scores: Float[np.ndarray, " points"]
    ranked: Points


class Race:
    """The state of a search. `rounds` holds the finished rounds, even after Ctrl-C."""

    def __init__(self, space: Space[Any], metric: str | None, random: np.random.Generator) -> None:
        self.space, self.rounds, self._name, self._random = space, list[Round](), metric, random

    @property
    def metric(self) -> Metric:
        return self.rounds[0].result.metric(self._name)

    @property
    def leader(self) -> Any:
        """The best setting so far."""
        return self.space.settings_at(self.rounds[-1].ranked[:1]).settings[0]

    def run(self, sweep: Sweeper, trials: int, progress: bool) -> None:
        """Spend `trials`, each one setting on one seed, in equal shares among the rounds."""
        sizes = _sizes_of_rounds(trials)
        count, share = len(sizes), trials // len(sizes)
        points = self._random.random((sizes[0], len(self.space.axes)))
        with progress_bar(count, _BAR, progress) as bar:
            for number in range(count):
                if number:
                    points = self._next_points(sizes[number], is_last=number == count - 1)
                points = self.space.snapped(points)
                try:
                    result = sweep(number, self.space.settings_at(points), share // len(points))
                except SweepInterrupted as stopped:
                    if not self.rounds and not stopped.result.failed.all():
                        self._add(stopped.result, points)
                    raise
                self._add(result, points)
                bar.update()

    def _next_points(self, size: int, is_last: bool) -> Points:
        ranked = self.rounds[-1].ranked
        parents = ranked[: max(min(len(ranked) // 6, size // 3), _FEWEST_PARENTS)]
        # The last round is a play-off, in which only the parents' middle is new.
        kept = ranked[: size - 1 if is_last else max(size // 6, 1)]
        return np.vstack([kept, self.space.around(parents, size - len(kept), self._random)])

    def _add(self, result: SweepResult, points: Points) -> None:
        if result.failed.all():
            raise ValueError(f"all {len(result):,} runs of a round diverged: narrow the space")
        metric = self.metric if self.rounds else result.metric(self._name)
        check_direction(metric)
        values, _ = finite_values(result, metric, np.arange(len(result)))
        columns = {
            "tie": result.tie_breaker(),
            "failed": result.failed,
            "cost": -metric.sign * values,
        }
        means = pd.DataFrame(columns).groupby(result.settings).mean()
        # A setting whose runs mostly diverge is last, whatever the rest of them score.
        order = np.lexsort([*means.to_numpy(float).T, means["failed"] > 0.5])
        points = points[means.index]
        self.rounds.append(Round(result, points, -means["cost"].to_numpy(), points[order]))


def _sizes_of_rounds(trials: int) -> list[int]:
    """The number of settings in each round. Many rounds find more than a few large ones do."""
    count = int(np.clip(1.5 * math.log2(trials) - 8, 2, 16))
    share = trials // count
    first = share // min(1 + share // 1000, 16)
    sizes = np.geomspace(first, min(first, 1.5 * math.sqrt(share)), count - 1)
    return [*map(int, sizes), int(np.clip(share // 48, 2, 16))]


def check_direction(metric: Metric) -> None:
    if not metric.direction:
        raise ValueError(
            f"nothing says which {metric.name} is best: give minimize or maximize, and name a "
            "metric that means the same for all these settings"
        )


def importances(first: Round, space: Space[Any]) -> dict[str, float]:
    """The share of the variance in the first round's ranks that each axis explains alone.

    That round is drawn at random. This is the adjusted R² of the means in a few bins.
    """
    ranks, shares = pd.Series(first.scores).rank(), {}
    for column, axis in zip(first.points.T, space.axes, strict=True):
        bins = len(axis.values) or int(np.clip(len(ranks) // 10, 2, 12))
        groups = ranks.groupby((column * bins).astype(int))
        within = ((ranks - groups.transform("mean")) ** 2).sum() / max(len(ranks) - len(groups), 1)
        shares[axis.name] = max(float(1 - within / ranks.var()), 0) if ranks.var() > 0 else 0.0
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))
