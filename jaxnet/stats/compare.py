"""Is A better than B, or is that the seed?"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Int

from jaxnet.stats.intervals import mean_interval, rate_interval
from jaxnet.stats.labels import describe
from jaxnet.stats.metrics import Metric
from jaxnet.stats.pairing import Side, pair
from jaxnet.stats.runs import Runs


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
    _metric: Metric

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
            _, ahead, behind = self._metric.words
            leads = self.difference * self._metric.sign > 0
            verdict = f"{a} is {ahead if leads else behind} than {b}"
        form = self._metric.format
        sentence = (
            f"{verdict}: {self.metric} {self.mean_a:{form}} against {self.mean_b:{form}}, a "
            f"difference of {self.difference:+{form}} (95% interval {self.low:+{form}} to "
            f"{self.high:+{form}}, {self.seeds:,} paired seeds)."
        )
        return " ".join([sentence, *self.notes])


def compare(
    result: Runs, a: Mapping[str, Any], b: Mapping[str, Any], metric: str | None = None
) -> Comparison:
    """The difference in a metric's mean between two settings, with a 95% interval over seeds.

    `a` and `b` pick settings, as in `{"hidden": (3,)}`. Where one matches several, the best is
    chosen on half of the seeds, and the comparison is made on the other half. Each seed is one
    trial: its folds and datasets are averaged. The default metric is `test_accuracy` or
    `test_loss` if rows were held out, and otherwise `solved`; if no run is, `accuracy` or `loss`.
    A scalar record is a metric too, and its highest counts as its best.
    """
    sides = [Side(_matching_rows(result, side), side) for side in (a, b)]
    by = result.metric(metric, np.concatenate([side.rows for side in sides]))
    tables, span, notes = pair(result, by, sides)
    seeds, choosing = tables[0].index, any(table.shape[1] > 1 for table in tables)
    if len(seeds) < (fewest := by.fewest_seeds * (1 + choosing)):
        raise ValueError(
            f"this comparison needs at least {fewest} seeds that both sides finished, and has "
            f"{len(seeds)}; folds are not independent trials"
        )
    choose_on, measure_on = (seeds[::2], seeds[1::2]) if choosing else (seeds, seeds)
    best = [(by.sign * table.loc[choose_on].mean()).idxmax() for table in tables]
    first, second = (t[s].loc[measure_on].to_numpy() for t, s in zip(tables, best, strict=True))
    repeats = [
        result.is_repeat[side.rows[result.settings[side.rows] == setting]].all()
        for side, setting in zip(sides, best, strict=True)
    ]
    if all(repeats):
        raise ValueError(
            "on each side every seed gives the same run, which is one trial and says nothing of "
            "luck: let the seeds differ, by random starting weights or by shuffled batches"
        )
    if any(repeats):
        notes.append(f"Every seed of {'ab'[repeats.index(True)]} gives the same run.")
    if choosing:
        counts = " and ".join(str(table.shape[1]) for table in tables)
        top = by.words[0]
        notes.append(f"They are the {top} of {counts} settings on {len(choose_on):,} other seeds.")
    notes += result.caveats()
    span = max(span, np.ptp([table[s] for table, s in zip(tables, best, strict=True)]))
    limits = rate_interval(first, second) if by.is_rate else mean_interval(first, second, span)
    low, high = map(float, limits)
    name_a, name_b = (result.name_of(s, side) for side, s in zip((a, b), best, strict=True))
    means = float(first.mean()), float(second.mean())
    return Comparison(name_a, name_b, by.name, *means, low, high, len(first), tuple(notes), by)


def _matching_rows(result: Runs, side: Mapping[str, Any]) -> Int[np.ndarray, " rows"]:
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
